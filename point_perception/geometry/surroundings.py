"""Each point's surroundings at six scales: two plane fits and an exact VecKM encoding at each, in one local frame.

Points lie in an octree. A point's finest level is the lowest at which the 27 cells around it hold CROWD points, and
its scales are that level and the five above. A scale's ball is one cell in radius. It takes the half-size cells in
it as nodes, each with its count, mean and covariance, so no ball has over 216 terms, however dense the cloud.

A node at d from the point, in radii, has the weight count * (1 - d^2)^2 in the plain fit and in VecKM. The anchored
fit divides that by the square of the node's misfit, which is small when the node is flat and its plane runs through
the point. Next to an edge, the plain fit rounds it off and the anchored fit takes the point's own side.
"""

import math

import torch
from torch import Tensor

from point_perception.geometry.backend import kernels
from point_perception.geometry.padding import padded_rows
from point_perception.geometry.voxels import Voxels

SCALES = 6
FITS = 2 * SCALES  # the plain ones from fine to coarse, then the anchored ones
FREQUENCIES = 8
# A row of features: 13 numbers for each fit (number-major, the normal's three first); four for the z axis; and
# each scale's VecKM encoding, as FREQUENCIES real parts and then the imaginary ones.
UP_COLUMN, ENCODING_COLUMN = 13 * FITS, 13 * FITS + 4
COLUMNS = ENCODING_COLUMN + SCALES * 2 * FREQUENCIES
# A column of frames: the axes u, v and w, of which w is a first guess at the normal; then the curvature.
CURVATURE_ROW, FRAME_ROWS = 9, 10
# For the first guess: how much each fit counts, other things being equal, and the plain fit one scale up from it.
PREFERENCE = tuple(share * 0.7**scale for share in (1, 0.6) for scale in range(SCALES))
WIDER = (*range(1, SCALES), SCALES - 1, *range(SCALES))
# A site's neighbours stand for the heaviest other node in each octant of its finest balls; itself where there is none.
NEIGHBOUR_SCALES = 2
NEIGHBOURS = 8 * NEIGHBOUR_SCALES

BITS = 20  # of a cell's coordinate, and so the level of the octree's root
CROWD = 16
LEAST_MISFIT, LONE_MISFIT = 1e-6, 0.02  # in square radii; the second is added over count^4
LONELY, THRONG = 2, 250  # a point with so few around it, and so many one level up, is a stray
LEAST_MASS, LEAST_BREADTH = 2.5, 3e-5  # under either, the widest ball holds a point, a pair or a line
_FARTHEST = 2.0**13  # in median distances from the middle
MIDDLE_CELL = (1 << BITS - 1) + (1 << BITS - 4) // 3  # off the borders of all levels, where a floor would lie


class Surroundings:
    """Made from (3, n) points under 1e100, n > 0. Coincident points become one site; absurdly far ones have none."""

    def __init__(self, xyz: Tensor) -> None:
        self.middle = xyz.nanmedian(1).values
        xyz = xyz.double() - self.middle[:, None]
        distance = xyz.abs().amax(0)
        typical = distance.masked_fill(distance == 0, torch.nan).nanmedian().nan_to_num(1.0).clamp_min(1e-200)
        self.rows = (distance <= typical * _FARTHEST).nonzero()[:, 0]
        if len(self.rows) < len(distance):
            xyz, distance = xyz[:, self.rows], distance[self.rows]
        # The grid follows the cloud's own size, so units do not matter. A far point only drops its finest levels.
        unit, reach = torch.stack([typical, distance.max() / typical]).tolist()
        self.cell = unit * 2.0 ** (math.ceil(math.log2(max(reach, 1) * 1.1)) + 1 - BITS)
        xyz = (xyz / self.cell).float()
        cells = xyz.floor().int() + MIDDLE_CELL
        voxels = Voxels.of_sorted(*_morton_keys(cells).sort())
        self.site_of_row, self.sites = voxels.parent, voxels.mean(xyz.T)  # sites: (m, 3), in cells from the middle
        site_cells = cells.index_select(1, voxels.order.index_select(0, voxels.starts[:-1]))
        self._octree = kernels('surroundings', xyz).Octree(voxels.keys, site_cells, self.sites)

    def describe(self, sites: Tensor, frequencies: Tensor, dtype: torch.dtype) -> list[Tensor]:
        """Padded (k, COLUMNS) features, (FRAME_ROWS, k) frames and (k, NEIGHBOURS) sites, for sites in rising order.

        `frequencies` is VecKM's A, (3, FREQUENCIES), in the local frame and in radians a radius. Curvature is NaN
        where there is no surface to describe.
        """
        features = self.sites.new_empty(padded_rows(len(sites)), COLUMNS, dtype=dtype)
        features[len(sites) :] = 0
        # A sine is a cosine a quarter turn late, so one cosine serves both parts.
        turns = torch.nn.functional.pad(frequencies.repeat(1, 2) / (2 * math.pi), (0, 0, 0, 1))
        turns[3, FREQUENCIES:] = -0.25
        frames = self.sites.new_empty(FRAME_ROWS, len(sites))
        neighbours = sites.new_empty(len(sites), NEIGHBOURS, dtype=torch.int32)
        return self._octree.describe(sites, turns, features, frames, neighbours)


def _morton_keys(cells: Tensor) -> Tensor:
    """Unlike the Hilbert keys of `curve`, these have the 20 bits an axis that millimetres in a wide scan need."""
    bits = cells.long()
    for shift, mask in zip((32, 16, 8, 4, 2), _SPREAD_MASKS, strict=True):
        bits.bitwise_or_(bits << shift).bitwise_and_(mask)
    return bits[0] << 2 | bits[1] << 1 | bits[2]


_SPREAD_MASKS = 0x1F00000000FFFF, 0x1F0000FF0000FF, 0x100F00F00F00F00F, 0x10C30C30C30C30C3, 0x1249249249249249
