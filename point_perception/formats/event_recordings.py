"""A bag, a Prophesee .raw file or an .npz file as one sequence of event messages."""

import logging
import re
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path

import numpy as np

from point_perception.errors import InputError
from point_perception.formats.bags import choose_topic, find_topic, read_bag, refuse_topic_of_files, topic_types
from point_perception.formats.calibration import CAMERA_INFO, lens_of
from point_perception.formats.event_codecs import new_decoder
from point_perception.formats.event_messages import (
    EVENT_TYPES,
    EventMessage,
    MessageDecoder,
    packet_of,
    parse_event_message,
    serialize_packet,
)
from point_perception.formats.layouts import is_bag
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import POINTCLOUD2
from point_perception.formats.recordings import Frame
from point_perception.geometry.event_layout import Sensor
from point_perception.pipelines.events import Events, checked_sensor
from point_perception.pipelines.lens import Lens

_PACKET_US = 4000  # as Prophesee's driver cuts them
_CHUNK_BYTES = 2**20
# Older .raw headers name only the camera's generation.
_GENERATIONS = {'genx320': (320, 320), 'gen4': (1280, 720), 'imx636': (1280, 720), 'gen3': (640, 480)}
_LOG = logging.getLogger(__name__)


def read_event_messages(
    path: Path, topic: str | None = None, size: tuple[int, int] | None = None
) -> Iterator[tuple[int, EventMessage]]:
    """The time of recording and each message. `size` is the width and height of a file that does not give them."""
    if not path.exists():
        raise InputError(f'{path} does not exist.')
    if is_bag(path):
        return _read_bag_events(path, event_topic(path, topic_types(path), topic))
    refuse_topic_of_files(path, topic)
    if path.suffix.lower() not in EVENT_READERS:
        raise InputError(f'{path} is not a bag, a Prophesee .raw file or an .npz file.')
    return EVENT_READERS[path.suffix.lower()](path, size)


def holds_events(path: Path, topic: str | None) -> bool:
    """Whether events are what is asked for. In a bag that also has clouds, they have to be named."""
    if not is_bag(path):
        return path.suffix.lower() in EVENT_READERS
    types = topic_types(path)
    kinds = {types[name]} if (name := find_topic(types, topic)) else set(types.values())
    return POINTCLOUD2 not in kinds and not kinds.isdisjoint(EVENT_TYPES)


def read_event_frames(path: Path, topic: str | None = None) -> Iterator[Frame]:
    """Serialized EventPackets for playing, whatever type was recorded."""
    for seq, (time_ns, message) in enumerate(read_event_messages(path, topic)):
        if message.seq is None:
            batch = MessageDecoder()(message)
            if not batch.events.size:
                continue
            stamp_ns = batch.header.stamp_ns + 1000 * (int(batch.events.t_us[0]) - batch.stamp_us)
            message = packet_of(Header(stamp_ns, batch.header.frame_id), batch.sensor, batch.events, seq)
        yield Frame(time_ns, message.header, serialize_packet(message))


def read_bag_lens(path: Path, topic: str | None) -> Lens | None:
    """From the camera_info that lies beside the events' topic, if this is a bag and has one."""
    if not is_bag(path):
        return None
    types = topic_types(path)
    beside = re.sub(r'[^/]+$', 'camera_info', event_topic(path, types, topic))
    infos = read_bag(path, beside) if types.get(beside) == CAMERA_INFO else ()
    try:
        return next((lens_of(info.deserialized()) for info in infos), None)
    except InputError as error:  # the flow needs none
        _LOG.warning(f'{beside} is not used: {error}')
        return None


def packets_of(chunks: Iterable[Events], sensor: Sensor) -> Iterator[tuple[int, EventMessage]]:
    """Events as a driver would send them, stamped with their own time."""
    seq = 0
    for events in filter(lambda chunk: chunk.size, chunks):
        cuts = [0, *(np.flatnonzero(np.diff(events.t_us // _PACKET_US)) + 1), events.size]
        for part in map(events.take, map(slice, cuts, cuts[1:])):
            if not 0 <= (stamp_ns := 1000 * int(part.t_us[0])) < 2**31 * 10**9:
                raise InputError(f'An event at {part.t_us[0]} us has no ROS time. Are the times in microseconds?')
            yield stamp_ns, packet_of(Header(stamp_ns, ''), sensor, part, seq := seq + 1)


def event_topic(path: Path, types: dict[str, str], wanted: str | None) -> str:
    return choose_topic(path, types, wanted, EVENT_TYPES, 'event', 'Nor does it have an EventArray topic.')


def _read_bag_events(path: Path, topic: str) -> Iterator[tuple[int, EventMessage]]:
    """As in the node, a malformed message costs only itself."""
    good, bad, cause = 0, 0, ''
    for message in read_bag(path, topic):
        try:
            parsed = parse_event_message(message.data, message.type_name, message.is_ros1)
        except InputError as error:
            bad, cause = bad + 1, cause or str(error)
            continue
        good += 1
        yield message.time_ns, parsed
    if bad and not good:
        raise InputError(f'No message on {topic} can be read. {cause}')
    if bad:
        _LOG.warning(f'{bad:,} of {good + bad:,} messages on {topic} were left out. {cause}')


def _read_raw(path: Path, size: tuple[int, int] | None) -> Iterator[tuple[int, EventMessage]]:
    with path.open('rb') as file:
        header = _raw_header(file).lower()
        version = re.search(r'^% (?:format evt|evt )([\d.]+)', header, re.M)
        if version is None:
            raise InputError(f"{path} is no Prophesee recording: its header has no '% evt' or '% format' line.")
        decoder = new_decoder('evt' + version[1].removesuffix('.0'))
        chunks = (decoder.decode(memoryview(chunk)) for chunk in iter(lambda: file.read(_CHUNK_BYTES), b''))
        yield from packets_of(chunks, _sensor(path, size or _raw_size(header)))


def _raw_header(file: BufferedReader) -> str:
    header = ''
    while not header.rstrip().endswith('% end'):
        start, line = file.tell(), file.readline(4096)
        if not re.fullmatch(rb'% [^\x00-\x08]*\n', line):  # older files have no end line
            file.seek(start)
            break
        header += line.decode(errors='replace')
    return header


def _raw_size(header: str) -> tuple[int, int] | None:
    width, height = (re.search(rf';{side}=(\d+)', header) for side in ('width', 'height'))
    if width and height:
        return int(width[1]), int(height[1])
    if geometry := re.search(r'^% geometry (\d+)x(\d+)', header, re.M):
        return int(geometry[1]), int(geometry[2])
    return next((size for name, size in _GENERATIONS.items() if re.search(f'plugin_name.*{name}', header)), None)


def _read_npz(path: Path, size: tuple[int, int] | None) -> Iterator[tuple[int, EventMessage]]:
    try:
        with np.load(path) as file:
            events = Events.of_clip(*(file[name] for name in 'txyp'))
            size = size or ((int(file['width']), int(file['height'])) if 'width' in file else None)
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        raise InputError(f'{path} must hold the arrays t (in microseconds), x, y and p: {error}') from error
    return packets_of([events], _sensor(path, size))


def _sensor(path: Path, size: tuple[int, int] | None) -> Sensor:
    if size is None:
        raise InputError(f"{path} does not give the sensor's size. Pass --size WIDTH HEIGHT.")
    return checked_sensor(*size)


EVENT_READERS = {'.raw': _read_raw, '.npz': _read_npz}
