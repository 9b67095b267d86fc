"""Blending of normals, with a site's sixteen neighbours in the lanes of a vector."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from point_perception.geometry.blending import PAIR_FEATURES
from point_perception.geometry.cpu.arrays import Array, as_array
from point_perception.geometry.cpu.planes import dot, helper
from point_perception.geometry.cpu.vectors import LANES, above, filled, maximum, sign, sqrt, total, with_lane


@helper
def _blend_site(guesses: Array, neighbours: Array, site: int, hidden: Array, output: Array, out: Array) -> None:
    def theirs(column: int) -> Any:
        value = filled(0)
        for slot in range(LANES):
            value = with_lane(value, guesses[np.uint32(neighbours[site, slot]), column], slot)
        return value

    offset = theirs(0) - guesses[site, 0], theirs(1) - guesses[site, 1], theirs(2) - guesses[site, 2]
    normal, error = (guesses[site, 3], guesses[site, 4], guesses[site, 5]), guesses[site, 6]
    normals, errors, length = (theirs(3), theirs(4), theirs(5)), theirs(6), sqrt(dot(offset, offset))
    exists, cosine, per_length = above(length, 0), dot(normal, normals), 1 / (length + 1e-6)
    side, sine = sign(cosine) * exists, sqrt(maximum(1 - cosine * cosine, 0))
    rise, fall = dot(normal, offset) * per_length, dot(normals, offset) * per_length * side
    spacing = total(length) / max(total(exists), 1) + 1e-6
    features = (
        2 * sqrt(error) - 0.5, 2 * sqrt(errors) - 0.5, errors / (error + errors) - 0.5,
        sqrt(sine) - 0.5, sine / (sine + error + errors) - 0.5,
        sqrt(rise * sign(rise)) - 0.5, sqrt(fall * sign(fall)) - 0.5, sqrt((rise + fall) * sign(rise + fall)) - 0.5,
        length * (0.5 / spacing) - 0.5,
    )  # fmt: skip
    weight = filled(output[len(hidden)])
    for unit in range(len(hidden)):
        activation = filled(hidden[unit, PAIR_FEATURES])
        for index, feature in enumerate(features):
            activation += feature * hidden[unit, index]
        weight += maximum(activation, 0) * output[unit]
    weight *= weight * side
    x, y, z = (
        normal[0] + total(weight * normals[0]),
        normal[1] + total(weight * normals[1]),
        normal[2] + total(weight * normals[2]),
    )
    size = np.sqrt(x * x + y * y + z * z)
    out[site, 0], out[site, 1], out[site, 2] = x / size, y / size, z / size


@numba.njit(cache=True, parallel=True, nogil=True)
def _blend(guesses: Array, neighbours: Array, hidden: Array, output: Array) -> Array:
    out = np.empty((len(guesses), 3), np.float32)
    for site in numba.prange(len(guesses)):
        _blend_site(guesses, neighbours, site, hidden, output, out)
    return out


def blend(guesses: Tensor, neighbours: Tensor, hidden: Tensor, output: Tensor) -> Tensor:
    return torch.from_numpy(_blend(*map(as_array, (guesses, neighbours, hidden, output)))).to(guesses.device)
