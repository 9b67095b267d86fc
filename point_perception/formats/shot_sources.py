"""Any input or result as a sequence of shots."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.formats.bags import cloud_topic, read_bag, refuse_topic_of_files, topic_types
from point_perception.formats.cloud import Cloud
from point_perception.formats.cloud_files import RECORD_READERS, read_cloud, read_records
from point_perception.formats.event_messages import MessageDecoder
from point_perception.formats.event_recordings import holds_events, read_event_messages
from point_perception.formats.flow_messages import wheel_colors
from point_perception.formats.layouts import is_bag, scan_files
from point_perception.formats.messages import Header
from point_perception.formats.outputs import LABELED, MARKERS
from point_perception.formats.pointcloud2 import POINTCLOUD2, unpack_cloud, view_records
from point_perception.formats.recordings import SCAN_PERIOD_NS
from point_perception.formats.shots import Legend, PixelShot, Shot, cloud_shot, marker_objects
from point_perception.pipelines.events import checked_sensor

EXPOSURE_US = 40_000  # of a picture of events
_RESULTS = tuple(f'/output/{topic}' for topic in (LABELED.topic, 'pointcloud/normals', 'flow'))
_POLARITIES = {'darker': (0.24, 0.5, 1.0), 'brighter': (1.0, 0.95, 0.8)}
_DIRECTIONS = {'right': (1, 0), 'down': (0, 1), 'left': (-1, 0), 'up': (0, -1)}
_WHEEL = dict(zip(_DIRECTIONS, wheel_colors(1000.0 * np.array([*_DIRECTIONS.values()])), strict=True))
_CHUNK_EVENTS = 2**18

Fields = dict[str, NDArray[Any]]


class _Dots(NamedTuple):
    t_us: NDArray[np.int64]
    x: NDArray[Any]
    y: NDArray[Any]
    colors: NDArray[Any]
    size: tuple[int, int]  # the least width and height of the picture


def read_shots(
    path: Path, topic: str | None, size: tuple[int, int] | None, class_names: Callable[[], tuple[str, ...]]
) -> Iterator[Shot]:
    """`size` is an event camera's, where the data lack it. `class_names` is called only for labelled clouds."""
    if is_bag(path):
        types = topic_types(path)
        results = [name for name, kind in types.items() if kind == POINTCLOUD2 and name.endswith(_RESULTS)]
        topic = topic or (results[0] if len(results) == 1 else None)
    if holds_events(path, topic):
        return _exposures(_event_dots(path, topic, size), _POLARITIES)
    if is_bag(path):
        return _bag_shots(path, cloud_topic(path, topic), size, class_names)
    refuse_topic_of_files(path, topic)
    if _is_flow_array(path):
        rows = np.load(path, mmap_mode='r')
        chunks = (_fields(rows[start : start + _CHUNK_EVENTS]) for start in range(0, len(rows), _CHUNK_EVENTS))
        return _exposures((_flow_dots(chunk['t_us'], chunk, size) for chunk in chunks), _WHEEL)
    files = enumerate(scan_files(path))
    return (cloud_shot(number * SCAN_PERIOD_NS, *_read_file(file), class_names) for number, file in files)


def _fields(records: NDArray[np.void]) -> Fields:
    return {name: records[name].ravel() for name in records.dtype.names or ()}


def _read_file(path: Path) -> tuple[Cloud, Fields]:
    if path.suffix.lower() not in RECORD_READERS:
        return read_cloud(path), {}
    records = read_records(path)
    return Cloud.from_records(records, str(path)), _fields(records)


def _is_flow_array(path: Path) -> bool:
    try:
        return path.suffix.lower() == '.npy' and 'flow_x' in (np.load(path, mmap_mode='r').dtype.names or ())
    except (ValueError, EOFError):  # read_cloud names the cause
        return False


def _bag_shots(
    path: Path, topic: str, size: tuple[int, int] | None, class_names: Callable[[], tuple[str, ...]]
) -> Iterator[Shot]:
    def fields_of(message: Any) -> Fields:
        return _fields(view_records(message, topic)) if len(message.data) else {}

    clouds = _clouds_and_markers(path, topic)
    if (first := next(clouds, None)) is None:
        return
    clouds = chain([first], clouds)
    if 'flow_x' in (field.name for field in first[0].fields):
        timed = ((Header.of(cloud).stamp_ns // 1000, fields_of(cloud)) for cloud, _ in clouds if len(cloud.data))
        dots = (_flow_dots(stamp_us + (1e6 * flow['t']).astype(np.int64), flow, size) for stamp_us, flow in timed)
        yield from _exposures(dots, _WHEEL)
        return
    for cloud, markers in clouds:
        shot = cloud_shot(Header.of(cloud).stamp_ns, unpack_cloud(cloud, topic), fields_of(cloud), class_names)
        yield replace(shot, objects=marker_objects(markers)) if markers else shot


def _clouds_and_markers(path: Path, topic: str) -> Iterator[tuple[Any, Any]]:
    """A labelled cloud's markers are recorded just before or after it, so each cloud waits for the next."""
    beside = [topic.removesuffix(LABELED.topic) + MARKERS.topic] if topic.endswith(LABELED.topic) else []
    recent: deque[Any] = deque(maxlen=8)
    cloud = None
    for stored in chain(read_bag(path, topic, *beside), [None]):
        if stored and stored.topic != topic:
            recent.append(stored.deserialized())
            continue
        if cloud:
            yield cloud, next((m for m in recent if m.markers and Header.of(m.markers[0]) == Header.of(cloud)), None)
        cloud = stored and stored.deserialized()


def _event_dots(path: Path, topic: str | None, size: tuple[int, int] | None) -> Iterator[_Dots]:
    decode, palette = MessageDecoder(), np.array([*_POLARITIES.values()])
    for _, message in read_event_messages(path, topic, size):
        t_us, x, y, polarity = decode(message).events
        yield _Dots(t_us, x, y, palette[polarity.astype(np.intp)], (message.sensor.width, message.sensor.height))


def _flow_dots(t_us: NDArray[np.int64], fields: Fields, size: tuple[int, int] | None) -> _Dots:
    """Doubtful events are dim."""
    colors = wheel_colors(np.nan_to_num(np.column_stack([fields['flow_x'], fields['flow_y']])))
    colors *= (0.15 + 2 * fields['confidence']).clip(max=1)[:, None]
    x, y = (fields[axis].astype(np.intp) for axis in 'xy')
    sensor = checked_sensor(*np.maximum(size or 1, (x.max() + 1, y.max() + 1)))
    return _Dots(t_us, x, y, colors, (sensor.width, sensor.height))


def _exposures(chunks: Iterable[_Dots], legend: Legend) -> Iterator[PixelShot]:
    """A picture for each EXPOSURE_US that has events, with the newest of each pixel."""

    def parts() -> Iterator[tuple[int, _Dots, slice]]:
        start_us = None
        for dots in filter(lambda dots: len(dots.t_us), chunks):
            start_us = int(dots.t_us[0]) if start_us is None else start_us
            numbers = (np.maximum.accumulate(dots.t_us) - start_us).clip(0) // EXPOSURE_US
            for first, end in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1), len(numbers)]):
                yield start_us + int(numbers[first]) * EXPOSURE_US, dots, slice(first, end)

    size = (1, 1)
    for time_us, group in groupby(parts(), lambda part: part[0]):
        pieces = list(group)
        size = np.max([size, *(dots.size for _, dots, _ in pieces)], axis=0)
        pixels = np.zeros((size[1], size[0], 3), np.uint8)
        for _, dots, rows in pieces:
            pixels[dots.y[rows], dots.x[rows]] = 255 * dots.colors[rows]
        yield PixelShot(1000 * time_us, pixels, legend, sum(int(rows.stop - rows.start) for *_, rows in pieces))
