"""The timing topics that Autoware's tools read from a perception node."""

import time

from rclpy.node import Node

from point_perception.nodes.messages import is_installed, message_class

_STAMPED = 'autoware_internal_debug_msgs/msg/Float64Stamped'
_TOPICS = ('processing_time_ms', 'pipeline_latency_ms', 'cyclic_time_ms')


class TimingTopics:
    """Publishes nothing where Autoware's messages are not installed: /diagnostics has the times too."""

    def __init__(self, node: Node) -> None:
        topics = _TOPICS if is_installed(_STAMPED) else ()
        self._publishers = [node.create_publisher(message_class(_STAMPED), f'~/debug/{name}', 1) for name in topics]
        self._clock = node.get_clock()
        self._last_at: float | None = None

    def publish(self, processing_s: float, age_s: float) -> None:
        now = time.monotonic()
        values_s = [processing_s, age_s] if self._last_at is None else [processing_s, age_s, now - self._last_at]
        self._last_at = now
        for publisher, value_s in zip(self._publishers, values_s, strict=False):
            if publisher.get_subscription_count():
                publisher.publish(publisher.msg_type(stamp=self._clock.now().to_msg(), data=1000 * value_s))
