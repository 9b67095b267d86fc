"""What the lidar pipeline says about one cloud."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NO_LABEL = 255
OBJECT_LABELS = ('car', 'truck', 'bus', 'bicycle', 'motorcycle', 'pedestrian', 'unknown')


@dataclass(frozen=True, eq=False)
class SceneObject:
    """One object, in the frame of the input cloud. Lengths are in metres."""

    label: str  # one of OBJECT_LABELS
    score: float  # probability of the label
    center: NDArray[np.float64]  # (3,) middle of the box
    size: NDArray[np.float64]  # (3,) length along the heading, width, height
    yaw: float  # radians about z; front and back are not told apart
    footprint: NDArray[np.float64]  # (k >= 3, 2) convex hull in x and y, counter-clockwise


@dataclass(frozen=True, eq=False)
class Scene:
    """Every array has one row per input point, in input order."""

    class_names: tuple[str, ...]
    labels: NDArray[np.uint8]  # index into class_names; NO_LABEL for a no-return or a point out of range
    probability: NDArray[np.float32]  # of the label; 0 where there is none
    obstacle: NDArray[np.bool_]  # every real return, however far, but confident ground
    instances: NDArray[np.int32]  # index into objects, or -1
    objects: tuple[SceneObject, ...]
    # Over all classes, from 0 to 1; NaN where there is no label. None in a scene that was read back from a file.
    entropy: NDArray[np.float32] | None = None
