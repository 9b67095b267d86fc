"""A Scene's objects as Autoware's DetectedObjects, in shapes that its tracker associates.

The tracker matches a detection to a track only if its area is within limits that depend on its shape and label. One
that is not starts a new track in every frame. The limits here are those of its stock data_association_matrix.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.formats.messages import Header, MessageFactory, pose_message, xyz_message
from point_perception.pipelines.scene import Scene, SceneObject

_PACKAGE = 'autoware_perception_msgs/msg'
DETECTED_OBJECTS = f'{_PACKAGE}/DetectedObjects'
BOUNDING_BOX, CYLINDER, POLYGON = range(3)  # Shape.type
UNAVAILABLE, SIGN_UNKNOWN = range(2)  # DetectedObjectKinematics.orientation_availability
_THINNEST_PERSON_M, _LEAST_POLYGON_M2, _THINNEST_POLYGON_M = 0.4, 0.011, 0.11  # each just inside its limit

Polygon = NDArray[np.float64]


class _Kind(NamedTuple):
    number: int  # ObjectClassification.label
    solid_m2: tuple[float, float]  # the areas that pass as a box or a cylinder
    polygon_m2: float  # the most that passes as a polygon


_KINDS = {
    'unknown': _Kind(0, (0, 0), 75),  # as a box, it would be tracked as a vehicle
    'car': _Kind(1, (3.6, 12.1), 75),
    'truck': _Kind(2, (6, 36), 75),
    'bus': _Kind(3, (10, 60), 75),
    'motorcycle': _Kind(5, (0.1, 3.5), 3.5),
    'bicycle': _Kind(6, (0.1, 3.5), 3.5),
    'pedestrian': _Kind(7, (0.1, 3), 3),
}


def detected_objects(new: MessageFactory, header: Header, scene: Scene) -> Any:
    """No object is left out. One that is too large for its label comes as several polygons."""
    objects = [message for thing in scene.objects for message in _messages(new, thing)]
    return new(DETECTED_OBJECTS, header=header.message(new), objects=objects)


def _messages(new: MessageFactory, thing: SceneObject) -> list[Any]:
    kind, (length, width, height) = _KINDS[thing.label], thing.size
    outline = thing.footprint - thing.center[:2]
    shape, yaw, area = BOUNDING_BOX, thing.yaw, length * width
    if thing.label == 'pedestrian':
        length = width = max(2 * np.hypot(*outline.T).max(), _THINNEST_PERSON_M)
        shape, yaw, area = CYLINDER, 0.0, math.pi / 4 * length**2
    if kind.solid_m2[0] < area < kind.solid_m2[1]:
        return [_message(new, thing, shape, pose_message(new, thing.center, yaw), (length, width, height), outline[:0])]

    if _area(outline) < _LEAST_POLYGON_M2:
        reach = np.maximum(thing.size[:2], _THINNEST_POLYGON_M) / 2
        corners = reach * [[-1, -1], [1, -1], [1, 1], [-1, 1]] @ [1, 1j] * np.exp(1j * thing.yaw)
        outline = np.c_[corners.real, corners.imag]
    messages = []
    for piece in _pieces(outline, 0.99 * kind.polygon_m2):  # the message rounds corners to float32
        middle = piece.mean(0)
        pose = pose_message(new, thing.center + np.append(middle, 0), 0.0)
        messages.append(_message(new, thing, POLYGON, pose, (0, 0, height), piece - middle))
    return messages


def _message(
    new: MessageFactory, thing: SceneObject, shape: int, pose: Any, size: tuple[float, ...], footprint: Polygon
) -> Any:
    corners = [new('geometry_msgs/msg/Point32', x=x, y=y) for x, y in footprint.tolist()]
    label = new(f'{_PACKAGE}/ObjectClassification', label=_KINDS[thing.label].number, probability=float(thing.score))
    return new(
        f'{_PACKAGE}/DetectedObject',
        existence_probability=1.0,  # it is made of real returns: only its label is in doubt
        classification=[label],
        kinematics=new(
            f'{_PACKAGE}/DetectedObjectKinematics',
            pose_with_covariance=new('geometry_msgs/msg/PoseWithCovariance', pose=pose),
            orientation_availability=SIGN_UNKNOWN if shape == BOUNDING_BOX else UNAVAILABLE,
        ),
        shape=new(
            f'{_PACKAGE}/Shape',
            type=shape,
            footprint=new('geometry_msgs/msg/Polygon', points=corners),
            dimensions=xyz_message(new, 'Vector3', size),
        ),
    )


def _area(polygon: Polygon) -> float:
    (x, y), (next_x, next_y) = polygon.T, np.roll(polygon, -1, 0).T
    return float(x @ next_y - y @ next_x) / 2


def _pieces(polygon: Polygon, most_m2: float) -> Iterator[Polygon]:
    """A convex polygon, halved across its longer side until no piece is too large."""
    if _area(polygon) <= most_m2:
        yield polygon
        return
    along = polygon[:, np.ptp(polygon, axis=0).argmax()]
    offsets = along - (along.min() + along.max()) / 2
    for side in (offsets, -offsets):
        corners = []
        for start, end, here, there in zip(polygon, np.roll(polygon, -1, 0), side, np.roll(side, -1), strict=True):
            if here >= 0:
                corners.append(start)
            if here * there < 0:
                corners.append(start + (end - start) * here / (here - there))
        yield from _pieces(np.array(corners), most_m2)
