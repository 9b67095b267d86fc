"""exp(iXA) in one pass."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS, _FREQUENCIES = 64, 32


@triton.jit(do_not_specialize=['n'])
def _waves(
    xyz: tl.tensor, turns_per_unit: tl.tensor, out: tl.tensor, n: tl.int32,
    D: tl.constexpr, ROWS: tl.constexpr, FREQUENCIES: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    k = tl.program_id(1) * FREQUENCIES + tl.arange(0, FREQUENCIES)
    turns = tl.zeros((ROWS, FREQUENCIES), tl.float64)
    for axis in tl.static_range(3):
        position = tl.load(xyz + 3 * rows + axis, rows < n, 0.0)
        turns += position[:, None] * tl.load(turns_per_unit + axis * D + k, k < D, 0.0)[None, :]
    phase = (turns - tl.floor(turns + 0.5)).to(tl.float32) * 6.283185307179586
    pairs = tl.interleave(tl.cos(phase), tl.sin(phase))
    columns = tl.program_id(1) * 2 * FREQUENCIES + tl.arange(0, 2 * FREQUENCIES)
    inside = (rows[:, None] < n) & (columns[None, :] < 2 * D)
    tl.store(out + rows[:, None] * 2 * D + columns[None, :], pairs.to(out.dtype.element_ty), inside)


def waves(xyz: Tensor, turns_per_unit: Tensor, dtype: torch.dtype) -> Tensor:
    n, d = len(xyz), turns_per_unit.shape[1]
    out = xyz.new_empty(n, 2 * d, dtype=dtype)
    with torch.cuda.device_of(xyz):
        grid = triton.cdiv(n, _ROWS), triton.cdiv(d, _FREQUENCIES)
        _waves[grid](xyz.contiguous(), turns_per_unit.contiguous(), out, n, d, _ROWS, _FREQUENCIES)
    return out
