"""A bag, a scan or a folder of scans as one sequence of serialized PointCloud2 messages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError
from point_perception.formats.bags import is_bag, new_bag_message, read_bag_clouds, serialize
from point_perception.formats.cloud_files import READERS, read_cloud
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import POINTCLOUD2, pack_points

SCAN_FRAME = 'lidar'
SCAN_PERIOD_NS = 100_000_000  # files carry no time, and most lidars turn at 10 Hz


@dataclass(frozen=True)
class Frame:
    time_ns: int  # when it was recorded, which paces playback; the stamp may count from a sensor's boot
    header: Header
    data: bytes


def read_frames(path: Path, topic: str | None = None) -> Iterator[Frame]:
    """Reads one frame at a time. `topic` chooses among the clouds of a bag that has several."""
    if not path.exists():
        raise InputError(f'{path} does not exist.')
    if is_bag(path):
        return (_frame(time_ns, message) for time_ns, message in read_bag_clouds(path, topic))
    return frames_of(read_cloud(file).points for file in (_scan_files(path) if path.is_dir() else [path]))


def frames_of(scans: Iterable[NDArray[np.floating[Any]]]) -> Iterator[Frame]:
    for number, points in enumerate(scans, 1):  # from 1: to ROS, a zero time means "unset"
        header = Header(number * SCAN_PERIOD_NS, SCAN_FRAME)
        yield _frame(header.stamp_ns, pack_points(new_bag_message, header, points))


def _frame(time_ns: int, message: Any) -> Frame:
    return Frame(time_ns, Header.of(message), serialize(message, POINTCLOUD2))


def _scan_files(folder: Path) -> list[Path]:
    if (folder / 'velodyne').is_dir():  # a KITTI sequence
        folder /= 'velodyne'
    files = [file for file in folder.iterdir() if file.suffix.lower() in READERS and not file.name.startswith('.')]
    if not files:
        raise InputError(
            f'{folder} holds neither scans ({", ".join(READERS)}) nor the metadata.yaml of a bag. '
            'For a bag that lacks it, name the .mcap or .db3 file.'
        )
    # Numbers are compared as numbers, so that scan_2 plays before scan_10.
    return sorted(files, key=lambda file: re.sub(r'\d+', lambda digits: digits[0].zfill(24), file.name))
