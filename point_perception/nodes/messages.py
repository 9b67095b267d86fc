"""rclpy's message classes by name."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any


@cache
def message_class(type_name: str) -> Any:
    """The class of, say, 'sensor_msgs/msg/PointCloud2'. Raises ModuleNotFoundError if its package is absent."""
    package, _, name = type_name.split('/')
    return getattr(import_module(f'{package}.msg'), name)


@cache
def is_installed(type_name: str) -> bool:
    return find_spec(type_name.partition('/')[0]) is not None


def install_advice(type_name: str) -> str:
    package = type_name.partition('/')[0]
    return f'{package} (sudo apt install ros-{os.environ.get("ROS_DISTRO", "jazzy")}-{package.replace("_", "-")})'


def new_ros_message(type_name: str, /, **fields: Any) -> Any:
    """The MessageFactory for rclpy."""
    data = fields.pop('data', None)
    message = message_class(type_name)(**fields)
    if data is not None:
        # Filling the message's own array is one copy. Assigning is two, or a check of every byte in Python.
        message.data.frombytes(data)
    return message
