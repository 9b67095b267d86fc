"""Medians and peak memory, for the benchmarks beside this file."""

import resource
import statistics
import time

import torch


def median_ms(call, inputs, repeats=5):
    """Inputs take turns, so that no call finds its own data in the caches. The first round is not timed."""
    times = []
    for value in list(inputs) * (1 + repeats):
        start = time.perf_counter()
        call(value)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[len(inputs) :])


def peak_mb(device):
    """Of the GPU or, on a CPU, of the whole process so far."""
    if device.type == 'cuda':
        return torch.cuda.max_memory_allocated(device) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
