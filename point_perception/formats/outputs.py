"""The lidar pipeline's topics: what each is called, its type, and what builds it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header, MessageFactory
from point_perception.formats.pointcloud2 import POINTCLOUD2
from point_perception.formats.scene_clouds import labeled_cloud, obstacle_cloud
from point_perception.formats.scene_objects import DETECTION_ARRAY, MARKER_ARRAY, object_detections, object_markers
from point_perception.pipelines.scene import Scene


@dataclass(frozen=True)
class Output:
    topic: str  # under ~/output/
    type_name: str
    build: Callable[[MessageFactory, Header, Cloud, Scene], Any]


FILTERED = Output('pointcloud/filtered', POINTCLOUD2, obstacle_cloud)
DETECTIONS = Output('detections', DETECTION_ARRAY, lambda new, header, _, scene: object_detections(new, header, scene))
LABELED = Output('pointcloud/labeled', POINTCLOUD2, labeled_cloud)
MARKERS = Output('markers', MARKER_ARRAY, lambda new, header, _, scene: object_markers(new, header, scene))

# In the order of publishing: what a vehicle acts on goes before what a person looks at.
LIDAR_OUTPUTS = (FILTERED, DETECTIONS, LABELED, MARKERS)
