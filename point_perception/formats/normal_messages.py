"""Normals as a cloud and as RViz markers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header, MessageFactory
from point_perception.formats.pointcloud2 import pack_cloud
from point_perception.formats.scene_objects import MARKER_ARRAY
from point_perception.pipelines.normals import Normals

LINE_LIST, DELETE = 5, 2  # Marker.type, Marker.action
MARKER_LINES = 2000
_MARKER_SAMPLE = 8  # points looked at for each line
_LINE_LENGTH, _LINE_WIDTH = 0.04, 0.002  # in median distances from the middle: 30 cm and 15 mm for a street


def normal_records(cloud: Cloud, result: Normals) -> NDArray[np.void]:
    """Every input point in order, with the fields of PCL's PointXYZINormal and the confidence."""
    coordinate = '<f8' if cloud.needs_float64 else '<f4'
    columns = {
        **dict(zip(('normal_x', 'normal_y', 'normal_z'), result.normals.T, strict=True)),
        'curvature': result.curvature,
        'intensity': 0 if cloud.intensity is None else cloud.intensity,
        'confidence': result.confidence,
    }
    records = np.empty(len(cloud.points), [(axis, coordinate) for axis in 'xyz'] + [(name, '<f4') for name in columns])
    for name, values in (*zip('xyz', cloud.xyz.T, strict=True), *columns.items()):
        records[name] = values
    return records


def normal_cloud(new: MessageFactory, header: Header, cloud: Cloud, result: Normals) -> Any:
    """An organized cloud stays so."""
    return pack_cloud(new, header, normal_records(cloud, result), is_dense=False, height=cloud.height)


def normal_markers(
    new: MessageFactory, header: Header, cloud: Cloud, result: Normals, lines: int = MARKER_LINES
) -> Any:
    """One LINE_LIST of at most `lines` normals, sized to the cloud and spread evenly over its surfaces."""
    rows = np.flatnonzero(np.isfinite(result.curvature))
    rows = rows[:: len(rows) // (_MARKER_SAMPLE * lines) | 1]
    xyz, ends, size = cloud.xyz[rows].astype(np.float64), np.empty((0, 3)), 1.0
    if len(rows):
        offsets = xyz - np.median(xyz, axis=0)
        size = float(np.median(np.abs(offsets).max(1))) or size
        kept = _spread(offsets / (size * _LINE_LENGTH), lines)
        ends = np.c_[xyz[kept], xyz[kept] + result.normals[rows[kept]] * (size * _LINE_LENGTH)].reshape(-1, 3)
    marker = new(
        'visualization_msgs/msg/Marker',
        header=header.message(new),
        ns='normals',
        type=LINE_LIST,
        action=0 if len(ends) else DELETE,  # RViz warns of a list without points
        pose=new('geometry_msgs/msg/Pose', orientation=new('geometry_msgs/msg/Quaternion', w=1.0)),
        scale=new('geometry_msgs/msg/Vector3', x=size * _LINE_WIDTH),
        color=new('std_msgs/msg/ColorRGBA', r=1.0, g=1.0, b=1.0, a=1.0),
        points=[new('geometry_msgs/msg/Point', x=x, y=y, z=z) for x, y, z in ends.tolist()],
    )
    return new(MARKER_ARRAY, markers=[marker])


def _spread(xyz: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """One row from each cell of the finest grid, of unit cells or wider, that has at most `count` in use."""
    rows, cells = np.arange(len(xyz)), np.floor(xyz - xyz.min(0)).astype(np.int64)
    while True:
        kept = np.unique(cells[rows] @ (1 << 42, 1 << 21, 1), return_index=True)[1]
        rows, cells = rows[kept], cells * 3 // 4
        if len(rows) <= count:
            return rows
