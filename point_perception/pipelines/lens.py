"""A calibrated lens: where events would lie, and how they would move, in an ideal pinhole camera."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError
from point_perception.geometry.event_layout import Sensor
from point_perception.pipelines.events import Flow

_COEFFICIENTS = {'plumb_bob': (0, 4, 5), 'rational_polynomial': (8,), 'equidistant': (4,)}  # as ROS names them
_NEWTON_STEPS, _NUDGE = 20, 1e-7


class Undistorted(NamedTuple):
    """Each (n, 2), in pixels of a pinhole camera with the lens's own focal lengths and centre."""

    position: NDArray[np.float32]
    flow: NDArray[np.float32]
    optical_flow: NDArray[np.float32]


@dataclass(frozen=True)
class Lens:
    sensor: Sensor
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    model: str = 'plumb_bob'
    coefficients: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not np.isfinite([*self.focal_px, *self.centre_px, *self.coefficients]).all() or min(self.focal_px) <= 0:
            raise InputError('A calibration needs finite numbers and positive focal lengths.')
        if self.model not in _COEFFICIENTS:
            raise InputError(f'The distortion model {self.model!r} is not one of {", ".join(_COEFFICIENTS)}.')
        if len(self.coefficients) not in _COEFFICIENTS[self.model]:
            wanted = _COEFFICIENTS[self.model][-1]
            raise InputError(f'{self.model} takes {wanted} distortion coefficients, not {len(self.coefficients)}.')

    @classmethod
    def guessed(cls, sensor: Sensor) -> 'Lens':
        """A field of view of 53 degrees, for showing the flow of a camera that has no calibration."""
        return cls(sensor, (sensor.width, sensor.width), ((sensor.width - 1) / 2, (sensor.height - 1) / 2))

    def prepare(self) -> None:
        """Do now what the first `undistort` would: invert the model for each pixel."""
        _ = self._table

    def undistort(self, result: Flow) -> Undistorted:
        """NaN where the lens's model has no inverse, as in the corners of a poor calibration."""
        x, y = result.events.x.clip(max=self.sensor.width), result.events.y.clip(max=self.sensor.height)
        ux, uy, a, b, c, d = self._table.take(y.astype(np.intp) * (self.sensor.width + 1) + x, 0).T
        (nx, ny), (u, v) = result.flow.T, result.optical_flow.T
        # A velocity is mapped by the Jacobian J, but an edge's normal by its inverse transpose.
        gx, gy = d * nx - c * ny, a * ny - b * nx
        stretch = (nx * nx + ny * ny) * (a * d - b * c) / np.maximum(gx * gx + gy * gy, 1e-30)
        pairs = (ux, uy), (gx * stretch, gy * stretch), (a * u + b * v, c * u + d * v)
        return Undistorted(*(np.stack(pair, 1) for pair in pairs))

    @cached_property
    def _table(self) -> NDArray[np.float32]:
        """For each pixel, its undistorted position and the Jacobian. A last row and column stand for the outside."""
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        y, x = np.indices((self.sensor.height + 1, self.sensor.width + 1)).reshape(2, -1)
        ray = seen = (x - cx) / fx + 1j * (y - cy) / fy
        table, open_rows = np.full((len(x), 6), np.nan, np.float32), np.arange(len(x))
        with np.errstate(all='ignore'):
            for _ in range(_NEWTON_STEPS):
                distorted = self._distorted(ray)
                along_x, along_y = (
                    (self._distorted(ray + step) - distorted) / _NUDGE for step in (_NUDGE, 1j * _NUDGE)
                )
                determinant, miss = (along_x.conj() * along_y).imag, seen - distorted
                a, b, c, d = np.array([along_y.imag, -along_y.real, -along_x.imag, along_x.real]) / determinant
                done = (np.abs(miss) < 1e-6) & (determinant > 0) & (a > 0)
                found = [fx * ray.real + cx, fy * ray.imag + cy, a, b * fx / fy, c * fy / fx, d]
                table[open_rows[done]] = np.array(found).T[done]
                ray = ray + a * miss.real + b * miss.imag + 1j * (c * miss.real + d * miss.imag)
                ray, seen, open_rows = ray[~done], seen[~done], open_rows[~done]
        table[(x == self.sensor.width) | (y == self.sensor.height)] = np.nan
        return table

    def _distorted(self, ray: NDArray[Any]) -> NDArray[Any]:
        x, y = ray.real, ray.imag
        squared = x * x + y * y
        if self.model == 'equidistant':
            radius = np.sqrt(squared) + 1e-12
            angle = np.arctan(radius)
            return ray * angle / radius * np.polyval([*self.coefficients[::-1], 1], angle**2)
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.coefficients, *[0.0] * 8)[:8]
        radial = np.polyval([k3, k2, k1, 1], squared) / np.polyval([k6, k5, k4, 1], squared)
        return ray * (radial + 2 * p1 * y + 2 * p2 * x) + squared * (p2 + 1j * p1)
