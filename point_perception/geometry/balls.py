"""The exact VecKM sum, J (F * exp(iXA)) ./ exp(iXA), without ever holding J.

Complex numbers are stored as real tensors of interleaved real and imaginary parts, so that they can be bfloat16.
"""

from typing import Any

import torch
from torch import Tensor

from point_perception.geometry.backend import kernels

COMPLEX_BLOCK = 16  # the kernels take this many complex channels at a time
GAUSSIAN_REACH = 5.0  # in standard deviations; the weight there is 4e-6


def waves(xyz: Tensor, frequencies: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """exp(iXA) as (n, 2d), for A of (3, d). Phases are wrapped in float64, so far points keep their digits."""
    return kernels('waves', xyz).waves(xyz.double(), frequencies.double() / (2 * torch.pi), dtype)


class Balls:
    """Every point's neighbourhood, itself included, planned once for any number of sums.

    J[j, k] is 1 within the radius or, when `gaussian`, exp(-d^2 / 2 sigma^2) with sigma half the radius.
    `in_curve_order` says that the points already follow a space-filling curve, which saves the GPU a sort.
    """

    def __init__(self, xyz: Tensor, radius: float, gaussian: bool = False, in_curve_order: bool = False) -> None:
        self.falloff = 2 / radius**2 if gaussian else 0.0
        reach = GAUSSIAN_REACH * radius / 2 if gaussian else radius
        self._plan = kernels('balls', xyz).Plan(xyz.detach().double(), reach, self.falloff, in_curve_order)

    def mean(self, wave: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The mean over each ball of features_k * wave_k / wave_j, and the ball's total weight.

        Features are (n, 2c) and take the wave's first c frequencies; None stands for ones. Rows past the nth are
        padding, and give zeros. No gradient is kept.
        """
        return self._plan.wave_sum(wave, features, None)

    def transposed_mean(self, wave: Tensor, features: Tensor, weight: Tensor) -> Tensor:
        """The adjoint of `mean`. J is symmetric, so it is the same sum with the division moved in front."""
        return self._plan.wave_sum(wave, features, weight)[0]

    def mix(self, wave: Tensor, features: Tensor) -> Tensor:
        """`mean`, differentiable in the features: a continuous depthwise convolution."""
        return _Mix.apply(features, wave, self)


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, wave: Tensor, balls: Balls) -> Tensor:
        mixed, weight = balls.mean(wave, features)
        ctx.parts = balls, wave, weight
        return mixed

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        balls, wave, weight = ctx.parts
        return balls.transposed_mean(wave, grad, weight), None, None
