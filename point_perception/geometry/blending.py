"""Averaging each normal with those of its neighbours that differ by little more than its expected error."""

import torch
from torch import Tensor

from point_perception.geometry.backend import kernels

TOLERANCE = 2.5  # in expected errors; sure normals keep their edges
_LEAST_ERROR, _EVEN_BELOW = 1e-3, 0.05  # radians


def blended(normals: Tensor, error: Tensor, neighbours: Tensor) -> Tensor:
    """(3, m) unit normals of either sign, (m,) errors in radians and (m, k) rows -> (3, m) unit normals."""
    per_tolerance = (TOLERANCE * error.clamp_min(_LEAST_ERROR)).square().reciprocal()
    guesses = torch.stack([*normals, per_tolerance, 1 / (error + _EVEN_BELOW)], 1)
    summed = kernels('blending', normals).blend(guesses, neighbours)
    return summed / summed.square().sum(0).sqrt()
