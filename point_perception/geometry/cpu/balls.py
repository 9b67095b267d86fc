"""The ball sum over neighbour lists."""

import numba
import torch
from torch import Tensor

from point_perception.geometry.cpu import lanes
from point_perception.geometry.cpu.arrays import Array, as_array
from point_perception.geometry.cpu.neighbours import CellGrid


@numba.njit(cache=True, parallel=True, nogil=True)
def _carry(wave: Array, features: Array, divisor: Array, out: Array) -> None:
    for row in numba.prange(len(wave)):
        factor = lanes.filled(1 / divisor[row] if len(divisor) else 1.0)
        for column in range(0, out.shape[1], lanes.COLUMNS):
            carried = lanes.turn(lanes.load(features, row, column), lanes.load(wave, row, column))
            lanes.store(out, row, column, lanes.scale(carried, factor))


@numba.njit(cache=True, parallel=True, nogil=True)
def _sum(
    rows: Array, spans: Array, neighbours: Array, weights: Array,
    wave: Array, carried: Array, average: bool, out: Array, totals: Array,
) -> None:  # fmt: skip
    for i in numba.prange(len(rows)):
        row, first, last = rows[i], spans[i, 0], spans[i, 1]
        total = float(last - first)
        if len(weights):
            total = 0.0
            for k in range(first, last):
                total += weights[k]
        totals[row] = total
        factor = lanes.filled(1 / total if average else 1.0)
        for column in range(0, out.shape[1], lanes.COLUMNS):
            summed = lanes.filled(0.0)
            for k in range(first, last):
                value = lanes.load(carried, neighbours[k], column)
                summed = lanes.add(summed, lanes.scale(value, lanes.filled(weights[k])) if len(weights) else value)
            lanes.store(out, row, column, lanes.scale(lanes.turn_back(summed, lanes.load(wave, row, column)), factor))


class Plan:
    def __init__(self, xyz: Tensor, reach: float, falloff: float, in_curve_order: bool) -> None:
        self.grid = CellGrid(as_array(xyz), reach, falloff)

    def wave_sum(self, wave: Tensor, features: Tensor | None, divisor: Tensor | None) -> tuple[Tensor, Tensor]:
        like = wave if features is None else features
        lanes.check(like)
        out, totals = torch.empty(like.shape, dtype=like.dtype), torch.empty(len(wave), dtype=torch.float32)
        out[len(wave) :] = 0
        carried = own = as_array(wave)
        if features is not None:
            carried = as_array(torch.empty_like(out))
            _carry(own, as_array(features), as_array(totals[:0] if divisor is None else divisor), carried)
        for lists in self.grid.lists():
            _sum(*lists, own, carried, divisor is None, as_array(out), as_array(totals))
        return out.to(wave.device), totals.to(wave.device)
