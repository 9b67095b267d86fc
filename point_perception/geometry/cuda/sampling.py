"""The Triton kernels behind geometry/sampling.py. Each launcher fills its int64 result in place.

A program holds a cloud's first TILE points in registers and streams the rest, so one compiled kernel fits every size.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = 1024
RANKED, RIVALS = 32, 128  # The block of comparisons that a ranking program makes at a time.
NO_NEIGHBOUR = tl.constexpr(0x7F800000_FFFFFFFF)  # The key of an infinite distance and row -1.


@triton.jit(do_not_specialize=['n', 'features'])
def rank_kernel(
    points: tl.tensor, order: tl.tensor, n: tl.int32, features: tl.int32, RANKED: tl.constexpr, RIVALS: tl.constexpr
) -> None:
    """A point's place in the order is the number of points that precede it."""
    cloud = tl.program_id(0).to(tl.int64)
    points += cloud * n * features
    rows = tl.program_id(1) * RANKED + tl.arange(0, RANKED)
    rank = tl.zeros([RANKED], tl.int32)
    for start in range(0, n, RIVALS):
        rivals = start + tl.arange(0, RIVALS)
        precedes = rivals[None, :] < rows[:, None]
        for step in range(features):  # From the last feature, so that the first has the last word.
            column = points + features - 1 - step
            own = tl.load(column + rows * features, rows < n, 0.0)[:, None]
            other = tl.load(column + rivals * features, rivals < n, 0.0)[None, :]
            precedes = (other < own) | ((other == own) & precedes)
        rank += tl.sum((precedes & (rivals < n)[None, :]).to(tl.int32), 1)
    tl.store(order + cloud * n + rank, rows, rows < n)


@triton.jit
def _load_xyz(xyz: tl.tensor, rows: tl.tensor, n: tl.tensor) -> tuple[tl.tensor, ...]:
    at = xyz + 3 * tl.minimum(rows, n - 1)
    return tl.load(at), tl.load(at + 1), tl.load(at + 2)


@triton.jit
def _squared_distance(x: tl.tensor, y: tl.tensor, z: tl.tensor, centre: tl.tensor) -> tl.tensor:
    dx, dy, dz = x - tl.load(centre), y - tl.load(centre + 1), z - tl.load(centre + 2)
    return dx * dx + dy * dy + dz * dz


@triton.jit
def _key(squared: tl.tensor, row: tl.tensor) -> tl.tensor:
    return (squared.to(tl.int32, bitcast=True).to(tl.int64) << 32) | row.to(tl.int64)


@triton.jit
def _farthest_key(gaps: tl.tensor, rows: tl.tensor, n: tl.tensor) -> tl.tensor:
    return tl.max(tl.where(rows < n, _key(gaps, n - 1 - rows), 0), 0)


@triton.jit(do_not_specialize=['n', 'count'])
def farthest_kernel(
    xyz: tl.tensor, chosen: tl.tensor, streamed_gaps: tl.tensor, n: tl.int32, count: tl.int32, TILE: tl.constexpr
) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    xyz += cloud * n * 3
    streamed_gaps += cloud * n
    lanes = tl.arange(0, TILE)
    x, y, z = _load_xyz(xyz, lanes, n)
    gaps = tl.full([TILE], float('inf'), tl.float32)
    last = tl.zeros([], tl.int64)
    for slot in range(1, count):
        gaps = tl.minimum(gaps, _squared_distance(x, y, z, xyz + 3 * last))
        best = _farthest_key(gaps, lanes, n)
        for start in range(TILE, n, TILE):
            rows = start + lanes
            more_x, more_y, more_z = _load_xyz(xyz, rows, n)
            more = _squared_distance(more_x, more_y, more_z, xyz + 3 * last)
            more = tl.minimum(more, tl.load(streamed_gaps + rows, rows < n, 0.0))
            tl.store(streamed_gaps + rows, more, rows < n)
            tl.debug_barrier()
            best = tl.maximum(best, _farthest_key(more, rows, n))
        last = n - 1 - best.to(tl.int32).to(tl.int64)
        tl.store(chosen + cloud * count + slot, last)


@triton.jit
def _ball_keys(
    xyz: tl.tensor, rows: tl.tensor, n: tl.tensor, centre: tl.tensor, squared_radius: tl.tensor
) -> tl.tensor:
    x, y, z = _load_xyz(xyz, rows, n)
    squared = _squared_distance(x, y, z, centre)
    return tl.where((rows < n) & (squared <= squared_radius), _key(squared, rows), NO_NEIGHBOUR)


@triton.jit(do_not_specialize=['n', 'm', 'count'])
def nearest_kernel(
    xyz: tl.tensor,
    centres: tl.tensor,
    nearest: tl.tensor,
    squared_radius: tl.float32,
    n: tl.int32,
    m: tl.int32,
    count: tl.int32,
    TILE: tl.constexpr,
) -> None:
    """One centre a program. Each slot takes the smallest key above the one before."""
    ball = tl.program_id(0).to(tl.int64)
    xyz += ball // m * n * 3
    centre = centres + 3 * ball
    lanes = tl.arange(0, TILE)
    keys = _ball_keys(xyz, lanes, n, centre, squared_radius)
    last = tl.full([], -1, tl.int64)
    for slot in range(count):
        if last != NO_NEIGHBOUR:
            best = tl.min(tl.where(keys > last, keys, NO_NEIGHBOUR), 0)
            for start in range(TILE, n, TILE):
                more = _ball_keys(xyz, start + lanes, n, centre, squared_radius)
                best = tl.minimum(best, tl.min(tl.where(more > last, more, NO_NEIGHBOUR), 0))
            last = best
        tl.store(nearest + ball * count + slot, last)


def canonical_order(points: Tensor, order: Tensor) -> None:
    batch, n, features = points.shape
    rank_kernel[batch, triton.cdiv(n, RANKED)](points, order, n, features, RANKED, RIVALS)


# Fused multiply-adds are off below: the last bit of a distance decides ties, and must be that of the CPU kernels.
def farthest_points(xyz: Tensor, chosen: Tensor) -> None:
    batch, n, _ = xyz.shape
    gaps = xyz.new_full((batch, n), torch.inf)
    farthest_kernel[(batch,)](xyz, chosen, gaps, n, chosen.shape[1], TILE, enable_fp_fusion=False)


def nearest_in_ball(xyz: Tensor, centres: Tensor, nearest: Tensor, squared_radius: float) -> None:
    batch, m, count = nearest.shape
    nearest_kernel[(batch * m,)](
        xyz, centres, nearest, squared_radius, xyz.shape[1], m, count, TILE, num_warps=1, enable_fp_fusion=False
    )
