"""VecKM over (t, x, y) and a small network: an event's neighbours in, its normal flow out."""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from point_perception.geometry.event_layout import DISC, LANES, RADIUS, TIME_FREQUENCIES
from point_perception.models.layers import Dense, for_inference

# Along x and y, in radians a pixel. With each of the time frequencies, they make the columns of VecKM's A.
SPACE_FREQUENCIES = torch.from_numpy(DISC) * (2 * torch.pi / (2 * RADIUS + 1))


@dataclass(frozen=True)
class FlowNetworkConfig:
    widths: tuple[int, ...] = (128, 128, 128, 128)


def space_waves() -> Tensor:
    """The real matrix that turns each pixel's time waves by exp(i (dx, dy) A) and sums them into the VecKM encoding.

    Its rows are the encoding: polarity, time frequency, real and imaginary part, space frequency.
    """
    phase = SPACE_FREQUENCIES @ torch.from_numpy(DISC).float().T
    cos, sin = (F.pad(part, (0, LANES - len(DISC))) / len(DISC) ** 0.5 for part in (phase.cos(), phase.sin()))
    turn = torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])
    return torch.block_diag(*[turn] * (2 * len(TIME_FREQUENCIES)))


class FlowNetwork(nn.Module):
    """(n, WAVE_COLUMNS) time waves -> (n, 4): the direction of the normal flow as x and y, the logarithm of its
    speed in pixels per time scale, and the logit of its confidence.
    """

    space_waves: Tensor

    def __init__(self, config: FlowNetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer('space_waves', space_waves(), persistent=False)
        self.first = Dense(len(self.space_waves), config.widths[0])
        self.rest = nn.Sequential(*(Dense(*pair) for pair in pairwise(config.widths)), nn.Linear(config.widths[-1], 4))

    def forward(self, time_waves: Tensor) -> Tensor:
        return self.rest(self.first.norm(F.linear(time_waves, self._first_weight())).relu_())

    def folded(self, dtype: torch.dtype) -> nn.Module:
        """The same function, frozen for inference."""
        first = Dense(self.space_waves.shape[1], self.config.widths[0])
        first.linear.weight.data, first.norm = self._first_weight().detach(), self.first.norm
        return for_inference(nn.Sequential(first, *self.rest), dtype)

    def _first_weight(self) -> Tensor:
        # Neighbours lie on a grid, so the sum over the pixels is linear and joins the first layer at no cost.
        return self.first.linear.weight @ self.space_waves
