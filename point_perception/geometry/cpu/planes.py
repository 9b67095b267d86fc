"""Plane fits without branches, sixteen at a time. A symmetric matrix is the tuple (xx, yy, zz, xy, xz, yz)."""

from typing import Any

import numba
import numpy as np

from point_perception.geometry import surroundings as spec
from point_perception.geometry.cpu import vectors
from point_perception.geometry.cpu.arrays import Array
from point_perception.geometry.cpu.vectors import above, filled, lane, load, maximum, sign, sqrt, store, total
from point_perception.geometry.surroundings import FITS, SCALES

Parts = tuple[Any, ...]
# Without reference counts, which would cost more than the arithmetic; so a helper cannot allocate.
helper = numba.njit(nogil=True, error_model='numpy', forceinline=True, _nrt=False)
_plain, _one_wider = vectors.permutation(*range(SCALES), *range(SCALES)), vectors.permutation(*spec.WIDER)
_preference = vectors.constant(*spec.PREFERENCE)


@helper
def dot(a: Parts, b: Parts) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def times(m: Parts, a: Parts) -> Parts:
    return dot((m[0], m[3], m[4]), a), dot((m[3], m[1], m[5]), a), dot((m[4], m[5], m[2]), a)


@helper
def shape_of(m: Parts, blur: Any) -> tuple[Parts, Any]:
    """The matrix plus `blur` on its diagonal, over its trace; and that trace."""
    trace = m[0] + m[1] + m[2] + 3 * blur
    f = 1 / trace
    return ((m[0] + blur) * f, (m[1] + blur) * f, (m[2] + blur) * f, m[3] * f, m[4] * f, m[5] * f), trace


@helper
def adjugate(m: Parts) -> Parts:
    """For the covariance of a flat patch, a multiple of n n^T."""
    xx, yy, zz, xy, xz, yz = m
    return (
        yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy,
        xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz,
    )  # fmt: skip


@helper
def main_axis(m: Parts) -> Parts:
    """The longest column of the eighth power of a matrix of trace 1, as a unit vector."""
    for _ in range(3):
        x, y, z = (m[0], m[3], m[4]), (m[3], m[1], m[5]), (m[4], m[5], m[2])
        m = dot(x, x), dot(y, y), dot(z, z), dot(x, y), dot(x, z), dot(y, z)
    is_z = above(m[2], maximum(m[0], m[1]))
    is_y = above(m[1], m[0]) * (1 - is_z)
    axis = times(m, (1 - is_y - is_z, is_y, is_z))
    f = 1 / sqrt(dot(axis, axis))
    return axis[0] * f, axis[1] * f, axis[2] * f


@helper
def pooled(weight: Any, a: Parts) -> Parts:
    """The weighted sum over the lanes, in every lane."""
    return filled(total(weight * a[0])), filled(total(weight * a[1])), filled(total(weight * a[2]))


@helper
def _wider(a: Parts) -> Parts:
    return _one_wider(a[0]), _one_wider(a[1]), _one_wider(a[2])


@helper
def frame_of(normal: Parts, wider_normal: Parts, wider_centre: Parts, trust: Any) -> tuple[Parts, Parts, Parts]:
    """w is the fits' consensus, away from their centres. u is the way they lean as they grow: across an edge."""
    trust = trust / total(trust)
    x, y, z = normal
    w = main_axis(pooled(trust, (x * x, y * y, z * z)) + pooled(trust, (x * y, x * z, y * z)))
    side, lean = sign(0 - dot(pooled(trust, wider_centre), w)), pooled(trust * dot(wider_normal, w), wider_normal)
    # Any two tangents (Duff et al. 2017), so that the frame stays square when nothing leans.
    up = sign(w[2])
    f = -1 / (up + w[2])
    s = 1 + up * w[0] * w[0] * f, up * w[0] * w[1] * f, 0 - up * w[0]
    t = w[0] * w[1] * f, up + w[1] * w[1] * f, 0 - w[1]
    a, b = dot(lean, s) + 1e-12, dot(lean, t)
    f = side / sqrt(a * a + b * b)
    u = (a * s[0] + b * t[0]) * f, (a * s[1] + b * t[1]) * f, (a * s[2] + b * t[2]) * f
    w = w[0] * side, w[1] * side, w[2] * side
    return u, (w[1] * u[2] - w[2] * u[1], w[2] * u[0] - w[0] * u[2], w[0] * u[1] - w[1] * u[0]), w


@helper
def describe_fits(sums: Array, features: Array, row: int) -> tuple[Parts, Parts, Parts, float]:
    """Write the features of fits with these moments. Gives their frame and the curvature."""
    mass = load(sums, (3, 0))
    f = 1 / mass
    x, y, z = centre = load(sums, (0, 0)) * f, load(sums, (1, 0)) * f, load(sums, (2, 0)) * f
    xx, yy, zz = load(sums, (4, 0)) * f, load(sums, (5, 0)) * f, load(sums, (6, 0)) * f
    xy, xz, yz = load(sums, (7, 0)) * f, load(sums, (8, 0)) * f, load(sums, (9, 0)) * f
    covariance = xx - x * x, yy - y * y, zz - z * z, xy - x * y, xz - x * z, yz - y * z
    shape, size = shape_of(covariance, 1e-6 * (xx + yy + zz) + 1e-12)
    plane, breadth = shape_of(adjugate(shape), 0)
    normal = main_axis(plane)
    thickness = maximum(dot(normal, times(shape, normal)), 1e-7)
    # An anchored fit's mass counts agreement, so the plain fit's says how few the points are.
    few = _plain(f)
    trust = _preference() * breadth / (thickness + 0.002 + few * (0.3 + 3 * few))
    u, v, w = frame_of(normal, _wider(normal), _wider(centre), trust * trust)
    side, up = sign(dot(normal, w)), sign(w[2])
    height, along_u = side * dot(normal, centre), times(shape, u)
    for number, value in enumerate((
        side * dot(normal, u), side * dot(normal, v), side * dot(normal, w),
        2 * sqrt(sqrt(thickness)), 2 * sqrt(maximum(breadth, 0)), 1 / sqrt(sqrt(mass) + 1),
        height / sqrt(height * height + 4 * thickness * size),
        4 * dot(centre, u), 4 * dot(centre, v), 4 * dot(centre, w),
        dot(u, along_u) - dot(v, times(shape, v)), 2 * dot(v, along_u), normal[2] * normal[2],
    )):  # fmt: skip
        store(features, (row, number * FITS), value)  # later stores cover the lanes too many
    for number, value in enumerate((u[2] * up, v[2] * up, w[2], w[2] * w[2])):
        store(features, (row, spec.UP_COLUMN + number), value)
    usable = lane(mass, SCALES - 1) > spec.LEAST_MASS and lane(breadth, SCALES - 1) > spec.LEAST_BREADTH
    return u, v, w, lane(thickness, 1) if usable else np.nan
