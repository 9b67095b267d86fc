"""Compiles the event kernels for an H100, with the arguments that the estimator gives them. Needs no GPU."""

from compile_kernels import compiled

from point_perception.pipelines.flow import FlowEstimator

FlowEstimator(64, 48, device='cpu')(range(100), [3] * 100, [4] * 100, [1] * 100)
assert compiled >= {'events', 'motion'}
