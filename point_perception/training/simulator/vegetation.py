"""Trees, bushes, hedges and weeds. Foliage is loose leaves, so that pulses reach into it and through it."""

import numpy as np
from numpy.random import Generator

from .materials import BARK, LEAF, THICKET
from .shapes import Array, Mesh, ellipsoid, flakes, join, lumpy, pooled, sheet, tube, vectors


def _in_ball(rng: Generator, count: int, hollow: float = 0.3) -> Array:
    directions = rng.normal(size=(count, 3))
    radii = rng.uniform(hollow**2, 1, (count, 1)) ** 0.5
    return np.asarray(directions * radii / np.linalg.norm(directions, axis=1, keepdims=True))


def _tree(rng: Generator, stem: float, radius: float, girth: float, leaves: int) -> Mesh:
    half_height = radius * rng.uniform(0.75, 1.6)
    fork = np.r_[rng.normal(0, 0.05 * stem, 2), stem]
    clumps = _in_ball(rng, 16)
    if rng.random() < 0.2:  # a conifer
        clumps[:, :2] *= 0.6 - 0.55 * clumps[:, 2:]
    middle = np.add(fork, (0, 0, 0.9 * half_height))
    clumps = middle + clumps * (radius, radius, half_height)
    centers = clumps[rng.integers(len(clumps), size=leaves)] + _in_ball(rng, leaves) * 0.4 * radius
    leaf_m = radius * rng.uniform(0.1, 0.22)
    wood = [tube((0, 0, -0.6), fork, girth, BARK, 0.75, 8), tube(fork, middle, 0.75 * girth, BARK, 0.4)]
    wood += [tube(fork, clump, 0.4 * girth, THICKET, 0.3, 3) for clump in clumps[:4]]
    return join([*wood, flakes(rng, centers, leaf_m, LEAF)])


@pooled(140)
def tree(rng: Generator) -> Mesh:
    radius = rng.uniform(1.5, 5)
    return _tree(rng, rng.uniform(1.3, 4.2), radius, radius * rng.uniform(0.04, 0.09), 520)


@pooled(50)
def sapling(rng: Generator) -> Mesh:
    return _tree(rng, rng.uniform(0.7, 2.3), rng.uniform(0.35, 1.2), rng.uniform(0.03, 0.08), 220)


@pooled(130)
def bush(rng: Generator) -> Mesh:
    radii = rng.uniform(0.3, 1.3) * rng.uniform((0.7, 0.7, 0.6), (1.3, 1.3, 1.7))
    center = np.array([0, 0, 0.6 * radii[2]])
    core = ellipsoid(center, radii * rng.uniform(0.45, 0.9), THICKET)
    foliage = flakes(rng, center + _in_ball(rng, 170, 0.7) * radii, 0.25 * radii.mean(), LEAF)
    return lumpy(rng, join([core, foliage]), 0.18 * radii.min(), 2 * radii.mean())


@pooled(30)
def weeds(rng: Generator) -> Mesh:
    height = rng.uniform(0.35, 0.9)
    centers = _in_ball(rng, 160, 0) * (rng.uniform(0.6, 2), rng.uniform(0.4, 1), height / 3) + (0, 0, height / 2)
    return flakes(rng, centers, (0.12, 0.12, height / 2), LEAF)


def hedge(rng: Generator, length: float) -> Mesh:
    width, height, wildness = rng.uniform((0.3, 0.6, 0.03), (0.7, 2.5, 0.18))
    along = np.r_[-0.5, np.linspace(-0.5, 0.5, 6), 0.5][:, None] * length
    across = np.r_[0, np.ones(6), 0][:, None] * np.array([-0.85, -1, -0.8, 0.8, 1, 0.85]) * width
    core = sheet(vectors(along, across, np.array([-0.2, 0.5, 1, 1, 0.5, -0.2]) * height), THICKET)
    centers = rng.uniform((-length / 2, -1.1 * width, 0.1), (length / 2, 1.1 * width, height), (90, 3))
    return lumpy(rng, join([core, flakes(rng, centers, 0.12 + wildness, LEAF)]), wildness, 1.5)
