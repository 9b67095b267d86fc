"""How messages are built once for both rclpy and rosbags."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol


class MessageFactory(Protocol):
    """Makes a message, such as `new('geometry_msgs/msg/Point', x=1.0)`.

    Fields left out are zero or empty. A `data` field is given as a contiguous NumPy array of uint8.
    """

    def __call__(self, type_name: str, /, **fields: Any) -> Any: ...


@dataclass(frozen=True)
class Header:
    stamp_ns: int
    frame_id: str

    @classmethod
    def of(cls, message: Any) -> 'Header':
        header = message.header
        return cls(header.stamp.sec * 10**9 + header.stamp.nanosec, header.frame_id)

    def message(self, new: MessageFactory) -> Any:
        return new('std_msgs/msg/Header', stamp=time_message(new, self.stamp_ns), frame_id=self.frame_id)


def time_message(new: MessageFactory, time_ns: int) -> Any:
    sec, nanosec = divmod(time_ns, 10**9)
    return new('builtin_interfaces/msg/Time', sec=sec, nanosec=nanosec)


def xyz_message(new: MessageFactory, kind: str, values: Iterable[Any]) -> Any:
    x, y, z = map(float, values)
    return new(f'geometry_msgs/msg/{kind}', x=x, y=y, z=z)


def pose_message(new: MessageFactory, position: Iterable[Any], yaw: float) -> Any:
    orientation = new('geometry_msgs/msg/Quaternion', z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    return new('geometry_msgs/msg/Pose', position=xyz_message(new, 'Point', position), orientation=orientation)
