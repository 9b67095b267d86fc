"""Triangle meshes and the primitives that every model is made of. Models face +x and stand on z = 0."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, wraps
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
T = TypeVar('T')


@dataclass(frozen=True)
class Mesh:
    vertices: Array  # (n, 3)
    triangles: Array  # (m, 3)
    materials: Array  # (m,)

    def moved(self, offset: ArrayLike = 0.0, scale: ArrayLike = 1.0, yaw: float = 0.0, roll: float = 0.0) -> Mesh:
        return replace(self, vertices=(self.vertices * scale) @ rotation(yaw, 0.0, roll).T + np.asarray(offset))

    @cached_property
    def size(self) -> Array:
        return np.asarray(np.ptp(self.vertices, axis=0))

    def normals(self, triangles: Array) -> Array:
        """Unit normals of these triangles, of either sign."""
        a, b, c = (self.vertices.take(corner, 0) for corner in self.triangles.take(triangles, 0).T)
        normals = np.cross(b - a, c - a)
        return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30))

    def centred(self) -> Mesh:
        """With the middle of its footprint on the z axis."""
        return self.moved(-(self.vertices.min(0) + self.size / 2) * (1, 1, 0))


Model = Callable[[Generator], Mesh]


def pick(rng: Generator, weights: dict[T, float]) -> T:
    cumulative = np.cumsum(list(weights.values()))
    return list(weights)[int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))]


def either_sign(rng: Generator) -> int:
    return 1 if rng.random() < 0.5 else -1


def rotation(yaw: float, pitch: float = 0.0, roll: float = 0.0) -> Array:
    (cy, cp, cr), (sy, sp, sr) = np.cos([yaw, pitch, roll]), np.sin([yaw, pitch, roll])
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )


def vectors(*coordinates: ArrayLike) -> Array:
    """Coordinates broadcast against each other and stacked on a last axis."""
    return np.stack(np.broadcast_arrays(*coordinates), axis=-1)


def join(meshes: Iterable[Mesh]) -> Mesh:
    parts = list(meshes)
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    return Mesh(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=True)]),
        np.concatenate([part.materials for part in parts]),
    )


def sheet(grid: Array, material: ArrayLike) -> Mesh:
    """The surface through a (rows, columns, 3) grid; `material` broadcasts over its cells."""
    rows, columns = grid.shape[:2]
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    triangles = corner + np.array([0, 1, columns, 1, columns + 1, columns])
    materials = np.broadcast_to(material, (rows - 1, columns - 1)).repeat(2)
    return Mesh(grid.reshape(-1, 3), triangles.reshape(-1, 3), materials)


@cache
def circle(sides: int) -> Array:
    """A closed unit polygon in the xy plane, with flat sides facing the axes."""
    angle = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    return vectors(np.cos(angle), np.sin(angle), 0.0)


def lathe(heights: ArrayLike, radii: ArrayLike, material: ArrayLike, sides: int = 8) -> Mesh:
    return sheet(np.reshape(radii, (-1, 1, 1)) * circle(sides) + np.reshape(heights, (-1, 1, 1)) * (0, 0, 1), material)


def box(center: ArrayLike, size: ArrayLike, material: int) -> Mesh:
    cube = lathe([-0.5, -0.5, 0.5, 0.5], [0, 0.5**0.5, 0.5**0.5, 0], material, 4)
    return replace(cube, vertices=cube.vertices * np.asarray(size) + np.asarray(center))


def ellipsoid(center: ArrayLike, radii: ArrayLike, material: int) -> Mesh:
    return lathe([-1, -0.75, -0.28, 0.28, 0.75, 1], [0, 0.68, 1, 1, 0.68, 0], material).moved(center, radii)


def tube(start: ArrayLike, end: ArrayLike, radius: float, material: int, taper: float = 1.0, sides: int = 6) -> Mesh:
    dx, dy, dz = np.subtract(end, start)
    length = np.sqrt(dx * dx + dy * dy + dz * dz)
    upright = lathe([0, 0, length, length], [0, radius, radius * taper, 0], material, sides)
    turn = rotation(np.arctan2(dy, dx), np.arctan2(np.hypot(dx, dy), dz))
    return replace(upright, vertices=upright.vertices @ turn.T + np.asarray(start))


def lumpy(rng: Generator, mesh: Mesh, amplitude_m: float, wavelength_m: float) -> Mesh:
    """Displaced by a smooth field, so that seams stay closed."""
    phases = mesh.vertices @ rng.normal(0, 4 / wavelength_m, (3, 3)) + rng.uniform(0, 7, 3)
    return replace(mesh, vertices=mesh.vertices + amplitude_m * np.sin(phases))


def flakes(rng: Generator, centers: Array, size_m: ArrayLike, material: int) -> Mesh:
    """One randomly turned triangle at each centre."""
    corners = centers[:, None] + rng.uniform(-1, 1, (len(centers), 3, 3)) * np.asarray(size_m)
    return Mesh(corners.reshape(-1, 3), np.arange(3 * len(centers)).reshape(-1, 3), np.full(len(centers), material))


def pooled(variants: int) -> Callable[[Model], Model]:
    """Make a model draw from a fixed pool, each member built once: building costs far more than placing."""

    def decorate(model: Model) -> Model:
        variant = cache(lambda index: model(np.random.default_rng([variants, index])))
        return wraps(model)(lambda rng: variant(int(rng.integers(variants))))

    return decorate
