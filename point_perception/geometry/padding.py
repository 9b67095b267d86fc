"""Feature tensors are padded to a few sizes: oneDNN compiles a matrix product anew for each size, at 0.4 ms a time."""

import torch.nn.functional as F
from torch import Tensor


def padded_rows(rows: int) -> int:
    """At most a sixteenth more, or 63."""
    step = max(64, 1 << max(rows.bit_length() - 5, 0))
    return -(-rows // step) * step


def padded(values: Tensor) -> Tensor:
    """Contiguous, with rows of zeros up to `padded_rows`."""
    return F.pad(values, (0, 0) * (values.ndim - 1) + (0, padded_rows(len(values)) - len(values))).contiguous()
