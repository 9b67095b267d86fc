"""A subscription that takes its type and its reliability from its publishers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from rclpy.utilities import get_rmw_implementation_identifier

from point_perception.nodes.dds import lost_cloud_advice
from point_perception.nodes.messages import install_advice, is_installed, message_class

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

RELIABILITIES = ('auto', 'reliable', 'best_effort')


class Input(NamedTuple):
    topic: str
    type_names: tuple[str, ...]  # any one of them will do
    noun: str  # for a message, in the log
    depth: int
    raw: bool = False  # whether messages arrive as bytes


class MatchedSubscription:
    """No fixed choice works: a reliable subscriber hears nothing from a best-effort driver, and a best-effort one
    loses the large clouds of a reliable driver.
    """

    def __init__(
        self,
        node: Node,
        source: Input,
        reliability: str,
        on_message: Callable[[Any], None],
        on_loss: Callable[[int], None],
    ) -> None:
        self.topic = node.resolve_topic_name(source.topic)
        self.type_name = self.reliability = 'none'  # those in use
        self._node = node
        self._source = source
        self._wanted = reliability
        self._on_message = on_message
        self._on_loss = on_loss
        self._subscription: Subscription | None = None

    def follow_publishers(self) -> None:
        """Subscribe, or subscribe anew if the publishers have changed. Call it from a timer."""
        reliability, published = self._wanted, self._published_types()
        if reliability == 'auto':
            reliability = 'best_effort' if self._has_best_effort_publisher() else 'reliable'
        usable = filter(is_installed, self._source.type_names)
        type_name = max(usable, key=lambda name: (name in published, name == self.type_name), default=None)
        if type_name is None or (type_name, reliability) == (self.type_name, self.reliability):
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        events = SubscriptionEventCallbacks(
            message_lost=lambda status: self._on_loss(status.total_count_change),
            use_default_callbacks=False,  # which would warn of a mismatch that the next call mends
        )
        source = self._source
        qos = QoSProfile(depth=source.depth, reliability=ReliabilityPolicy[reliability.upper()])
        self._subscription = self._node.create_subscription(
            message_class(type_name), source.topic, self._on_message, qos, event_callbacks=events, raw=source.raw
        )
        self.type_name, self.reliability = type_name, reliability
        self._node.get_logger().info(f'Listening to {self.topic} ({reliability}, {type_name})')

    def why_messages_are_missing(self) -> str:
        types, wanted = self._published_types(), self._source.type_names
        if not types:
            others = [
                name
                for name, kinds in self._node.get_topic_names_and_types()
                if set(wanted) & set(kinds) and '/output/' not in name and self._node.count_publishers(name)
            ]
            hint = f' There are {self._source.noun}s on {", ".join(others)}.' if others else ''
            return f'Nothing publishes it.{hint}'
        if not types & set(wanted):
            return f'It carries {", ".join(sorted(types))}, not {wanted[0]}. Change the output of the driver.'
        if self.type_name not in types:
            return f'Reading it needs {install_advice(min(types & set(wanted)))}, or the workspace that built it.'
        if self.reliability == 'best_effort':
            return f'It is read best effort. {lost_cloud_advice(get_rmw_implementation_identifier())}'
        if self._has_best_effort_publisher():
            return "Its publisher is best effort, which input_reliability 'reliable' cannot hear. Use 'auto'."
        return 'Its publisher is connected but silent.'

    def _published_types(self) -> set[str]:
        return {info.topic_type for info in self._node.get_publishers_info_by_topic(self.topic)}

    def _has_best_effort_publisher(self) -> bool:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        return any(info.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for info in publishers)
