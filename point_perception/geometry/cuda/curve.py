"""Hilbert keys by Skilling's transform."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from point_perception.geometry.curve import CURVE_BITS

_BLOCK = 1024


@triton.jit(do_not_specialize=['n'])
def _keys(cells: tl.tensor, keys: tl.tensor, n: tl.int32, BITS: tl.constexpr, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(cells + 3 * i, i < n, 0)
    y = tl.load(cells + 3 * i + 1, i < n, 0)
    z = tl.load(cells + 3 * i + 2, i < n, 0)
    for level in tl.static_range(BITS - 1, 0, -1):
        bit = 1 << level
        x = tl.where((x & bit) != 0, x ^ (bit - 1), x)
        swap = tl.where((y & bit) != 0, 0, (x ^ y) & (bit - 1))
        x, y = x ^ tl.where((y & bit) != 0, bit - 1, swap), y ^ swap
        swap = tl.where((z & bit) != 0, 0, (x ^ z) & (bit - 1))
        x, z = x ^ tl.where((z & bit) != 0, bit - 1, swap), z ^ swap
    y ^= x
    z ^= y
    flip = z >> 1
    for doubling in tl.static_range(4):
        flip ^= flip >> (1 << doubling)
    x, y, z = x ^ flip, y ^ flip, z ^ flip
    key = tl.zeros((BLOCK,), tl.int64)
    for level in tl.static_range(BITS - 1, -1, -1):
        key = key * 8 + ((x >> level) & 1) * 4 + ((y >> level) & 1) * 2 + ((z >> level) & 1)
    tl.store(keys + i, key, i < n)


def curve_keys(cells: Tensor) -> Tensor:
    keys = cells.new_empty(len(cells), dtype=torch.int64)
    with torch.cuda.device_of(cells):
        _keys[(triton.cdiv(len(cells), _BLOCK),)](cells.contiguous(), keys, len(cells), CURVE_BITS, _BLOCK)
    return keys
