"""Points cut into tiles along the curve, and for each tile the list of tiles within reach."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from point_perception.geometry.curve import CURVE_CELLS, curve_keys

TILE = 64  # points in a tile, and tiles in a group


class Tiles(NamedTuple):
    """Tile t has the partners partners[starts[t]:starts[t + 1]]."""

    order: Tensor  # (tiles * TILE,) input rows along the curve; the last is repeated to fill the last tile
    xyz: Tensor  # (tiles * TILE, 3) float64, in that order
    starts: Tensor
    partners: Tensor


@triton.jit
def _near(box: tl.tensor, boxes: tl.tensor, others: tl.tensor, count: tl.int32, limit: tl.float32) -> tl.tensor:
    squared = tl.zeros(others.shape, tl.float32)
    for axis in tl.static_range(3):
        low = tl.load(boxes + 6 * others + axis, others < count, 0.0)
        high = tl.load(boxes + 6 * others + 3 + axis, others < count, 0.0)
        gap = tl.maximum(tl.maximum(tl.load(box + axis) - high, low - tl.load(box + 3 + axis)), 0.0).to(tl.float32)
        squared += gap * gap
    return ((squared <= limit) & (others < count)).to(tl.int32)


@triton.jit(do_not_specialize=['tiles', 'groups'])
def _partners(
    boxes: tl.tensor, group_boxes: tl.tensor, starts: tl.tensor, partners: tl.tensor,
    tiles: tl.int32, groups: tl.int32, limit: tl.float32, WRITE: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    """Count a tile's partners or, once the counts are summed into `starts`, write them. Far groups are passed over."""
    tile, lanes, found = tl.program_id(0), tl.arange(0, TILE), 0
    for first in range(0, groups, TILE):
        near_groups = _near(boxes + 6 * tile, group_boxes, first + lanes, groups, limit)
        rank = tl.cumsum(near_groups, 0) * near_groups
        for k in range(tl.sum(near_groups, 0)):
            others = tl.sum(tl.where(rank == k + 1, first + lanes, 0), 0) * TILE + lanes
            near = _near(boxes + 6 * tile, boxes, others, tiles, limit)
            if WRITE:
                tl.store(partners + tl.load(starts + tile) + found + tl.cumsum(near, 0) - 1, others, near != 0)
            found += tl.sum(near, 0)
    if not WRITE:
        tl.store(starts + tile + 1, found)


def _filled_rows(count: int, device: torch.device) -> Tensor:
    return torch.arange(triton.cdiv(count, TILE) * TILE, device=device).clamp_max_(count - 1)


def cut_tiles(xyz: Tensor, reach: float, in_curve_order: bool) -> Tiles:
    order = _filled_rows(len(xyz), xyz.device)
    if not in_curve_order:
        cell = (xyz.abs().max() / (CURVE_CELLS / 2)).clamp_min(reach / 4)
        order = curve_keys(xyz / cell, 1).argsort(stable=True)[order]
    xyz = xyz[order]
    boxes = torch.cat(xyz.view(-1, TILE, 3).aminmax(dim=1), 1)
    low, high = boxes[_filled_rows(len(boxes), xyz.device)].view(-1, TILE, 6).aminmax(dim=1)
    group_boxes = torch.cat([low[:, :3], high[:, 3:]], 1)
    counts = order.new_zeros(len(boxes) + 1)
    sizes = len(boxes), len(group_boxes), reach**2
    with torch.cuda.device_of(xyz):
        _partners[(len(boxes),)](boxes, group_boxes, counts, counts, *sizes, False, TILE, num_warps=1)
        starts = counts.cumsum(0)
        partners = xyz.new_empty(int(starts[-1]), dtype=torch.int32)
        _partners[(len(boxes),)](boxes, group_boxes, starts, partners, *sizes, True, TILE, num_warps=1)
    return Tiles(order, xyz, starts, partners)
