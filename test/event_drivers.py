"""Events as drivers encode them, written plainly from the formats' descriptions, and serialized by rosbags."""

import numpy as np
from message_packages import DVS_MSGS, EVENT_CAMERA_MSGS
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from point_perception.pipelines.events import Events

WIDTH, HEIGHT, VELOCITY = 96, 64, (400, 300)
STAMP_NS = 1_700_000_000 * 10**9
PACKET, ARRAY = 'event_camera_msgs/msg/EventPacket', 'dvs_msgs/msg/EventArray'


def edge_events(start_us=0):
    """An edge that crosses the sensor at VELOCITY, in about 0.23 s."""
    x, y = np.indices((WIDTH, HEIGHT)).reshape(2, -1)
    t = (x * VELOCITY[0] + y * VELOCITY[1]) * 4
    return Events.of(t + start_us, x, y, y < 40).take(t.argsort(kind='stable'))


def in_packets(events, span_us=4000):
    return [events.take(events.t_us // span_us == number) for number in np.unique(events.t_us // span_us)]


def evt3(events):
    words = []
    for t, x, y, on in zip(*(column.tolist() for column in events), strict=True):
        words += [0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, y, 0x2000 | on << 11 | x]
    return np.array(words, '<u2').tobytes()


def store(is_ros1=False):
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    for package, messages in (('event_camera_msgs', EVENT_CAMERA_MSGS), ('dvs_msgs', DVS_MSGS)):
        for name, fields in messages.items():
            types.register(get_types_from_msg(fields.replace('; ', '\n'), f'{package}/msg/{name}'))
    return types


def serialized(types, kind, events, seq=0, frame_id='camera', **changes):
    """An EVT3 EventPacket or an EventArray, stamped at its first event."""
    new, is_ros1 = types.types, 'seq' in types.types['std_msgs/msg/Header'].__annotations__

    def time(t_us):
        return new['builtin_interfaces/msg/Time'](*divmod(STAMP_NS + 1000 * int(t_us), 10**9))

    header = new['std_msgs/msg/Header'](*[7] * is_ros1, time(events.t_us[0] if events.size else 0), frame_id)
    if kind == ARRAY:
        rows = zip(*(column.tolist() for column in events), strict=True)
        fields = {'events': [new['dvs_msgs/msg/Event'](x, y, time(t), on) for t, x, y, on in rows]}
    else:
        payload = np.frombuffer(changes.pop('payload', None) or evt3(events), np.uint8)
        fields = {'seq': seq, 'time_base': 0, 'encoding': 'evt3', 'is_bigendian': False, 'events': payload}
    message = new[kind](**{'header': header, 'height': HEIGHT, 'width': WIDTH, **fields, **changes})
    return bytes((types.serialize_ros1 if is_ros1 else types.serialize_cdr)(message, kind))
