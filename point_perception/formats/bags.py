"""ROS 1 and ROS 2 bags, with no need for ROS."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
import zstandard
from rosbags.interfaces import Nodetype, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from point_perception.errors import InputError
from point_perception.formats.bag_storage import Counts, Stored, count_messages, read_messages
from point_perception.formats.definitions import EXTRA_DEFINITIONS
from point_perception.formats.layouts import bag_files, is_bag
from point_perception.formats.pointcloud2 import POINTCLOUD2
from point_perception.formats.transforms import TF_MESSAGE

_RENAMED = {'tf/msg/tfMessage': TF_MESSAGE}
_ROS1_DEFINITIONS = {TF_MESSAGE: 'geometry_msgs/TransformStamped[] transforms'}
_NEVER = QosTime(0, 0)
# Without it, `ros2 bag play` sends static transforms only to those who are already listening.
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=100,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_NEVER,
    lifespan=_NEVER,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_NEVER,
    avoid_ros_namespace_conventions=False,
)
_LOG = logging.getLogger(__name__)


@cache
def typestore(release: Stores = Stores.ROS2_JAZZY) -> Typestore:
    store = get_typestore(release)
    texts = _ROS1_DEFINITIONS if release == Stores.ROS1_NOETIC else EXTRA_DEFINITIONS
    store.register({name: get_types_from_msg(text, name)[name] for name, text in texts.items()})
    return store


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


class BagMessage(Stored):
    def deserialized(self) -> Any:
        try:
            if self.is_ros1:
                return typestore(Stores.ROS1_NOETIC).deserialize_ros1(self.data, self.type_name)
            return typestore().deserialize_cdr(self.data, self.type_name)
        except Exception as error:  # rosbags passes on those of struct and NumPy
            raise InputError(f'A message on {self.topic} is not a whole {self.type_name}: {error}') from error

    def for_ros2(self) -> bytes:
        return serialize(self.deserialized(), self.type_name) if self.is_ros1 else self.data


def topic_types(path: Path) -> dict[str, str]:
    return {topic: _RENAMED.get(kind, kind) for topic, kind in _counts(path)}


def message_count(path: Path, topic: str) -> int:
    return sum(count for (name, _), count in _counts(path).items() if name == topic)


def _counts(path: Path) -> Counts:
    counts, causes = Counts(), []
    if not path.exists():
        raise InputError(f'{path} does not exist.')
    if topics := _metadata(path).get('topics_with_message_count'):
        for topic in topics:
            counts[topic['topic_metadata']['name'], topic['topic_metadata']['type']] += topic['message_count']
        return counts
    for file in bag_files(path):
        try:
            counts.update(_file_counts(file, (status := file.stat()).st_size, status.st_mtime_ns))
        except Exception as error:  # each storage and compression library has its own
            causes.append(str(error))
    if causes and not counts:
        raise InputError(f'{path} cannot be read as a bag: {causes[0]}.')
    return counts


@lru_cache(maxsize=256)
def _file_counts(file: Path, *version: int) -> Counts:
    """Remembered, because without an index it takes a pass over the file."""
    return count_messages(file)


def _metadata(path: Path) -> dict[str, Any]:
    """Empty where it is missing or damaged: the files say all that is needed."""
    try:
        return dict(yaml.safe_load((path / 'metadata.yaml').read_bytes())['rosbag2_bagfile_information'])
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return {}


def read_bag(path: Path, *topics: str) -> Iterator[BagMessage]:
    """The messages of these topics, as bytes, so that the bag need not define their type.

    A damaged bag gives what is readable and logs a warning. If that is nothing, it raises InputError.
    """
    listed = [path / Path(name).name for name in _metadata(path).get('relative_file_paths', ())]
    faults, total = [], 0
    for file in listed or bag_files(path):
        before = total
        try:
            for topic, kind, is_ros1, time_ns, data in read_messages(file, topics):
                if not is_ros1 and data.startswith(zstandard.FRAME_HEADER):  # CDR begins with a zero
                    data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                total += 1
                yield BagMessage(topic, _RENAMED.get(kind, kind), is_ros1, time_ns, data)
        except Exception as error:
            faults.append(f'{file} is truncated or damaged after {total - before:,} messages ({error}).')
    if faults and not total:
        raise InputError(' '.join(faults))
    for fault in faults:
        _LOG.warning(f'{fault} What was readable is used.')


def cloud_topic(path: Path, wanted: str | None) -> str:
    cure = "Raw packets need the lidar's driver to decode them, and events are for `flow`."
    return choose_topic(path, topic_types(path), wanted, [POINTCLOUD2], 'cloud', cure)


def choose_topic(
    path: Path, types: dict[str, str], wanted: str | None, kinds: Sequence[str], noun: str, cure: str
) -> str:
    """The wanted topic or, if none is named, the only one of these kinds."""
    topics = [name for name, type_name in types.items() if type_name in kinds]
    if not topics:
        listing = ', '.join(f'{name} ({type_name})' for name, type_name in types.items()) or 'nothing'
        raise InputError(f'{path} has no {kinds[0].rpartition("/")[2]} topic. It holds {listing}. {cure}')
    if name := find_topic(topics, wanted):
        return name
    if wanted:
        raise InputError(f'{path} has no {noun} topic {wanted}. It has {", ".join(topics)}.')
    if len(topics) > 1:
        raise InputError(f'{path} has several {noun} topics. Choose one of {", ".join(topics)}.')
    return topics[0]


def find_topic(topics: Iterable[str], wanted: str | None) -> str | None:
    """The bag's own spelling of it, with or without the first slash."""
    return next((name for name in topics if wanted and name.lstrip('/') == wanted.lstrip('/')), None)


def refuse_topic_of_files(path: Path, topic: str | None) -> None:
    if topic and not is_bag(path):
        raise InputError(f'{path} is not a bag, so it has no topic {topic}.')


def transform_topics(path: Path) -> dict[str, str]:
    """/tf and /tf_static in any namespace, with their type. Anything but a bag has none."""
    return {topic: kind for topic, kind in topic_types(path).items() if kind == TF_MESSAGE} if is_bag(path) else {}


def read_transforms(path: Path) -> Iterator[BagMessage]:
    with suppress(InputError):  # damage before the first is for the reader of the sensor's topic to report
        if topics := transform_topics(path):
            yield from read_bag(path, *topics)


def is_static(topic: str) -> bool:
    return topic.endswith('tf_static')


@contextmanager
def write_bag(path: Path, types: dict[str, str]) -> Iterator[Callable[[str, int, bytes], None]]:
    """A new MCAP bag with these topics and types. Yields `write(topic, time_ns, serialized_message)`.

    It is a folder or, if the name ends in .mcap, a bare file.
    """
    is_bare = path.suffix.lower() == '.mcap'
    folder = path.with_suffix('') if is_bare else path
    # Version 9 changed how QoS is written, which Humble cannot parse.
    with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {
            name: writer.add_connection(
                name, kind, typestore=typestore(), offered_qos_profiles=[_LATCHED] if is_static(name) else []
            )
            for name, kind in types.items()
        }
        yield lambda topic, time_ns, data: writer.write(connections[topic], time_ns, data)
    if is_bare:
        (folder / f'{folder.name}.mcap').rename(path)
        shutil.rmtree(folder)
