"""Voxels, curve order, ball sums and sampling. Each kernel has a CPU and a CUDA form behind one function."""
