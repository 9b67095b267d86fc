"""The numba form of each kernel."""

import numba

# With OpenMP, numba shares torch's threads. With TBB, its default, two pools would spin against each other.
numba.config.THREADING_LAYER_PRIORITY = ['omp', 'tbb', 'workqueue']
