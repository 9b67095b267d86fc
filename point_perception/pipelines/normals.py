"""Any cloud in; a normal, its confidence and the curvature for every point out."""

import math
import os
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from point_perception.geometry.backend import choose_device, fast_dtype
from point_perception.geometry.blending import blended
from point_perception.geometry.surroundings import Surroundings
from point_perception.models.layers import for_inference
from point_perception.models.normals import NormalConfig, NormalNetwork
from point_perception.models.weights import load_weights
from point_perception.pipelines.returns import as_points
from point_perception.pipelines.viewpoint import as_viewpoint, default_viewpoint

HALF_CONFIDENCE_DEG = 10.0
_CHUNK_SITES = {'cpu': 1 << 13, 'cuda': 1 << 20}  # a CPU's chunk of features stays in its cache


@dataclass(frozen=True, eq=False)
class Normals:
    """Every array but `viewpoint` has one row per input point, in input order."""

    normals: NDArray[np.float32]  # (n, 3), unit, facing the viewpoint; NaN where there is no surface to speak of
    confidence: NDArray[np.float32]  # 0 to 1, halving with each HALF_CONFIDENCE_DEG of expected error; 0 for NaN
    curvature: NDArray[np.float32]  # PCL's surface variation, from 0 on a plane to 1/3; NaN where the normal is
    viewpoint: NDArray[np.float64]  # (3,) the one that was given or chosen

    @property
    def found(self) -> int:
        """How many points have a normal."""
        return int(np.isfinite(self.curvature).sum())


class NormalEstimator:
    """Call it with (n, 3) points in any unit; a fourth column is ignored. It keeps no state between calls."""

    def __init__(self, weights: str | os.PathLike[str] = 'default', device: str | torch.device = 'auto') -> None:
        self.device = choose_device(device)
        network, provenance = load_weights(weights, 'normals', NormalNetwork, NormalConfig)
        self.licence, self.dtype = provenance.licence, fast_dtype(self.device)
        self.network = for_inference(network, self.dtype).to(self.device)

    @torch.inference_mode()
    def __call__(self, xyz: ArrayLike, viewpoint: ArrayLike | None = None) -> Normals:
        """`viewpoint` is where the sensor was; it only picks the signs. None is the origin, raised if on the ground."""
        points = as_points(xyz, self.device)[:3]
        size = points.abs().amax(0)
        real = (size > 0) & (size.double() < 1e100)
        returns = points if real.all() else points[:, real]
        origin = default_viewpoint(returns) if viewpoint is None else as_viewpoint(viewpoint)
        # Rows without a site read the last, which is NaN.
        found, site = points.new_full((1, 5), torch.nan, dtype=torch.float32), torch.zeros_like(size, dtype=torch.int64)
        if returns.numel():
            surroundings = Surroundings(returns)
            found = torch.cat([self._estimate(surroundings), found])
            site.fill_(len(found) - 1)[real.nonzero()[:, 0][surroundings.rows]] = surroundings.site_of_row
        normals, error, curvature = found.index_select(0, site).T.contiguous().split([3, 1, 1])
        sight = torch.from_numpy(origin).to(self.device)[:, None] - points
        normals = normals * (1 - 2 * ((sight * normals).sum(0) < 0).float())
        confidence = (error * (-1 / math.radians(HALF_CONFIDENCE_DEG))).exp2().nan_to_num()
        arrays = [part.contiguous().cpu().numpy() for part in (normals.T, confidence[0], curvature[0])]
        return Normals(arrays[0], arrays[1], arrays[2], origin)

    def warm_up(self) -> None:
        """Compile or load every kernel, so that the first real scan is not late."""
        self(np.random.default_rng(0).uniform([-20, -20, -1.8], [20, 20, -1.78], (20_000, 3)).astype(np.float32))

    def _estimate(self, surroundings: Surroundings) -> Tensor:
        """(sites, 5): normal, expected error in radians and curvature; all NaN where there is no surface."""
        chunks = torch.arange(len(surroundings.sites), device=self.device).split(_CHUNK_SITES[self.device.type])
        guesses, neighbours = map(torch.cat, zip(*(self.network.guess(surroundings, c) for c in chunks), strict=True))
        normals = blended(guesses, neighbours, self.network.blend_hidden, self.network.blend_output)
        return torch.cat([normals, guesses[:, 6:]], 1).add_(0 * guesses[:, 7:])
