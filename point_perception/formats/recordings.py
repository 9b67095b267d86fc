"""A bag, a scan or a folder of scans as one sequence of clouds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError
from point_perception.formats.bags import (
    BagMessage,
    cloud_topic,
    message_count,
    new_bag_message,
    read_bag,
    refuse_topic_of_files,
    serialize,
    transform_topics,
)
from point_perception.formats.cloud import Cloud
from point_perception.formats.cloud_files import read_cloud
from point_perception.formats.layouts import is_bag, scan_files, without_suffixes
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import POINTCLOUD2, pack_points, unpack_cloud

SCAN_FRAME = 'lidar'
SCAN_PERIOD_NS = 100_000_000  # files carry no time, and most lidars turn at 10 Hz


@dataclass(frozen=True)
class Frame:
    """A message to play."""

    time_ns: int  # when it was recorded, which paces playback; the stamp may count from a sensor's boot
    header: Header
    data: bytes


@dataclass(frozen=True)
class Scan:
    """A cloud to work on. It is decoded on demand, so that a bad one need not end the sequence."""

    time_ns: int
    name: str  # of its file without the suffix, or its number in the bag
    origin: Path
    read: Callable[[], tuple[Header, Cloud]]


class Scans:
    """The clouds of a recording, and a bag's transforms between them, one at a time."""

    def __init__(self, path: Path, topic: str | None = None) -> None:
        self.path, self.transforms = path, transform_topics(path)
        if is_bag(path):
            self.topic = cloud_topic(path, topic)
            self.count = message_count(path, self.topic)
        else:
            self.topic, self._files = '', _files(path, topic)
            self.count = len(self._files)

    def __iter__(self) -> Iterator[Scan | BagMessage]:
        if not self.topic:
            for number, (file, stem) in enumerate(zip(self._files, without_suffixes(self._files), strict=True)):
                header = _scan_header(number)
                yield Scan(header.stamp_ns, stem.name, file, partial(_read_file, header, file))
            return
        number = 0
        for message in read_bag(self.path, self.topic, *self.transforms):
            if message.topic == self.topic:
                yield Scan(message.time_ns, f'{number:06}', self.path, partial(_read_message, message))
                number += 1
            else:
                yield message


def _read_file(header: Header, file: Path) -> tuple[Header, Cloud]:
    return header, read_cloud(file)


def _read_message(stored: BagMessage) -> tuple[Header, Cloud]:
    message = stored.deserialized()
    return Header.of(message), unpack_cloud(message, stored.topic)


def read_frames(path: Path, topic: str | None = None) -> Iterator[Frame]:
    """Serialized PointCloud2 messages, one at a time. `topic` chooses among the clouds of a bag."""
    if is_bag(path):
        messages = read_bag(path, cloud_topic(path, topic))
        return (_frame(message.time_ns, message.deserialized()) for message in messages)
    return frames_of(read_cloud(file).points for file in _files(path, topic))


def frames_of(scans: Iterable[NDArray[np.floating[Any]]]) -> Iterator[Frame]:
    for number, points in enumerate(scans):
        header = _scan_header(number)
        yield _frame(header.stamp_ns, pack_points(new_bag_message, header, points))


def _scan_header(number: int) -> Header:
    return Header((number + 1) * SCAN_PERIOD_NS, SCAN_FRAME)  # to ROS, a zero time means "unset"


def _frame(time_ns: int, message: Any) -> Frame:
    return Frame(time_ns, Header.of(message), serialize(message, POINTCLOUD2))


def _files(path: Path, topic: str | None) -> list[Path]:
    if not path.exists():
        raise InputError(f'{path} does not exist.')
    refuse_topic_of_files(path, topic)
    return scan_files(path)
