"""Declaring parameters so that a wrong value stops the node with a message that names it."""

from typing import Any, TypeVar

from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor
from rclpy.exceptions import ParameterException
from rclpy.node import Node

from point_perception.errors import InputError

T = TypeVar('T', bool, float, str)
_KINDS = {bool: 'true or false', float: 'a number', str: 'text'}


def declare(
    node: Node,
    name: str,
    default: T,
    description: str,
    *,
    limits: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
) -> T:
    """Declare a parameter that is read once, at start, and return its value."""
    allowed = _KINDS[type(default)]
    # Typing is dynamic only so that `100` is as good as `100.0`. The checks below take over from rclpy's.
    descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=limits is not None)
    if limits:
        allowed = f'a number from {limits[0]:g} to {limits[1]:g}'
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(limits[0]), to_value=float(limits[1]))]
    if choices:
        allowed = descriptor.additional_constraints = f'one of {", ".join(choices)}'
    complaint = f"Parameter '{name}' must be {allowed}"
    try:
        value: Any = node.declare_parameter(name, default, descriptor).value
    except ParameterException as error:
        raise InputError(f'{complaint}. {error}') from error
    in_limits = limits is None or (type(value) in (int, float) and limits[0] <= value <= limits[1])
    if not in_limits or (choices and value not in choices):
        raise InputError(f'{complaint}, not {value!r}.')
    return type(default)(value)
