"""The flow's topics: a cloud, a colour-wheel image and arrows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.formats.flow_stream import StampedFlow
from point_perception.formats.messages import MessageFactory
from point_perception.formats.pointcloud2 import POINTCLOUD2, pack_cloud
from point_perception.formats.scene_objects import MARKER_ARRAY
from point_perception.pipelines.events import Flow
from point_perception.pipelines.lens import Lens

IMAGE = 'sensor_msgs/msg/Image'
LINE_LIST, ADD, DELETE = 5, 0, 2  # Marker.type and Marker.action
_ARROWS_ACROSS = 20
_LEAST_CONFIDENCE = 0.15  # of an arrow; most noise is below it
_BARB = 0.3 * np.exp(0.85j * np.pi)


def flow_columns(stamped: StampedFlow) -> dict[str, NDArray[Any]]:
    """What is known of each event, besides its time."""
    result = stamped.result
    pairs: dict[str, NDArray[Any]] = {'': np.stack([result.events.x, result.events.y], 1), 'flow_': result.flow}
    pairs['optical_flow_'] = result.optical_flow
    if stamped.lens:
        pairs |= {f'undistorted_{name}': pair for name, pair in zip(pairs, stamped.lens.undistort(result), strict=True)}
    columns = {name + axis: pair[:, k] for name, pair in pairs.items() for k, axis in enumerate('xy')}
    return {**columns, 'confidence': result.confidence, 'polarity': result.events.polarity}


def flow_cloud(new: MessageFactory, stamped: StampedFlow) -> Any:
    seconds = (stamped.result.events.t_us - stamped.stamp_us) / 1e6
    columns = {'x': 0, 'y': 0, 'z': 0, 't': seconds, **flow_columns(stamped)}
    records = np.empty(len(seconds), [(name, '<f4') for name in columns])
    for name, column in columns.items():
        records[name] = column
    return pack_cloud(new, stamped.header, records, is_dense=False)


def wheel_colors(flow: NDArray[Any]) -> NDArray[Any]:
    """RGB from 0 to 1. Right is red, down is lime, left is cyan and up is violet; slow is pale, 1000 px/s is pure."""
    hue = np.arctan2(flow[:, 1], flow[:, 0])[:, None] * np.float32(3 / np.pi) + np.array([3, 1, 5], np.float32)
    saturation = (np.log10(1 + np.hypot(*flow.T)) / 4 + 0.25).clip(max=1)[:, None]
    return 1 - saturation * (np.abs(hue % 6 - 3) - 1).clip(0, 1)


def flow_picture(stamped: StampedFlow) -> NDArray[np.uint8]:
    """Each pixel's newest normal flow on black. Doubtful events are dim."""
    sensor, result = stamped.sensor, stamped.result
    pixels, newest = _last_in_each(result.events.y.astype(np.intp) * sensor.width + result.events.x)
    brightness = 255 * (0.15 + 2 * result.confidence[newest]).clip(max=1)
    picture = np.zeros((sensor.height, sensor.width, 3), np.uint8)
    picture.reshape(-1, 3)[pixels] = wheel_colors(result.flow[newest]) * brightness[:, None]
    return picture


def flow_image(new: MessageFactory, stamped: StampedFlow) -> Any:
    width, height, header = stamped.sensor.width, stamped.sensor.height, stamped.header.message(new)
    data = flow_picture(stamped).ravel()
    return new(IMAGE, header=header, height=height, width=width, encoding='rgb8', step=3 * width, data=data)


def flow_markers(new: MessageFactory, stamped: StampedFlow) -> Any:
    """The surest normal flow of each cell of a grid, on the plane 1 m ahead. A typical arrow is a cell long."""
    cell_px, lens = max(stamped.sensor.width / _ARROWS_ACROSS, 1), stamped.lens or Lens.guessed(stamped.sensor)
    chosen = _surest_in_cells(stamped.result, cell_px)
    position, flow = np.stack([chosen.events.x, chosen.events.y], 1).astype(np.float32), chosen.flow
    if stamped.lens:
        position, flow, _ = stamped.lens.undistort(chosen)
    shown = np.isfinite(flow[:, 0]) & flow.any(1)
    tails, shafts = (pair[shown] / lens.focal_px @ [1, 1j] for pair in (position - np.array(lens.centre_px), flow))
    cell_m = cell_px / lens.focal_px[0]
    if len(shafts):
        shafts *= cell_m / np.maximum(np.percentile(np.abs(shafts), 75), np.abs(shafts) / 2)
    tips = tails + shafts
    ends = np.stack([tails, tips, tips + _BARB * shafts, tips + _BARB.conjugate() * shafts], 1).tolist()
    points, colors = [], []
    for places, (red, green, blue) in zip(ends, wheel_colors(chosen.flow[shown]).tolist(), strict=True):
        tail, tip, left, right = (new('geometry_msgs/msg/Point', x=z.real, y=z.imag, z=1.0) for z in places)
        points += [tail, tip, tip, left, tip, right]
        colors += [new('std_msgs/msg/ColorRGBA', r=red, g=green, b=blue, a=1.0)] * 6
    arrows = new(
        'visualization_msgs/msg/Marker',
        header=stamped.header.message(new),
        ns='normal_flow',
        type=LINE_LIST,
        action=ADD if points else DELETE,
        pose=new('geometry_msgs/msg/Pose', orientation=new('geometry_msgs/msg/Quaternion', w=1.0)),
        scale=new('geometry_msgs/msg/Vector3', x=cell_m / 16),
        color=new('std_msgs/msg/ColorRGBA', r=1.0, g=1.0, b=1.0, a=1.0),
        points=points,
        colors=colors,
    )
    return new(MARKER_ARRAY, markers=[arrows])


def _surest_in_cells(result: Flow, cell_px: float) -> Flow:
    rows = np.arange(0, len(result), len(result) // 20_000 + 1)  # plenty to choose a few hundred from
    rows = rows[result.confidence[rows] > _LEAST_CONFIDENCE]
    rows = rows[result.confidence[rows].argsort()]
    column, row = ((side[rows] / cell_px).astype(np.intp) for side in (result.events.x, result.events.y))
    return result.take(rows[_last_in_each(row * _ARROWS_ACROSS + column)[1]])


def _last_in_each(places: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The places that occur, and the last row of each."""
    last = np.full(places.max(initial=0) + 1, -1)
    last[places] = np.arange(len(places))
    occupied = np.flatnonzero(last >= 0)
    return occupied, last[occupied]


class FlowOutput(NamedTuple):
    topic: str  # under ~/output/
    type_name: str
    build: Callable[[MessageFactory, StampedFlow], Any]


FLOW_OUTPUTS = (
    FlowOutput('flow', POINTCLOUD2, flow_cloud),
    FlowOutput('image', IMAGE, flow_image),
    FlowOutput('markers', MARKER_ARRAY, flow_markers),
)
