"""Event messages, read straight from their serialized bytes: rclpy and rosbags would make an object of each event."""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np

from point_perception.errors import InputError
from point_perception.formats.event_codecs import DECODERS, Decoder, new_decoder
from point_perception.formats.messages import Header
from point_perception.geometry.cpu.arrays import Array
from point_perception.geometry.event_layout import Sensor
from point_perception.pipelines.events import Events, checked_sensor

EVENT_PACKET = 'event_camera_msgs/msg/EventPacket'
PACKET_TYPES = (EVENT_PACKET, 'event_array_msgs/msg/EventArray')  # the second is its former name
ARRAY_TYPES = ('dvs_msgs/msg/EventArray', 'prophesee_event_msgs/msg/EventArray', 'dv_ros2_msgs/msg/EventArray')
EVENT_TYPES = PACKET_TYPES + ARRAY_TYPES
_ROS1_EVENT = np.dtype([('x', '<u2'), ('y', '<u2'), ('sec', '<u4'), ('nanosec', '<u4'), ('polarity', 'u1')])
# In CDR, the x of each event but the first fills the padding at the end of the event before.
_CDR_EVENT = np.dtype(
    {
        'names': ['x', 'y', 'sec', 'nanosec', 'polarity'],
        'formats': ['<u2', '<u2', '<i4', '<u4', 'u1'],
        'offsets': [14, 0, 4, 8, 12],
    }
)


@dataclass(frozen=True)
class EventMessage:
    """Its envelope is read; its events are still bytes."""

    header: Header
    sensor: Sensor
    encoding: str  # or 'cdr' or 'ros1' for an array of events
    payload: memoryview
    seq: int | None = None
    time_base_ns: int = 0


class EventBatch(NamedTuple):
    header: Header
    sensor: Sensor
    events: Events  # all inside the sensor
    stamp_us: int  # the header's stamp on the events' clock
    outside: int = 0  # events that were dropped


def parse_event_message(data: bytes, type_name: str, is_ros1: bool = False) -> EventMessage:
    try:
        fields = _Fields(data, is_ros1)
        sec, nanosec = fields.number('I' if is_ros1 else 'i'), fields.number('I')
        header, height, width = Header(sec * 10**9 + nanosec, fields.text()), fields.number('I'), fields.number('I')
        sensor = checked_sensor(width, height)
        if type_name in ARRAY_TYPES:
            count = fields.number('I')
            size = count * _ROS1_EVENT.itemsize if is_ros1 else max(count * _CDR_EVENT.itemsize - 3, 0)
            return EventMessage(header, sensor, 'ros1' if is_ros1 else 'cdr', fields.block(size))
        seq, time_base_ns, encoding = fields.number('Q'), fields.number('Q'), fields.text()
        if fields.number('?') and encoding != 'evt3':  # EVT3 is passed on as the sensor sent it
            raise InputError('Events from a big-endian host cannot be read.')
        return EventMessage(header, sensor, encoding, fields.block(fields.number('I')), seq, time_base_ns)
    except struct.error as error:
        raise InputError(f'These {len(data)} bytes are truncated, or are no {type_name}.') from error


def serialize_packet(message: EventMessage) -> bytes:
    """As an EventPacket in CDR, which needs no message package."""
    data = bytearray(b'\0\1\0\0')

    def add(code: str, *numbers: int) -> None:
        data.extend(bytes(-(len(data) - 4) % struct.calcsize(code[0])) + struct.pack(f'<{code}', *numbers))

    def add_block(block: bytes | memoryview) -> None:
        add('I', len(block))
        data.extend(block)

    add('iI', *divmod(message.header.stamp_ns, 10**9))
    add_block(message.header.frame_id.encode() + b'\0')
    add('II', message.sensor.height, message.sensor.width)
    add('QQ', message.seq or 0, message.time_base_ns)
    add_block(message.encoding.encode() + b'\0')
    add('?', False)
    add_block(message.payload)
    return bytes(data)


def packet_of(header: Header, sensor: Sensor, events: Events, seq: int) -> EventMessage:
    """Events, of which there is at least one, in the libcaer encoding. `header` is stamped at the first."""
    start_us = max(int(events.t_us.min()), 0)
    x, y = (column.clip(max=0x7FFF).astype(np.int64) for column in (events.x, events.y))
    words = (events.t_us - start_us).clip(0, 2**30 - 1) << 32 | x << 17 | y << 2 | events.polarity * 2 | 1
    return EventMessage(header, sensor, 'libcaer', words.astype('<i8').view(np.uint8).data, seq, 1000 * start_us)


def lost_between(earlier: EventMessage | None, later: EventMessage) -> int:
    """How many packets are missing. A count that falls is a restart, and a count that stays is not kept."""
    if earlier is None or earlier.seq is None or later.seq is None:
        return 0
    return max(later.seq - earlier.seq - 1, 0)


class MessageDecoder:
    """Decodes the messages of one topic, in their order."""

    def __init__(self) -> None:
        self._last: EventMessage | None = None
        self._decoder: Decoder

    def __call__(self, message: EventMessage) -> EventBatch:
        is_array = message.seq is None
        events = _array_events(message) if is_array else self._packet_events(message)
        sensor, size = message.sensor, events.size
        if _any_outside(events.x, events.y, sensor.width, sensor.height):
            events = events.take((events.x < sensor.width) & (events.y < sensor.height))
        # A packet is stamped as its first events arrive. Most arrays are stamped on their events' own clock.
        stamp_us = message.header.stamp_ns // 1000
        if events.size and not (is_array and abs(stamp_us - events.t_us[0]) < 1_000_000):
            stamp_us = int(events.t_us[0])
        return EventBatch(message.header, sensor, events, stamp_us, size - events.size)

    def _packet_events(self, message: EventMessage) -> Events:
        last = self._last
        if last is None or last.encoding != message.encoding or (message.seq or 0) < (last.seq or 0):
            self._decoder = new_decoder(message.encoding)
        elif lost_between(last, message):
            self._decoder.lost_data()
        self._last = message
        return self._decoder.decode(message.payload, message.time_base_ns)


def warm_up_decoders() -> None:
    """Compile or load their loops, so that the first packet is not late."""
    for encoding in DECODERS:
        MessageDecoder()(EventMessage(Header(0, ''), Sensor(1, 1), encoding, memoryview(b''), seq=0))


@numba.njit(cache=True, nogil=True)
def _any_outside(x: Array, y: Array, width: int, height: int) -> bool:
    found = False
    for i in range(len(x)):
        found |= (x[i] >= width) | (y[i] >= height)
    return found


def _array_events(message: EventMessage) -> Events:
    if message.encoding == 'ros1' or not message.payload:
        records = np.frombuffer(message.payload, _ROS1_EVENT)
        x, y = records['x'], records['y']
    else:
        records = np.frombuffer(b''.join([message.payload, bytes(3)]), _CDR_EVENT)
        x, y = np.roll(records['x'], 1), records['y'].copy()
        x[0], y[0] = struct.unpack_from('<HH', message.payload)
    t_us = records['sec'].astype(np.int64) * 1_000_000 + records['nanosec'] // 1000
    return Events.of(t_us, x, y, records['polarity'])


class _Fields:
    """A serialized message, field by field. Both forms begin with four bytes that are of no use here."""

    def __init__(self, data: bytes, is_ros1: bool) -> None:
        if not is_ros1 and data[:2] != b'\0\1':
            raise InputError('The message is not in little-endian CDR.')
        self._data, self._is_aligned, self._at = memoryview(data)[4:], not is_ros1, 0

    def number(self, code: str) -> Any:
        size = struct.calcsize(code)
        self._at += -self._at % size * self._is_aligned
        return struct.unpack(f'<{code}', self.block(size))[0]

    def text(self) -> str:
        return bytes(self.block(self.number('I'))).partition(b'\0')[0].decode(errors='replace')

    def block(self, size: int) -> memoryview:
        self._at += size
        if self._at > len(self._data):
            raise struct.error
        return self._data[self._at - size : self._at]
