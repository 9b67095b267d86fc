"""Semantic labels, obstacles and objects from lidar scans, as a ROS 2 node and a Python library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from point_perception.formats.cloud_files import read_cloud
    from point_perception.pipelines.lidar import LidarClassifier, LidarSettings

__all__ = ['LidarClassifier', 'LidarSettings', 'read_cloud']

# Imported on first use: torch takes seconds to load, which `--help` and a file reader should not pay.
_MODULES = {
    'LidarClassifier': 'pipelines.lidar',
    'LidarSettings': 'pipelines.lidar',
    'read_cloud': 'formats.cloud_files',
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(f'{__name__}.{_MODULES[name]}'), name)
