"""Optical flow from the normal flows of a neighbourhood, by weighted least squares.

A normal flow of direction n and speed s says n . u = s of the optical flow u. The sums of n n^T and n s are kept on
a grid of cells and ticks, smoothed, and read between the grid's points, so that neither shows in the result.
A weight is confidence^3 / s: a flash looks like a very fast edge, and must not outvote the real ones.
"""

import torch
from torch import Tensor

from point_perception.geometry.backend import kernels
from point_perception.geometry.event_layout import SUMS, Sensor

_REACH_CELLS = 0.8  # weights fall by e over this distance
_FADE_A_TICK = 0.8
# New evidence of this weight halves the old: fast motion is pooled over a short time, slow motion over a long one.
_REPLACING_WEIGHT = 30.0


class MotionField:
    def __init__(self, sensor: Sensor, smoothing: tuple[Tensor, Tensor]) -> None:
        self._sensor, self._smoothing = sensor, smoothing
        self._last_tick = smoothing[0].new_zeros(1, SUMS, *sensor.cells)
        self._waiting = smoothing[0].new_empty(0, 8, dtype=torch.float32)

    def advance(
        self, outputs: Tensor, scales_us: Tensor, t: Tensor, keys: Tensor, start_us: int, ticks: int, waiting: int
    ) -> Tensor:
        """Take in the network's outputs for the events of the next `ticks` ticks, which begin at `start_us`.

        Returns rows of normal flow, optical flow and confidence: for the events that waited since the last call, and
        for all but the last `waiting` of these. Those are the events of the last tick, who need the tick after it.
        """
        form = kernels('motion', t)
        sums = self._last_tick.new_zeros(ticks, *self._last_tick.shape[1:])
        # Rows of normal x and y, speed, confidence, then the place: in cells x and y, whole ticks, part of a tick.
        local = form.gather(outputs, scales_us, t, keys, start_us, self._sensor, sums)
        field = torch.cat([self._last_tick, self._smoothing[0] @ sums @ self._smoothing[1]])
        kept = _FADE_A_TICK * _REPLACING_WEIGHT / (_REPLACING_WEIGHT + field[:, 3:4].hypot(field[:, 4:]))
        for tick in range(1, len(field)):
            field[tick].addcmul_(field[tick - 1], kept[tick])
        local = torch.cat([self._waiting, local]) if len(self._waiting) else local
        ready = len(local) - waiting
        flow = form.solve(local[:ready], field.float())
        self._last_tick, self._waiting = field[-1:], local[ready:]
        self._waiting[:, 6] = 0
        return flow


def smoothing_matrices(sensor: Sensor, device: torch.device) -> tuple[Tensor, Tensor]:
    """Over rows and over columns. The tails never end, so a bare region borrows from the nearest that is not."""
    down, across = (torch.arange(cells, dtype=torch.float64, device=device) / _REACH_CELLS for cells in sensor.cells)
    return (-(down - down[:, None]).abs()).exp(), (-(across - across[:, None]).abs()).exp()
