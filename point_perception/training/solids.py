"""Generated objects with exact normals: convex solids, joined and cut, then bent and rippled."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from point_perception.training.simulator.shapes import Array, circle, pick

_TRIES = 2.5  # candidates drawn for each point kept


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.sqrt(np.einsum('ij,ij->i', vectors, vectors))[:, None])


def any_rotation(rng: Generator) -> Array:
    return np.asarray(Rotation.from_quat(rng.normal(size=4)).as_matrix())


class _Solid:
    """Where gauge(x) < 1. The gauge is the largest of some groups' norms; a group of one direction is a slab."""

    def __init__(self, rng: Generator, turn: Array, size: float, centre: Array) -> None:
        x, y, z = axes = np.eye(3)
        kind = pick(rng, {'box': 3, 'prism': 1, 'gem': 2, 'cylinder': 2, 'ellipsoid': 2, 'lens': 1})
        sides = int(rng.integers(3, 7))
        groups = {
            'box': [[x], [y], [z]],
            'prism': [[z], *circle(2 * sides)[:sides, None]],
            'gem': [*axes[:, None], *unit(rng.normal(size=(int(rng.integers(2, 9)), 3)))[:, None]],
            'cylinder': [[x, y], [z]],
            'ellipsoid': [axes],
            'lens': [0.8 * axes, [z], [x, y] @ any_rotation(rng)],
        }[kind]
        radii = size * np.exp(rng.normal(0, 0.35, 3)) * np.where(rng.random(3) < 0.12, rng.uniform(0.08, 0.4), 1)
        self.stretch, self.centre = radii[:, None] * turn, centre
        self.groups = [np.asarray(group) / radii @ turn for group in groups]
        self.area = float(radii @ np.roll(radii, 1))

    def gauges(self, offsets: Array) -> Array:
        return np.sqrt([np.square(group @ offsets.T).sum(0) for group in self.groups])

    def holds(self, xyz: Array) -> Array:
        return np.asarray(self.gauges(xyz - self.centre).max(0) < 1)

    def surface(self, rng: Generator, count: int) -> tuple[Array, Array, Array]:
        """Points, their normals, and the area that each stands for."""
        rays = unit(rng.normal(size=(count, 3))) @ self.stretch
        gauges = self.gauges(rays)
        gauge, face = gauges.max(0), gauges.argmax(0)
        points = rays / gauge[:, None]
        gradient = np.einsum('nij,nj->ni', np.array([group.T @ group for group in self.groups])[face], points)
        area = np.linalg.norm(gradient, axis=1) * abs(np.linalg.det(self.stretch)) / gauge**3 / count
        return points + self.centre, unit(gradient), area


def generate_object(rng: Generator, count: int) -> tuple[Array, Array]:
    """Up to `count` points, spread evenly over an object about 2 wide, and their normals."""
    parts, aligned = pick(rng, {1: 4, 2: 3, 3: 2, 5: 2, 9: 1}), rng.random() < 0.5
    solids = [_Solid(rng, np.eye(3), 1.0, np.zeros(3))]
    for _ in range(parts - 1):
        turn = np.eye(3)[rng.permutation(3)] if aligned else any_rotation(rng)
        solids.append(_Solid(rng, turn, rng.uniform(0.2, 0.9), rng.normal(0, 0.55, 3)))
    is_cut = np.r_[False, rng.random(parts - 1) < 0.25]
    surfaces = []
    for index, solid in enumerate(solids):
        xyz, normals, area = solid.surface(rng, int(_TRIES * count * solid.area / sum(s.area for s in solids)) + 1)
        inside = np.array([other.holds(xyz) if other is not solid else area < 0 for other in solids])
        exposed = ~inside[is_cut].any(0) & (inside[~is_cut].any(0) == is_cut[index])
        surfaces.append(np.c_[xyz, normals, area][exposed])
    table = np.concatenate(surfaces)
    rows = np.flatnonzero(rng.random(len(table)) < table[:, 6] * (count / table[:, 6].sum()))
    return table[rows, :3], table[rows, 3:6]


def rippled(rng: Generator, xyz: Array, normals: Array, wavelength: float, slope: float) -> tuple[Array, Array]:
    """Sheared by six sine waves in turn. A shear keeps volume, so it never folds, and its normals are exact."""
    for _ in range(6):
        along, across, _ = any_rotation(rng)
        frequency = 2 * np.pi / wavelength * rng.uniform(0.6, 1.6)
        phase = (frequency * (xyz @ along) + rng.uniform(0, 7)).astype(np.float32)
        xyz = xyz + (slope / frequency * np.sin(phase))[:, None] * across
        normals = normals - (slope * np.cos(phase) * (normals @ across))[:, None] * along
    return xyz, unit(normals)
