"""Listens to a topic for a while, as one of the nodes would."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import LoggingSeverity
from rclpy.utilities import get_rmw_implementation_identifier as middleware

from point_perception.nodes.runner import POLL_S
from point_perception.nodes.subscription import Input, MatchedSubscription

__all__ = ['Hearing', 'listen', 'middleware']

_DISCOVERY_S = 3.0


class Hearing(NamedTuple):
    publishers: list[str]  # each with its QoS
    is_best_effort: bool
    lost: int  # messages that DDS knows were sent, and did not deliver
    why_missing: str


def listen(source: Input, seconds: float, on_message: Callable[[str, bytes], None]) -> Hearing:
    """Pass on the type and the bytes of each message, for `seconds` from the first."""
    with ExitStack() as stack:
        context = rclpy.Context()
        context.init(args=[])
        stack.callback(context.shutdown)
        node = rclpy.create_node(f'point_perception_doctor_{os.getpid()}', context=context, enable_rosout=False)
        stack.callback(node.destroy_node)
        node.get_logger().set_level(LoggingSeverity.WARN)
        executor = SingleThreadedExecutor(context=context)
        stack.callback(executor.shutdown)
        executor.add_node(node)
        end, is_heard = time.monotonic() + _DISCOVERY_S + seconds, False
        losses: list[int] = []

        def receive(data: bytes) -> None:
            nonlocal end, is_heard
            end, is_heard = end if is_heard else time.monotonic() + seconds, True
            on_message(subscription.type_name, data)

        subscription = MatchedSubscription(node, source._replace(raw=True), 'auto', receive, losses.append)
        while time.monotonic() < end:
            subscription.follow_publishers()
            executor.spin_once(POLL_S)
        publishers = [
            f'{info.node_namespace.rstrip("/")}/{info.node_name} publishes {info.topic_type}: '
            + f'{info.qos_profile.reliability.name}, {info.qos_profile.durability.name}'.lower()
            for info in node.get_publishers_info_by_topic(subscription.topic)
        ]
        is_best_effort = subscription.reliability == 'best_effort'
        return Hearing(publishers, is_best_effort, sum(losses), subscription.why_messages_are_missing())
