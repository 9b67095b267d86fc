"""Beam patterns of real lidars, and one unit of a kind with its own mount, calibration and response."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from ...errors import InputError
from .shapes import Array, rotation, vectors


@dataclass(frozen=True)
class Rays:
    """In the sensor's frame. Consecutive rays of one beam are neighbours."""

    origins: Array  # (n, 3)
    directions: Array  # (n, 3), unit
    beams: Array  # (n,)


def _fan(azimuth: Array, elevation: Array) -> Rays:
    """From angles that broadcast to (beams, pulses)."""
    level = np.cos(elevation)
    directions = vectors(level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation))
    beams = np.repeat(np.arange(len(directions)), directions.shape[1])
    return Rays(np.zeros((len(beams), 3)), directions.reshape(-1, 3), beams)


def _spinning(elevations_deg: Array, columns: int, rng: Generator) -> Rays:
    shape = (len(elevations_deg), 1)
    azimuth = (np.arange(columns) + rng.random(shape)) * 2 * np.pi / columns
    return _fan(azimuth, np.radians(elevations_deg[:, None] + rng.normal(0, 0.03, shape)))


def _rosette(rng: Generator) -> Rays:
    """Two counter-turning prisms, looking forward."""
    turn = np.linspace(0, 2 * np.pi, 8000) + rng.uniform(0, 7, (6, 1))
    trace = (np.exp(12.3j * turn) + np.exp(-7.9j * turn + rng.uniform(0, 7, (6, 1)) * 1j)) / 2
    return _fan(trace.real * rng.uniform(0.6, 1.0), trace.imag * rng.uniform(0.22, 0.6))


def _raster(rng: Generator) -> Rays:
    """A forward solid-state scanner, whose lines sag towards the sides."""
    azimuth = np.linspace(-1, 1, 600) * rng.uniform(0.55, 1.05)
    return _fan(azimuth, np.radians(np.linspace(-14, 11, 110))[:, None] - rng.uniform(0, 0.04) * azimuth**2)


def _rig(rng: Generator) -> Rays:
    """A roof lidar merged with one to three lower, tilted ones."""
    units = [SENSORS[str(rng.choice(['vlp16', 'hdl32', 'vlp32c', 'os1_64']))](rng)]
    for _ in range(rng.integers(1, 4)):
        unit = SENSORS[str(rng.choice(['vlp16', 'os0_32', 'os1_32', 'raster']))](rng)
        yaw = rng.uniform(-np.pi, np.pi)
        turn = rotation(yaw, rng.uniform(0, 0.45), rng.normal(0, 0.08))
        mount = (1.4 * np.cos(yaw), 0.7 * np.sin(yaw), rng.uniform(-0.9, -0.1))
        units.append(Rays(unit.origins + mount, unit.directions @ turn.T, unit.beams + units[-1].beams[-1] + 1))
    return Rays(*(np.concatenate(field) for field in zip(*(vars(unit).values() for unit in units), strict=True)))


def _graded(count: int, beams: list[int], degrees: list[float]) -> Array:
    """Elevations that crowd around the horizon."""
    return np.asarray(np.interp(np.arange(count), beams, degrees))


SENSORS: dict[str, Callable[[Generator], Rays]] = {
    'vlp16': partial(_spinning, np.linspace(-15, 15, 16), 1800),
    'hdl32': partial(_spinning, np.linspace(-30.67, 10.67, 32), 1090),
    'vlp32c': partial(_spinning, _graded(32, [0, 1, 3, 7, 25, 28, 31], [-25, -15.6, -8.8, -4, 2, 4.7, 15]), 1800),
    'hdl64': partial(_spinning, _graded(64, [0, 31, 63], [-24.3, -8.8, 2]), 2080),
    'pandar64': partial(_spinning, _graded(64, [0, 2, 10, 58, 60, 63], [-25, -14, -6, 2, 5, 15]), 1800),
    'vls128': partial(_spinning, _graded(128, [0, 3, 12, 116, 124, 127], [-25, -13, -7, 4.4, 8, 15]), 1200),
    **{
        f'{model}_{beams}': partial(_spinning, np.linspace(-fan / 2, fan / 2, beams), 1024)
        for model, fan in (('os0', 90), ('os1', 45))
        for beams in (32, 64, 128)
    },
    'rosette': _rosette,
    'raster': _raster,
    'rig': _rig,
}


class Lidar:
    def __init__(self, rng: Generator, name: str | None, height_m: float | None = None) -> None:
        if name is None:
            name = str(rng.choice([*SENSORS, 'hdl64', 'hdl64', 'hdl32', 'hdl32', 'pandar64', 'rig', 'vlp16']))
        if name not in SENSORS:
            raise InputError(f'There is no simulated sensor {name!r}. Choose from {", ".join(SENSORS)}.')
        self.rays = SENSORS[name](rng)
        on_roof = name == 'rig' or rng.random() < 0.7
        self.height_m = height_m or (rng.uniform(1.6, 2.2) if on_roof else rng.uniform(0.5, 2.6))
        self.tilt = rng.normal(0, 0.009, 2)
        self.blind_m = rng.uniform(0.5, 1.4) * self.height_m
        self.range_noise_m = np.exp(rng.uniform(np.log(0.005), np.log(0.03)))
        self.sensitivity_m = rng.uniform(130, 380)  # where half the pulses return from a white wall
        self.mixed_pixels = rng.uniform(0, 0.35)

        beams = self.rays.beams
        count = beams[-1] + 1
        self.range_bias_m = rng.normal(0, rng.uniform(0, 0.018), count)[beams]
        self.elevation_error = rng.normal(0, rng.uniform(0, 0.0007), count)[beams]
        self.gain = rng.lognormal(0, rng.uniform(0.02, 0.25), count)[beams]
        self.loss = np.minimum(rng.exponential(rng.uniform(0, 0.04), count), 1)[beams]

        # Velodyne's older units compress intensity; calibrated ones leave most of the scale to retroreflectors.
        self.gamma = 1.0 if rng.random() < 0.45 else rng.uniform(1.3, 2.2)
        self.intensity_noise = rng.uniform(0.08, 0.3)
        self.incidence_falloff = rng.uniform(0, 0.3) * (rng.random() < 0.6)
        self.range_falloff = rng.uniform(0, 0.6) * (rng.random() < 0.5)
        self.intensity_floor = rng.uniform(0, 0.12) * (self.gamma == 1)
