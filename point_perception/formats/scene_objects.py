"""A Scene's objects as RViz markers and vision_msgs detections."""

from typing import Any

from point_perception.formats.colors import OBJECT_COLORS, unit_rgb
from point_perception.formats.messages import Header, MessageFactory, pose_message, xyz_message
from point_perception.pipelines.scene import Scene, SceneObject

MARKER_ARRAY = 'visualization_msgs/msg/MarkerArray'
DETECTION_ARRAY = 'vision_msgs/msg/Detection3DArray'
CUBE, TEXT_VIEW_FACING = 1, 9  # Marker.type
DELETEALL = 3  # Marker.action
_MARKER = 'visualization_msgs/msg/Marker'
_THINNEST_BOX_M = 0.05  # RViz warns of a marker with a zero scale
_TEXT_HEIGHT_M = 0.7


def object_markers(new: MessageFactory, header: Header, scene: Scene) -> Any:
    """A box for each object, in a namespace named after its label, and a caption above each that has a name."""
    stamped = header.message(new)
    # With no namespace, this clears the whole last frame and shares its (ns, id) with no other marker.
    markers = [new(_MARKER, header=stamped, action=DELETEALL, pose=pose_message(new, (0, 0, 0), 0.0))]
    for index, thing in enumerate(scene.objects):
        named = thing.label != 'unknown'
        box = new(
            _MARKER,
            header=stamped,
            ns=thing.label,
            id=index,
            type=CUBE,
            pose=pose_message(new, thing.center, thing.yaw),
            scale=xyz_message(new, 'Vector3', thing.size.clip(min=_THINNEST_BOX_M)),
            color=_color(new, OBJECT_COLORS[thing.label], 0.4 if named else 0.15),
        )
        markers.append(box)
        if named:
            markers.append(_caption(new, stamped, index, thing))
    return new(MARKER_ARRAY, markers=markers)


def _caption(new: MessageFactory, stamped: Any, index: int, thing: SceneObject) -> Any:
    x, y, z = thing.center
    return new(
        _MARKER,
        header=stamped,
        ns='captions',
        id=index,
        type=TEXT_VIEW_FACING,
        pose=pose_message(new, (x, y, z + thing.size[2] / 2 + _TEXT_HEIGHT_M), 0.0),
        # For text, x is the width of a space, whose default in RViz tears the words far apart.
        scale=xyz_message(new, 'Vector3', (_TEXT_HEIGHT_M / 4, 0, _TEXT_HEIGHT_M)),
        color=_color(new, 0xFFFFFF, 1.0),
        text=f'{thing.label} {thing.score:.2f}',
    )


def object_detections(new: MessageFactory, header: Header, scene: Scene) -> Any:
    """Detection i is the object whose points have instance i. `id` stays empty: it stands for a track."""
    stamped = header.message(new)
    detections = []
    for thing in scene.objects:
        pose = pose_message(new, thing.center, thing.yaw)
        result = new(
            'vision_msgs/msg/ObjectHypothesisWithPose',
            hypothesis=new('vision_msgs/msg/ObjectHypothesis', class_id=thing.label, score=float(thing.score)),
            pose=new('geometry_msgs/msg/PoseWithCovariance', pose=pose),
        )
        box = new('vision_msgs/msg/BoundingBox3D', center=pose, size=xyz_message(new, 'Vector3', thing.size))
        detections.append(new('vision_msgs/msg/Detection3D', header=stamped, results=[result], bbox=box))
    return new(DETECTION_ARRAY, header=stamped, detections=detections)


def _color(new: MessageFactory, color: int, opacity: float) -> Any:
    red, green, blue = unit_rgb(color)
    return new('std_msgs/msg/ColorRGBA', r=red, g=green, b=blue, a=opacity)
