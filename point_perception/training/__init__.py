"""Data sets, augmentation, simulators, the training loop and metrics."""
