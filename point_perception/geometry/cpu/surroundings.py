"""Surroundings by a walk along the sites, which keeps for each level the nodes in the 27 cells around it."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from point_perception.geometry import surroundings as spec
from point_perception.geometry.cpu import octree
from point_perception.geometry.cpu import vectors as vec
from point_perception.geometry.cpu.arrays import Array, as_array
from point_perception.geometry.cpu.octree import CHILD, COUNT, LAST, LEVEL, SIBLING, Tree
from point_perception.geometry.cpu.planes import Parts, describe_fits, dot, helper
from point_perception.geometry.cpu.vectors import LANES, load, store
from point_perception.geometry.surroundings import BITS, SCALES

_BLOCK = 512
_LEVELS, _SLOTS = BITS + SCALES, 27 * 8 + 24  # with room to pad the last vector
# The rows of a level's table, after the nodes' means.
_THICKNESS, _PLANE, _COUNT, _CELL, _ROWS = 3, 4, 10, 11, 14
# With d = (x, y, z, 1), left(d) * right(d) lines up with a node's moments: (x, y, z, 1, xx, yy, zz, xy, xz, yz).
_left, _right = vec.permutation(0, 1, 2, 3, 0, 1, 2, 0, 0, 1, 3), vec.permutation(3, 3, 3, 3, 0, 1, 2, 1, 2, 2, 3)
_mean_lanes, _count_lane = vec.constant(1, 1, 1), vec.constant(0, 0, 0, 1)
_covariance_lanes = vec.constant(0, 0, 0, 0, 1, 1, 1, 1, 1, 1)
# cos(2 pi t) as a polynomial in t^2, within 2e-4 for |t| <= 1/2.
_COSINE = 0.999958, -19.730942, 64.671442, -82.390806, 45.646510


class _Walk(NamedTuple):
    nodes: Array  # (level, slot): the half-size cells within the 27 around the site
    tables: Array  # (level, row, slot): their numbers, laid out to be read sixteen nodes at a time
    sizes: Array  # (level,)
    weights: Array  # (plain or anchored, slot) of one table
    ball: Array  # (entry, lane): x, y, z in radii, and weight, of the nodes in the six balls
    ends: Array  # (scale + 1,) into `ball`
    sums: Array  # (term, fit)
    heaviest: Array  # (NEIGHBOURS,)


@helper
def _enter(tree: Tree, walk: _Walk, node: int, level: int, slot: int) -> None:
    walk.nodes[level, slot], walk.tables[level, _COUNT, slot] = node, tree.links[node, COUNT]
    for axis in range(3):
        walk.tables[level, _CELL + axis, slot] = tree.links[node, axis] >> level - 1
    for row in range(_PLANE):
        walk.tables[level, row, slot] = tree.moments[node, row]
    for part in range(6):
        walk.tables[level, _PLANE + part, slot] = tree.moments[node, octree.PLANE + part]


@helper
def _close(walk: _Walk, level: int, size: int) -> None:
    """What lies past the end of a table is stale but finite, and a count of zero mutes it."""
    walk.sizes[level] = size
    store(walk.tables, (level, _COUNT, size), vec.filled(0))


@helper
def _around(tree: Tree, walk: _Walk, site: int, level: int, slot: int) -> Any:
    """The counts of those nodes in a level's table that are in the 27 cells around the site, one level down."""
    x = load(walk.tables, (level, _CELL, slot)) - (tree.links[site, 0] >> level - 1)
    y = load(walk.tables, (level, _CELL + 1, slot)) - (tree.links[site, 1] >> level - 1)
    z = load(walk.tables, (level, _CELL + 2, slot)) - (tree.links[site, 2] >> level - 1)
    return vec.above(2, vec.maximum(vec.maximum(x * x, y * y), z * z)) * load(walk.tables, (level, _COUNT, slot))


@helper
def _descend(tree: Tree, walk: _Walk, site: int, level: int) -> tuple[int, bool]:
    """Fill the tables below `level`. Gives the site's finest level, and whether it is a stray."""
    while True:
        near, wider = vec.filled(0), vec.filled(0)
        for slot in range(0, walk.sizes[level], LANES):
            near += _around(tree, walk, site, level, slot)
            wider += load(walk.tables, (level, _COUNT, slot))
        crowd = vec.total(near)
        if crowd < min(spec.CROWD, len(tree.keys)) or level == 1:
            return level, crowd <= spec.LONELY and vec.total(wider) >= spec.THRONG
        size = 0
        for slot in range(0, walk.sizes[level], LANES):
            bits = vec.bits_above(_around(tree, walk, site, level, slot), 0)
            while bits:
                node: Any = np.int64(walk.nodes[level, slot + trailing_zeros(bits)])
                bits &= bits - 1
                splits = tree.links[node, LEVEL] == level - 1
                node = tree.links[node, CHILD] if splits else node
                while node >= 0:
                    _enter(tree, walk, np.uint64(node), level - 1, np.uint64(size))
                    node, size = tree.links[node, SIBLING] if splits else -1, size + 1
        level -= 1
        _close(walk, level, size)


@helper
def _weigh(walk: _Walk, own: Any, level: int, slot: int, per_area: float) -> int:
    """Work out both weights of sixteen nodes. Gives a bit for each that is in the ball."""
    x = load(walk.tables, (level, 0, slot)) - vec.lane(own, 0)
    y = load(walk.tables, (level, 1, slot)) - vec.lane(own, 1)
    z = load(walk.tables, (level, 2, slot)) - vec.lane(own, 2)
    count, misfit = load(walk.tables, (level, _COUNT, slot)), load(walk.tables, (level, _THICKNESS, slot))
    for part, product in enumerate((x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z)):
        misfit += load(walk.tables, (level, _PLANE + part, slot)) * product
    window = vec.maximum(1 - (x * x + y * y + z * z) * per_area, 0)
    weight, proof = window * window * count, (count * count) * (count * count)
    agreement = 1e-3 * proof / ((misfit * per_area + spec.LEAST_MISFIT) * proof + spec.LONE_MISFIT)
    store(walk.weights, (0, slot), weight)
    store(walk.weights, (1, slot), weight * agreement * agreement)
    return vec.bits_above(weight, 0)


@helper
def _sum_ball(tree: Tree, walk: _Walk, site: int, level: int, scale: int) -> None:
    """Sum the moments of both fits at one scale, list the ball's nodes, and note the heaviest in each octant."""
    per_radius, own, end = np.float32(1) / np.float32(1 << level), load(tree.moments, (site, 0)), walk.ends[scale]
    to_radii, to_area = _mean_lanes() * per_radius, _covariance_lanes() * (per_radius * per_radius)
    plain = anchored = vec.filled(0)
    for start in range(0, walk.sizes[level], 64):
        bits = 0
        for slot in range(start, min(start + 64, walk.sizes[level]), LANES):
            bits |= _weigh(walk, own, level, slot, per_radius * per_radius) << slot - start
        while bits:
            at = np.uint64(start + trailing_zeros(bits))
            bits &= bits - 1
            node, weight = walk.nodes[level, at], walk.weights[0, at]
            moments = load(tree.moments, (node, 0))
            d = (moments - own) * to_radii + _count_lane()
            terms = _left(d) * _right(d) + moments * to_area
            plain, anchored = plain + terms * weight, anchored + terms * walk.weights[1, at]
            store(walk.ball, (end, 0), d + _count_lane() * (weight - np.float32(1)))
            end += 1
            if scale < spec.NEIGHBOUR_SCALES:
                # The site rides in the low bits, so that keeping the heaviest takes no branch.
                octant = np.uint64(8 * scale + (vec.bits_above(d, 0) & 7))
                middle = tree.links[node, LAST] - (tree.links[node, COUNT] >> 1)
                entry = np.int64(np.float32(weight).view(np.int32)) << 32 | middle if middle != site else 0
                walk.heaviest[octant] = max(walk.heaviest[octant], entry)
    walk.ends[scale + 1] = end
    for term in range(10):
        walk.sums[term, scale], walk.sums[term, SCALES + scale] = vec.lane(plain, term), vec.lane(anchored, term)


@helper
def _encode(walk: _Walk, turns: Array, u: Parts, v: Parts, w: Parts, features: Array, row: int) -> None:
    local = load(turns, (0, 0)), load(turns, (1, 0)), load(turns, (2, 0))
    ax, ay, az = dot(local, (u[0], v[0], w[0])), dot(local, (u[1], v[1], w[1])), dot(local, (u[2], v[2], w[2]))
    for scale in range(SCALES):
        encoding = vec.filled(0)
        for k in range(np.uint64(walk.ends[scale]), np.uint64(walk.ends[scale + 1])):
            phase = load(turns, (3, 0)) + ax * walk.ball[k, 0] + ay * walk.ball[k, 1] + az * walk.ball[k, 2]
            phase -= vec.rint(phase)
            t = phase * phase
            cosine = (((t * _COSINE[4] + _COSINE[3]) * t + _COSINE[2]) * t + _COSINE[1]) * t + _COSINE[0]
            encoding += cosine * walk.ball[k, 3]
        store(features, (row, spec.ENCODING_COLUMN + scale * LANES), encoding / walk.sums[3, scale])


@helper
def _describe(
    tree: Tree, walk: _Walk, sites: Array, first: int, turns: Array, features: Array, frames: Array, neighbours: Array
) -> None:
    for level in range(BITS + 1, _LEVELS + 1):
        _enter(tree, walk, tree.root, level, 0)
        _close(walk, level, 1)
    finest, stray = BITS + 1, False
    for row in range(first, min(first + _BLOCK, len(sites))):
        site = sites[row]
        level = octree.shared_level(tree.keys[site], tree.keys[sites[row - 1]]) if row > first else finest
        if level >= finest:
            finest, stray = _descend(tree, walk, site, level)
        for octant in range(spec.NEIGHBOURS):
            walk.heaviest[octant] = site
        for scale in range(SCALES):
            _sum_ball(tree, walk, site, finest + scale, scale)
        for octant in range(spec.NEIGHBOURS):
            neighbours[row, octant] = walk.heaviest[octant] & 0xFFFFFFFF
        u, v, w, curvature = describe_fits(walk.sums, features, row)
        for index, value in enumerate(u + v + w):
            frames[index, row] = vec.lane(value, 0)
        frames[spec.CURVATURE_ROW, row] = np.nan if stray else curvature
        _encode(walk, turns, u, v, w, features, row)


@numba.njit(cache=True, nogil=True)
def _new_walk() -> _Walk:
    return _Walk(
        np.empty((_LEVELS + 1, _SLOTS), np.uint32),
        np.zeros((_LEVELS + 1, _ROWS, _SLOTS), np.float32),
        np.empty(_LEVELS + 1, np.int64),
        np.empty((2, _SLOTS), np.float32),
        np.empty((SCALES * _SLOTS, LANES), np.float32),
        np.zeros(SCALES + 1, np.int64),
        np.ones((10, LANES), np.float32),
        np.empty(spec.NEIGHBOURS, np.int64),
    )


@numba.njit(cache=True, parallel=True, nogil=True)
def _describe_all(
    keys: Array, links: Array, moments: Array, root: int,
    sites: Array, turns: Array, features: Array, frames: Array, neighbours: Array,
) -> None:  # fmt: skip
    for block in numba.prange((len(sites) + _BLOCK - 1) // _BLOCK):
        _describe(
            Tree(keys, links, moments, root), _new_walk(), sites, block * _BLOCK, turns, features, frames, neighbours
        )


class Octree:
    def __init__(self, keys: Tensor, cells: Tensor, sites: Tensor) -> None:
        self.tree = octree.build(as_array(keys), as_array(cells), as_array(sites))

    def describe(self, sites: Tensor, turns: Tensor, *outputs: Tensor) -> list[Tensor]:
        results = [output.cpu() for output in outputs]
        _describe_all(*self.tree, *map(as_array, (sites, turns, *results)))
        return [result.to(sites.device) for result in results]
