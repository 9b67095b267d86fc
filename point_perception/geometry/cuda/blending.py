"""Blending of normals, all sites at once."""

import torch
from torch import Tensor


def blend(guesses: Tensor, neighbours: Tensor) -> Tensor:
    own, others = guesses[:, None], guesses[neighbours]
    cosine = (own[..., :3] * others[..., :3]).sum(2)
    window = (1 - (1 - cosine * cosine) * own[..., 3]).clamp_min_(0)
    is_other = neighbours != torch.arange(len(guesses), device=guesses.device)[:, None]
    weight = (window * window * others[..., 4]).copysign_(cosine) * is_other
    return (guesses[:, :3] * guesses[:, 4:] + (weight[..., None] * others[..., :3]).sum(1)).T
