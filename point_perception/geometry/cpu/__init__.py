"""The numba form of each kernel."""
