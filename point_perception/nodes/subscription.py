"""A subscription that takes its reliability from its publishers."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from rclpy.utilities import get_rmw_implementation_identifier

from point_perception.nodes.dds import lost_cloud_advice
from point_perception.nodes.messages import message_class

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

RELIABILITIES = ('auto', 'reliable', 'best_effort')
# With a depth of 1, a large cloud that is still being resent is dropped for the next, and so is that one in turn.
# No backlog builds up here, because the executor empties the queue while the worker is busy.
_DEPTH = 5


class MatchedSubscription:
    """No fixed choice works: a reliable subscriber hears nothing from a best-effort driver, and a best-effort one
    loses the large clouds of a reliable driver.
    """

    def __init__(
        self,
        node: Node,
        type_name: str,
        topic: str,
        reliability: str,
        on_message: Callable[[Any], None],
        on_loss: Callable[[int], None],
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.reliability = 'none'  # the one in use
        self._node = node
        self._type_name = type_name
        self._unresolved_topic = topic
        self._wanted = reliability
        self._on_message = on_message
        self._on_loss = on_loss
        self._subscription: Subscription | None = None

    def follow_publishers(self) -> None:
        """Subscribe, or subscribe anew if the publishers have changed. Call it from a timer."""
        reliability = self._wanted
        if reliability == 'auto':
            reliability = 'best_effort' if self._has_best_effort_publisher() else 'reliable'
        if reliability == self.reliability:
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        events = SubscriptionEventCallbacks(
            message_lost=lambda status: self._on_loss(status.total_count_change),
            use_default_callbacks=False,  # which would warn of a mismatch that the next call mends
        )
        qos = QoSProfile(depth=_DEPTH, reliability=ReliabilityPolicy[reliability.upper()])
        self._subscription = self._node.create_subscription(
            message_class(self._type_name), self._unresolved_topic, self._on_message, qos, event_callbacks=events
        )
        self.reliability = reliability
        self._node.get_logger().info(f'Listening to {self.topic} ({reliability})')

    def why_clouds_are_missing(self) -> str:
        types = {info.topic_type for info in self._node.get_publishers_info_by_topic(self.topic)}
        if not types:
            others = [
                name
                for name, kinds in self._node.get_topic_names_and_types()
                if self._type_name in kinds and '/output/' not in name and self._node.count_publishers(name)
            ]
            return 'Nothing publishes it.' + (f' There are clouds on {", ".join(others)}.' if others else '')
        if self._type_name not in types:
            return f'It carries {", ".join(sorted(types))}, not {self._type_name}. Change the output of the driver.'
        if self.reliability == 'best_effort':
            return f'It is read best effort. {lost_cloud_advice(get_rmw_implementation_identifier())}'
        if self._has_best_effort_publisher():
            return "Its publisher is best effort, which input_reliability 'reliable' cannot hear. Use 'auto'."
        return 'Its publisher is connected but silent.'

    def _has_best_effort_publisher(self) -> bool:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        return any(info.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for info in publishers)
