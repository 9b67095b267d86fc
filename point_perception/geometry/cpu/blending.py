"""Blending of normals, a site at a time."""

import numba
import numpy as np
import torch
from torch import Tensor

from point_perception.geometry.cpu.arrays import Array, as_array


@numba.njit(cache=True, parallel=True, nogil=True, error_model='numpy', fastmath={'contract'})
def _blend(guesses: Array, neighbours: Array) -> Array:
    out, zero, one = np.empty((3, len(guesses)), np.float32), np.float32(0), np.float32(1)
    for site in numba.prange(len(guesses)):
        x, y, z, per_tolerance, own = (
            guesses[site, 0], guesses[site, 1], guesses[site, 2], guesses[site, 3], guesses[site, 4]
        )  # fmt: skip
        sum_x, sum_y, sum_z = own * x, own * y, own * z
        for slot in range(neighbours.shape[1]):
            k = np.uint32(neighbours[site, slot])
            cosine = guesses[k, 0] * x + guesses[k, 1] * y + guesses[k, 2] * z
            window = max(one - (one - cosine * cosine) * per_tolerance, zero)
            weight = np.copysign(window * window * guesses[k, 4], cosine) * np.float32(k != site)
            sum_x, sum_y, sum_z = (
                sum_x + weight * guesses[k, 0],
                sum_y + weight * guesses[k, 1],
                sum_z + weight * guesses[k, 2],
            )
        out[0, site], out[1, site], out[2, site] = sum_x, sum_y, sum_z
    return out


def blend(guesses: Tensor, neighbours: Tensor) -> Tensor:
    return torch.from_numpy(_blend(as_array(guesses), as_array(neighbours))).to(guesses.device)
