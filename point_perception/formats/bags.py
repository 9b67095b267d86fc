"""ROS 1 and ROS 2 bags through rosbags, which needs no ROS."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from rosbags import rosbag1
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from point_perception.errors import InputError
from point_perception.formats.pointcloud2 import POINTCLOUD2


@cache
def typestore(release: Stores = Stores.ROS2_JAZZY) -> Typestore:
    return get_typestore(release)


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


class BagMessage(NamedTuple):
    type_name: str
    time_ns: int  # of recording
    data: bytes
    is_ros1: bool

    def deserialized(self) -> Any:
        if self.is_ros1:
            return typestore(Stores.ROS1_NOETIC).deserialize_ros1(self.data, self.type_name)
        return typestore().deserialize_cdr(self.data, self.type_name)


def topic_types(path: Path) -> dict[str, str]:
    with _errors_of(path):
        return {c.topic: c.msgtype for reader in _readers(path) for c in reader.connections}


def read_bag(path: Path, topic: str) -> Iterator[BagMessage]:
    """The messages of one topic, as bytes, so that the bag need not define their type."""
    with _errors_of(path):
        for reader in _readers(path):
            if connections := [connection for connection in reader.connections if connection.topic == topic]:
                for connection, time_ns, data in reader.messages(connections):
                    yield BagMessage(connection.msgtype, time_ns, data, isinstance(reader, rosbag1.Reader))


def read_bag_clouds(path: Path, topic: str | None) -> Iterator[tuple[int, Any]]:
    """The time of recording and the PointCloud2 of each message on `topic`, or on the bag's only cloud topic."""
    cure = "Raw packets need the lidar's driver to decode them."
    with _errors_of(path):
        for message in read_bag(path, choose_topic(path, topic_types(path), topic, [POINTCLOUD2], 'cloud', cure)):
            yield message.time_ns, message.deserialized()


def choose_topic(
    path: Path, types: dict[str, str], wanted: str | None, kinds: Sequence[str], noun: str, cure: str
) -> str:
    """The only topic of these kinds or, among several, the wanted one."""
    topics = [name for name, type_name in types.items() if type_name in kinds]
    if not topics:
        listing = ', '.join(f'{name} ({type_name})' for name, type_name in types.items()) or 'nothing'
        raise InputError(f'{path} has no {kinds[0].rpartition("/")[2]} topic. It holds {listing}. {cure}')
    if len(topics) == 1:
        return topics[0]
    for name in topics:
        if wanted and name.lstrip('/') == wanted.lstrip('/'):
            return name
    raise InputError(f'{path} has several {noun} topics. Choose one of {", ".join(topics)}.')


def _readers(path: Path) -> Iterator[Any]:
    """Each is open until the next is asked for."""
    parts = [path]
    if path.is_dir():
        metadata = yaml.safe_load((path / 'metadata.yaml').read_bytes())['rosbag2_bagfile_information']
        # Some recorders leave the storage's name empty, which rosbags refuses. The files say what they are.
        if not metadata.get('storage_identifier'):
            parts = [path / Path(name).name for name in metadata['relative_file_paths']]
    for part in parts:
        with (rosbag1.Reader if part.suffix == '.bag' else Reader)(part) as reader:
            yield reader


@contextmanager
def _errors_of(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # rosbags passes on the errors of its storage and compression libraries
        raise InputError(f'{path} cannot be read as a bag: {error}') from error


@contextmanager
def write_bag(path: Path, types: dict[str, str]) -> Iterator[Callable[[str, int, bytes], None]]:
    """A new MCAP bag with these topics and types. Yields `write(topic, time_ns, serialized_message)`."""
    # Version 9 changed how QoS is written, which Humble cannot parse.
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {name: writer.add_connection(name, kind, typestore=typestore()) for name, kind in types.items()}
        yield lambda topic, time_ns, data: writer.write(connections[topic], time_ns, data)
