"""Times NormalEstimator, from array to array, beside Open3D's 30-neighbour normals.

python benchmarks/normals_speed.py CLOUD [--device auto] [--repeats 9]
"""

import argparse
import time
from statistics import median

import numpy as np
import open3d as o3d
import torch

from point_perception import read_cloud
from point_perception.pipelines.normals import NormalEstimator


def open3d_normals(xyz):
    points = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz.astype(np.float64)))
    points.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(30))
    return np.asarray(points.normals)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('cloud')
    parser.add_argument('--device', default='auto')
    parser.add_argument('--repeats', type=int, default=9)
    options = parser.parse_args()
    xyz, estimator = np.ascontiguousarray(read_cloud(options.cloud).xyz), NormalEstimator(device=options.device)
    print(f'{len(xyz):,} points, {torch.get_num_threads()} threads, {estimator.device}, {estimator.dtype}')
    for name, work in (('NormalEstimator', estimator), ('Open3D, 30 neighbours', open3d_normals)):
        work(xyz)
        wall, cpu = [], []
        for _ in range(options.repeats):
            start = time.perf_counter(), time.process_time()
            work(xyz)
            wall.append(time.perf_counter() - start[0])
            cpu.append(time.process_time() - start[1])
        print(f'{name}: {1000 * median(wall):.1f} ms, {1000 * median(cpu):.1f} ms of CPU time')


if __name__ == '__main__':
    main()
