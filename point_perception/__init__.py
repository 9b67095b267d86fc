"""Labels, objects and normals from lidar and flow from event cameras, as ROS 2 nodes and a Python library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from point_perception.formats.cloud_files import read_cloud
    from point_perception.pipelines.flow import FlowEstimator
    from point_perception.pipelines.lidar import LidarClassifier, LidarSettings
    from point_perception.pipelines.normals import NormalEstimator

__all__ = ['FlowEstimator', 'LidarClassifier', 'LidarSettings', 'NormalEstimator', 'read_cloud']

# Imported on first use: torch takes seconds to load, which `--help` and a file reader should not pay.
_MODULES = {
    'FlowEstimator': 'pipelines.flow',
    'LidarClassifier': 'pipelines.lidar',
    'LidarSettings': 'pipelines.lidar',
    'NormalEstimator': 'pipelines.normals',
    'read_cloud': 'formats.cloud_files',
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(f'{__name__}.{_MODULES[name]}'), name)
