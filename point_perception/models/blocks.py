"""Inference on a batch, a few clouds at a time."""

from collections.abc import Callable

import torch
from torch import Tensor


def in_blocks(
    function: Callable[[Tensor], tuple[Tensor, ...]], batch: Tensor, size: int, padded: bool
) -> tuple[Tensor, ...]:
    """Apply the function to `size` clouds at a time, and join each of its results.

    Matrix libraries pick their order of summation by shape. With `padded`, every block has the same shape, so a
    cloud's result is the same to the last bit in any batch.
    """
    results = []
    for block in batch.split(size):
        spare = size - len(block) if padded else 0
        full = torch.cat([block, block[:1].expand(spare, *block.shape[1:])]) if spare else block
        results.append([result[: len(block)] for result in function(full)])
    return tuple(torch.cat(parts) if len(parts) > 1 else parts[0] for parts in zip(*results, strict=True))
