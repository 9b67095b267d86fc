"""The network that turns a point's surroundings into its normal and that normal's expected error."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from point_perception.geometry.blending import PAIR_FEATURES
from point_perception.geometry.surroundings import COLUMNS, CURVATURE_ROW, FITS, Surroundings
from point_perception.models.layers import Dense

# VecKM's A along (u, v, w). With so few waves, chosen ones beat random ones: a surface is nearly flat in its own
# frame, so each wave along u or v is paired with one along w, which makes its phase read the height.
_FREQUENCIES = (0, 0, 10), (2.5, 0, 3), (-2.5, 0, 3), (0, 3, 3), (0, -3, 3), (5, 0, 3), (-5, 0, 3), (0, 0, 4)


@dataclass(frozen=True)
class NormalConfig:
    widths: tuple[int, ...] = (160, 128, 128)
    blend_units: int = 24


class NormalNetwork(nn.Module):
    """Weighs the plane fits and corrects their mean. All is in the local frame, so rotations need not be learned."""

    frequencies: Tensor
    blend_hidden: Tensor
    blend_output: Tensor

    def __init__(self, config: NormalConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer('frequencies', torch.tensor(_FREQUENCIES, dtype=torch.float32).T.contiguous())
        hidden = (Dense(*sizes) for sizes in pairwise((COLUMNS, *config.widths)))
        self.layers = nn.Sequential(*hidden, nn.Linear(config.widths[-1], FITS + 4))
        # Buffers, so that they stay float32 for inference. They are fitted last, to the guesses of the layers.
        self.register_buffer('blend_hidden', torch.randn(config.blend_units, PAIR_FEATURES + 1) * 0.2)
        self.register_buffer('blend_output', torch.zeros(config.blend_units + 1))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(n, COLUMNS) -> (3, n) normals in the local frames, of any length; (n,) log of the error in radians."""
        logits, correction, log_error = _rows(self.layers(features)).split([FITS, 3, 1])
        fits = _rows(features[:, : 3 * FITS]).view(3, FITS, -1)
        # Where all fits agree, as on a clean plane, they are right and the correction fades out.
        discord = (4 * (fits[:2].abs().sum((0, 1)))).clamp_max(1)
        return (fits * logits.softmax(0)).sum(1) + discord * correction, log_error[0]

    def guess(self, surroundings: Surroundings, sites: Tensor) -> tuple[Tensor, Tensor]:
        """(k, 8) guesses as `blended` takes them, with the curvature in the spare column; and (k, 16) neighbours."""
        features, frames, neighbours = surroundings.describe(sites, self.frequencies, next(self.parameters()).dtype)
        local, log_error = (values[..., : len(sites)] for values in self(features))
        normals = (frames[:9].view(3, 3, -1) * local[:, None]).sum(0)
        normals /= normals.square().sum(0).sqrt()
        results = torch.stack([*normals, log_error.exp().clamp(1e-4, math.pi / 2), frames[CURVATURE_ROW]], 1)
        return torch.cat([surroundings.sites.index_select(0, sites), results], 1), neighbours


def _rows(values: Tensor) -> Tensor:
    return values.T.to(torch.float32, memory_format=torch.contiguous_format)
