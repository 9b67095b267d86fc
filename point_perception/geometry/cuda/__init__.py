"""The GPU form of each kernel. Imported only where Triton runs."""
