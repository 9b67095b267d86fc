"""Order along a Hilbert curve."""

import torch
from torch import Tensor

from point_perception.geometry.backend import kernels

CURVE_BITS = 13
CURVE_CELLS = 1 << CURVE_BITS


def curve_keys(xyz: Tensor, cell: float) -> Tensor:
    """Each point's place on the curve through a grid of CURVE_CELLS a side that is centred on the origin.

    `keys >> 3` are the keys of cells twice as wide. Points outside the grid count as in its outermost cells.
    """
    cells = (xyz * (1 / cell)).floor_().clamp_(-CURVE_CELLS // 2, CURVE_CELLS // 2 - 1).to(torch.int32)
    return kernels('curve', xyz).curve_keys(cells.add_(CURVE_CELLS // 2))
