"""Neighbour lists from a grid of cells one radius wide."""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np

from point_perception.geometry.cpu.arrays import Array

_AXIS_BITS = 21
_BLOCK = 256
_SLAB_CANDIDATES = 1 << 25  # bounds the memory of the lists, however dense the cloud


class Lists(NamedTuple):
    """Point rows[i] has the neighbours neighbours[spans[i, 0]:spans[i, 1]]."""

    rows: Array
    spans: Array
    neighbours: Array
    weights: Array  # beside `neighbours`; empty when all are 1


class CellGrid:
    def __init__(self, xyz: Array, reach: float, falloff: float = 0.0) -> None:
        keys = _cell_keys(xyz, reach)
        self.order = keys.argsort().astype(np.int32)
        self.xyz, self.reach, self.falloff = xyz.take(self.order, 0), reach, falloff
        self.cell, self.runs, self.room = _runs(keys[self.order])
        self._kept = self._list(0, len(xyz)) if self.room[-1] <= _SLAB_CANDIDATES else None

    def lists(self) -> Iterator[Lists]:
        """All points' lists: kept when they are small, otherwise made anew a slab of points at a time."""
        if self._kept is not None:
            yield self._kept
            return
        first = 0
        while first < len(self.xyz):
            last = max(first + 1, int(self.room.searchsorted(self.room[first] + _SLAB_CANDIDATES)) - 1)
            yield self._list(first, last)
            first = last

    def all_lists(self) -> Lists:
        """In one piece, for callers whose points cannot be dense."""
        return self._kept or self._list(0, len(self.xyz))

    def _list(self, first: int, last: int) -> Lists:
        found = _list(self.xyz, self.order, self.cell, self.runs, self.room, first, last, self.reach, self.falloff)
        return Lists(self.order[first:last], *found)


@numba.njit(cache=True, nogil=True)
def _cell_keys(xyz: Array, reach: float) -> Array:
    keys = np.zeros(len(xyz), np.int64)
    half = 1 << _AXIS_BITS - 1
    for i in range(len(xyz)):
        for axis in range(3):
            # Clamping merges far cells, which costs time and loses no neighbour.
            cell = min(max(np.floor(xyz[i, axis] / reach), 1 - half), half - 3)
            keys[i] = keys[i] << _AXIS_BITS | int(cell) + half
    return keys


@numba.njit(cache=True, parallel=True, nogil=True)
def _runs(keys: Array) -> tuple[Array, Array, Array]:
    """Each sorted point's cell; each cell's nine runs of candidates; the candidates of all points before each."""
    cell, starts = np.empty(len(keys), np.int32), np.empty(len(keys) + 1, np.int32)
    cell_keys, cells = np.empty(len(keys) + 3, np.int64), 0
    for i in range(len(keys)):
        cell_keys[cells], starts[cells] = keys[i], i
        cells += i == 0 or keys[i] != keys[i - 1]
        cell[i] = cells - 1
    starts[cells] = len(keys)
    for pad in range(3):
        cell_keys[cells + pad] = np.iinfo(np.int64).max
    runs = np.empty((9, cells, 2), np.int32)
    for column in numba.prange(9):
        offset = ((np.int64(column) // 3 - 1 << _AXIS_BITS) + np.int64(column) % 3 - 1) << _AXIS_BITS
        low = 0
        for c in range(cells):
            middle = cell_keys[c] + offset
            while cell_keys[low] < middle - 1:
                low += 1
            high = low
            for step in range(3):
                high += cell_keys[low + step] <= middle + 1
            runs[column, c, 0], runs[column, c, 1] = starts[low], starts[high]
    room = np.empty(len(keys) + 1, np.int64)
    room[0] = 0
    for i in range(len(keys)):
        candidates = 0
        for column in range(9):
            candidates += runs[column, cell[i], 1] - runs[column, cell[i], 0]
        room[i + 1] = room[i] + candidates
    return cell, runs, room


@numba.njit(cache=True, parallel=True, nogil=True)
def _list(
    xyz: Array, order: Array, cell: Array, runs: Array, room: Array, first: int, last: int, reach: float, falloff: float
) -> tuple[Array, Array, Array]:
    spans = np.empty((last - first, 2), np.uint64)
    neighbours = np.empty(room[last] - room[first], np.uint32)
    weights = np.empty(len(neighbours) if falloff else 0, np.float32)
    for block in numba.prange((last - first + _BLOCK - 1) // _BLOCK):
        begin = first + block * _BLOCK
        end = min(begin + _BLOCK, last)
        most = 0
        for i in range(begin, end):
            most = max(most, room[i + 1] - room[i])
        xs, ys, zs, ids = np.empty(most), np.empty(most), np.empty(most), np.empty(most, np.uint32)
        at, count = np.uint64(room[begin] - room[first]), np.uint64(0)
        for i in range(begin, end):
            if i == begin or cell[i] != cell[i - 1]:
                count = np.uint64(0)
                for column in range(9):
                    for k in range(np.uint64(runs[column, cell[i], 0]), np.uint64(runs[column, cell[i], 1])):
                        xs[count], ys[count], zs[count], ids[count] = xyz[k, 0], xyz[k, 1], xyz[k, 2], order[k]
                        count += np.uint64(1)
            x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
            spans[i - first, 0] = at
            for k in range(count):
                squared = (xs[k] - x) ** 2 + (ys[k] - y) ** 2 + (zs[k] - z) ** 2
                # Always written and only sometimes kept: a branch here is mispredicted every third time.
                neighbours[at] = ids[k]
                if falloff:
                    weights[at] = np.exp(-falloff * squared)
                at += np.uint64(squared < reach * reach)
            spans[i - first, 1] = at
    return spans, neighbours, weights
