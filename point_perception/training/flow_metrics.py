"""How good a flow is, against the true optical flow u."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.pipelines.events import Flow


class FlowScore(NamedTuple):
    """Read PEE, sign and share kept together: dropping hard events improves the first two."""

    speed: float  # the median of |u|, px/s
    mean_pee: float  # projection endpoint error, | u . n / |n| - |n| |, px/s
    median_pee: float
    right_sign: float  # the share with u . n > 0
    kept: float  # the share with a normal flow
    full: float  # the share with an optical flow
    full_error: float  # its median endpoint error over |u|


def score_flow(result: Flow, truth: NDArray[Any]) -> FlowScore:
    truth = truth.astype(np.float64)
    speed, length = np.linalg.norm(truth, axis=1), np.linalg.norm(result.flow, axis=1)
    kept, full = length > 0, np.isfinite(result.optical_flow[:, 0]) & (speed > 0)
    along = (truth * result.flow).sum(1)[kept] / length[kept]
    pee = np.abs(along - length[kept])
    misses = np.linalg.norm(result.optical_flow - truth, axis=1)[full] / speed[full]
    figures = np.median(speed), pee.mean(), np.median(pee), (along > 0).mean(), kept.mean(), full.mean()
    return FlowScore(*map(float, (*figures, np.median(misses) if len(misses) else np.nan)))
