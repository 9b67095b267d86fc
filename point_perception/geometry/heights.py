"""Height maps seen from above."""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

COLUMN_M = 0.5


class Columns(NamedTuple):
    """A dense grid of vertical columns over some points. Maps hold +inf where a column is empty."""

    shape: tuple[int, int]
    cell: Tensor  # (points,) into the flattened grid

    @classmethod
    def over(cls, xyz: Tensor) -> 'Columns':
        x, y = (xyz[:, :2].T * (1 / COLUMN_M)).floor_().long().contiguous()
        x, y = x - x.min(), y - y.min()
        length, width = torch.stack([x.max(), y.max()]).add_(1).tolist()
        return cls((length, width), x * width + y)

    def of_rows(self, rows: Tensor) -> 'Columns':
        return Columns(self.shape, self.cell.index_select(0, rows))

    def lowest(self, z: Tensor) -> Tensor:
        empty = z.new_full((self.shape[0] * self.shape[1],), torch.inf)
        return empty.scatter_reduce_(0, self.cell, z, 'amin').view(self.shape)

    def mean(self, z: Tensor, weight: Tensor) -> Tensor:
        """Summed in float64, so that the order of the points does not show."""
        total, count = (self.cell.bincount(v.double(), self.shape[0] * self.shape[1]) for v in (z * weight, weight))
        return total.div_(count).float().nan_to_num_(torch.inf).view(self.shape)

    def at_points(self, heights: Tensor) -> Tensor:
        return heights.flatten().index_select(0, self.cell)


def eroded(heights: Tensor, reach: int) -> Tensor:
    """The lowest height within `reach` columns along x and y."""
    heights = F.pad(heights, (reach,) * 4, value=torch.inf)
    for axis in (0, 1):
        window = 1
        while step := min(window, 2 * reach + 1 - window):
            length = heights.shape[axis] - step
            heights, window = heights.narrow(axis, 0, length).minimum(heights.narrow(axis, step, length)), window + step
    return heights


def summed_around(values: Tensor, reach: int) -> Tensor:
    """The sum within `reach` columns along x and y."""
    values = F.pad(values, (reach,) * 4)
    for axis in (0, 1):
        values = functools.reduce(torch.add, values.unfold(axis, 2 * reach + 1, 1).unbind(-1))
    return values


def opened(heights: Tensor, reach: int) -> Tensor:
    """Morphological opening: slopes and steps stay, and bumps narrower than 2 * reach + 1 columns go."""
    # The margin lets a window hang over the map's edge, so that a slope is not flattened at its top.
    low = eroded(F.pad(heights, (reach,) * 4, value=torch.inf), reach)
    return eroded(low.neg_(), reach)[reach:-reach, reach:-reach].neg()
