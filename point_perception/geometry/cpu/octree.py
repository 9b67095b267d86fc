"""An octree without chains: a node is a site, or a cell whose sites lie in at least two of its eighths."""

from typing import NamedTuple

import numba
import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from point_perception.geometry.cpu.arrays import Array
from point_perception.geometry.cpu.planes import adjugate, helper, shape_of
from point_perception.geometry.surroundings import BITS

# A node's row of links starts with the cell of one of its sites. LAST is its last site.
COUNT, LEVEL, CHILD, SIBLING, LAST = 3, 4, 5, 6, 7
# Its row of moments starts with its mean. The misfit at d is d^T PLANE d + THICKNESS.
THICKNESS, COVARIANCE, PLANE = 3, 4, 10


class Tree(NamedTuple):
    keys: Array  # (sites,) rising
    links: Array  # (nodes, 8) int32; the first nodes are the sites
    moments: Array  # (nodes, 16) float32
    root: int


@helper
def shared_level(key: int, other: int) -> int:
    """The lowest level at which two keys are in one cell."""
    return (66 - leading_zeros(key ^ other)) // 3


@helper
def _pool(links: Array, moments: Array, node: int) -> None:
    first = child = links[node, CHILD]
    n = x = y = z = xx = yy = zz = xy = xz = yz = 0.0
    while child >= 0:
        k, m = float(links[child, COUNT]), moments[child]
        dx, dy, dz = m[0] - moments[first, 0], m[1] - moments[first, 1], m[2] - moments[first, 2]
        n, x, y, z = n + k, x + k * dx, y + k * dy, z + k * dz
        xx, yy, zz = xx + k * (m[4] + dx * dx), yy + k * (m[5] + dy * dy), zz + k * (m[6] + dz * dz)
        xy, xz, yz = xy + k * (m[7] + dx * dy), xz + k * (m[8] + dx * dz), yz + k * (m[9] + dy * dz)
        child = links[child, SIBLING]
    f = 1 / n
    x, y, z = x * f, y * f, z * f
    covariance = xx * f - x * x, yy * f - y * y, zz * f - z * z, xy * f - x * y, xz * f - x * z, yz * f - y * z
    # Three points always lie in a plane, so a node's flatness counts only once it has several more.
    shape, size = shape_of(covariance, (covariance[0] + covariance[1] + covariance[2]) * (12 * f**5 + 1e-5) + 1e-9)
    cofactors = adjugate(shape)
    plane, breadth = shape_of(cofactors, 0.0)
    determinant = shape[0] * cofactors[0] + shape[3] * cofactors[3] + shape[4] * cofactors[4]
    links[node, COUNT], moments[node, THICKNESS] = n, size * determinant / breadth
    for axis, offset in enumerate((x, y, z)):
        links[node, axis], moments[node, axis] = links[first, axis], moments[first, axis] + offset
    for part in range(6):
        moments[node, COVARIANCE + part], moments[node, PLANE + part] = covariance[part], plane[part]


@numba.njit(cache=True, nogil=True)
def build(keys: Array, cells: Array, sites: Array) -> Tree:
    """In one pass along the keys."""
    links, moments = np.empty((2 * len(keys), 8), np.int32), np.empty((2 * len(keys), 16), np.float32)
    unfinished, depth, nodes, node = np.empty(BITS + 1, np.int64), 0, len(keys), 0
    for site in range(len(keys)):
        for column in range(16):
            moments[site, column] = 1 / 3 if PLANE <= column < PLANE + 3 else 0
        for axis in range(3):
            links[site, axis], moments[site, axis] = cells[axis, site], sites[site, axis]
        links[site, COUNT], links[site, LEVEL], links[site, SIBLING] = 1, 0, -1
        links[site, LAST] = node = site
        level = shared_level(keys[site], keys[site + 1]) if site + 1 < len(keys) else BITS + 1
        while depth and links[unfinished[depth - 1], LEVEL] < level:
            depth -= 1
            parent = unfinished[depth]
            links[node, SIBLING], links[parent, CHILD], node = links[parent, CHILD], node, parent
            links[node, LAST] = site
            _pool(links, moments, node)
        if level > BITS:
            break
        if not depth or links[unfinished[depth - 1], LEVEL] > level:
            links[nodes, LEVEL], links[nodes, CHILD], links[nodes, SIBLING] = level, -1, -1
            unfinished[depth], depth, nodes = nodes, depth + 1, nodes + 1
        parent = unfinished[depth - 1]
        links[node, SIBLING], links[parent, CHILD] = links[parent, CHILD], node
    return Tree(keys, links, moments, node)
