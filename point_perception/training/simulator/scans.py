"""Single scans and drives, each fixed by its seed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .casting import Surfaces, cast
from .layout import lay_out
from .sensors import Lidar
from .shapes import rotation
from .street import SPEED_M_S, Street

FRAME_S = 0.1


@dataclass(frozen=True)
class SimulatedScan:
    """Returns only, in the sensor's frame: x forward, z up."""

    points: NDArray[np.float32]  # (n, 4): x, y, z, intensity from 0 to 1
    labels: NDArray[np.uint32]  # (n,): SemanticKITTI id in the low 16 bits, instance in the high 16
    sensor_height_m: float
    boxes: NDArray[np.float32]  # (k, 9): instance, id, centre, length, width, height, yaw of the road users hit
    normals: NDArray[np.float32]  # (n, 3): of the surface that each pulse hit, of either sign


def simulate_scan(seed: int, sensor: str | None = None, range_noise_m: float | None = None) -> SimulatedScan:
    """One scan of a random street, from a random mount, by the named sensor or a random one."""
    rng = np.random.default_rng(seed)
    street = lay_out(rng)
    lidar = Lidar(rng, sensor)
    if range_noise_m is not None:
        lidar.range_noise_m = range_noise_m
    return next(_record(rng, street, lidar, frames=1))


def simulate_drive(seed: int, frames: int, sensor: str = 'hdl64') -> Iterator[SimulatedScan]:
    """Scans at 10 Hz from the roof of a car that moves with the traffic along one town street."""
    rng = np.random.default_rng(seed)
    street = lay_out(rng, travel_m=frames * FRAME_S * SPEED_M_S)
    return _record(rng, street, Lidar(rng, sensor, height_m=1.8), frames)


def _record(rng: Generator, street: Street, lidar: Lidar, frames: int) -> Iterator[SimulatedScan]:
    surfaces = None
    for frame in range(frames):
        world = street.world(frame * FRAME_S)
        surfaces = surfaces or Surfaces(rng, len(world.labels))
        position = np.add(world.ego_position, (0, 0, lidar.height_m))
        turn = rotation(*world.ego_angles) @ rotation(0, *lidar.tilt)
        points, labels, normals = cast(rng, world, surfaces, lidar, position, turn)
        boxes = world.boxes[np.isin(world.boxes[:, 0], labels >> 16)]
        boxes[:, 2:5] = (boxes[:, 2:5] - position) @ turn
        boxes[:, 8] = (boxes[:, 8] - world.ego_angles[0] + np.pi) % (2 * np.pi) - np.pi
        yield SimulatedScan(points, labels, lidar.height_m, boxes.astype(np.float32), normals)
