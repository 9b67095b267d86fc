"""Blending of normals, many sites at once."""

import torch
from torch import Tensor

from point_perception.geometry.blending import blend_gathered

_CHUNK = 1 << 18


def blend(guesses: Tensor, neighbours: Tensor, hidden: Tensor, output: Tensor) -> Tensor:
    chunks = zip(guesses.split(_CHUNK), neighbours.split(_CHUNK), strict=True)
    return torch.cat([blend_gathered(own, guesses[rows], hidden, output) for own, rows in chunks])
