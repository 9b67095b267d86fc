"""The lidar pipeline's topics: what each is called, its type, and what builds it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from point_perception.formats.autoware_classes import DEFAULT_CLASS_MAPPING, parse_class_mapping, segmentation_cloud
from point_perception.formats.autoware_objects import DETECTED_OBJECTS, detected_objects
from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header, MessageFactory
from point_perception.formats.pointcloud2 import POINTCLOUD2
from point_perception.formats.scene_clouds import labeled_cloud, obstacle_cloud
from point_perception.formats.scene_objects import DETECTION_ARRAY, MARKER_ARRAY, object_detections, object_markers
from point_perception.pipelines.scene import NO_LABEL, Scene


@dataclass(frozen=True)
class Output:
    topic: str  # under ~/output/
    type_name: str
    build: Callable[[MessageFactory, Header, Cloud, Scene], Any] = field(compare=False)


FILTERED = Output('pointcloud/filtered', POINTCLOUD2, obstacle_cloud)
DETECTIONS = Output('detections', DETECTION_ARRAY, lambda new, header, _, scene: object_detections(new, header, scene))
OBJECTS = Output('objects', DETECTED_OBJECTS, lambda new, header, _, scene: detected_objects(new, header, scene))
SEGMENTATION = Output(
    'pointcloud/segmentation',
    POINTCLOUD2,
    partial(segmentation_cloud, mapping=parse_class_mapping(DEFAULT_CLASS_MAPPING)),
)
LABELED = Output('pointcloud/labeled', POINTCLOUD2, labeled_cloud)
MARKERS = Output('markers', MARKER_ARRAY, lambda new, header, _, scene: object_markers(new, header, scene))

# In the order of publishing: what a vehicle acts on goes before what a person looks at.
LIDAR_OUTPUTS = (FILTERED, OBJECTS, SEGMENTATION, DETECTIONS, LABELED, MARKERS)


def lidar_outputs(class_mapping: Mapping[str, int]) -> tuple[Output, ...]:
    """LIDAR_OUTPUTS, with another mapping of our classes to Autoware's."""
    mapped = replace(SEGMENTATION, build=partial(segmentation_cloud, mapping=class_mapping))
    return tuple(mapped if output == SEGMENTATION else output for output in LIDAR_OUTPUTS)


def count_returns(scene: Scene) -> int:
    return int(np.count_nonzero(scene.obstacle | (scene.labels != NO_LABEL)))


def safe_outputs(scene: Scene) -> tuple[Output, ...]:
    """Those that may go out for this scene. If its points are all no-returns, the others would read as "all clear"."""
    return LIDAR_OUTPUTS if count_returns(scene) or not len(scene.labels) else (LABELED,)
