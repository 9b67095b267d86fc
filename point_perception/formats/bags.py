"""ROS 1 and ROS 2 bags through rosbags, which needs no ROS."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from point_perception.errors import InputError
from point_perception.formats.pointcloud2 import POINTCLOUD2


@cache
def typestore() -> Typestore:
    return get_typestore(Stores.ROS2_JAZZY)


def new_bag_message(type_name: str, /, **fields: Any) -> Any:
    """The MessageFactory for rosbags, whose classes have no defaults of their own."""
    _, definitions = typestore().fielddefs[type_name]
    zeros = {name: _zero(*definition) for name, definition in definitions if name not in fields}
    return typestore().types[type_name](**fields, **zeros)


def _zero(kind: Nodetype, detail: Any) -> Any:
    if kind == Nodetype.NAME:
        return new_bag_message(detail)
    if kind == Nodetype.BASE:
        return '' if detail[0] == 'string' else np.dtype(detail[0]).type().item()
    element, length = detail
    items = [_zero(*element) for _ in range(length if kind == Nodetype.ARRAY else 0)]
    is_numeric = element[0] == Nodetype.BASE and element[1][0] != 'string'
    return np.array(items, element[1][0]) if is_numeric else items


def serialize(message: Any, type_name: str) -> bytes:
    """A rosbags message, from ROS 1 or ROS 2, as the bytes that ROS 2 sends and stores."""
    return bytes(typestore().serialize_cdr(message, type_name))


def is_bag(path: Path) -> bool:
    return path.suffix in ('.bag', '.mcap', '.db3') or (path / 'metadata.yaml').is_file()


def read_bag_clouds(path: Path, topic: str | None) -> Iterator[tuple[int, Any]]:
    """The time of recording and the PointCloud2 of each message on `topic`, or on the bag's only cloud topic."""
    try:
        with AnyReader([path], default_typestore=typestore()) as reader:
            chosen = _choose_topic(path, {name: info.msgtype for name, info in reader.topics.items()}, topic)
            for _, time_ns, data in reader.messages(reader.topics[chosen].connections):
                yield time_ns, reader.deserialize(data, POINTCLOUD2)
    except InputError:
        raise
    except Exception as error:  # rosbags passes on the errors of its storage and compression libraries
        raise InputError(f'{path} cannot be read as a bag: {error}') from error


def _choose_topic(path: Path, types: dict[str, str | None], wanted: str | None) -> str:
    topics = [name for name, type_name in types.items() if type_name == POINTCLOUD2]
    if not topics:
        listing = ', '.join(f'{name} ({type_name})' for name, type_name in types.items()) or 'nothing'
        raise InputError(
            f"{path} has no PointCloud2 topic. It holds {listing}. Raw packets need the lidar's driver to decode them."
        )
    if len(topics) == 1:
        return topics[0]
    for name in topics:
        if wanted and name.lstrip('/') == wanted.lstrip('/'):
            return name
    raise InputError(f'{path} has several cloud topics. Choose one of {", ".join(topics)}.')


@contextmanager
def write_bag(path: Path, types: dict[str, str]) -> Iterator[Callable[[str, int, bytes], None]]:
    """A new MCAP bag with these topics and types. Yields `write(topic, time_ns, serialized_message)`."""
    # Version 9 changed how QoS is written, which Humble cannot parse.
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {name: writer.add_connection(name, kind, typestore=typestore()) for name, kind in types.items()}
        yield lambda topic, time_ns, data: writer.write(connections[topic], time_ns, data)
