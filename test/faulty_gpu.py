"""Runs a node's executable with the errors that torch raises for a failing GPU, each for clouds of one size."""

import runpy
import sys
import time

import torch

from point_perception.pipelines.lidar import LidarClassifier

OUT_OF_MEMORY = {
    11: torch.cuda.OutOfMemoryError('CUDA out of memory. Tried to allocate 2.00 GiB'),
    12: RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`'),
    13: RuntimeError('Triton Error [CUDA]: out of memory'),
}
HOST_MEMORY, HANG, BROKEN_CONTEXT = 14, 15, 16


def failing(classifier, points, classify=LidarClassifier.__call__):
    if len(points) in OUT_OF_MEMORY:
        raise OUT_OF_MEMORY[len(points)]
    if len(points) == HOST_MEMORY:
        torch.empty(2**60, dtype=torch.uint8)
    if len(points) == HANG:
        time.sleep(1.5)
    if len(points) == BROKEN_CONTEXT:
        raise RuntimeError('CUDA error: an illegal memory access was encountered')
    return classify(classifier, points)


if __name__ == '__main__':
    LidarClassifier.__call__ = failing
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name='__main__')
