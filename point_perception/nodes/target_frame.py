"""Brings clouds into one frame through TF. The executor only stores transforms, and the worker waits for them."""

import threading
import time
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.subscription import Subscription

from point_perception.errors import InputError
from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header
from point_perception.formats.transforms import TF_MESSAGE, TransformTree, transformed
from point_perception.nodes.messages import install_advice, is_installed, message_class
from point_perception.nodes.runner import POLL_S, WorkerNode

_WAIT_S = 0.2  # a cloud may overtake the transform of its own moment
_DEPTH = 100  # as in tf2's listener


class TargetFrame:
    def __init__(self, node: WorkerNode, frame: str) -> None:
        if not is_installed(TF_MESSAGE):
            raise InputError(f"Parameter 'target_frame' needs {install_advice(TF_MESSAGE)}.")
        self._node, self._frame = node, frame.lstrip('/')
        self._tree, self._changed = TransformTree(), threading.Condition()
        self._source: str | None = None  # the frame of the last cloud
        self._moving: Subscription | None = None
        self._subscribe('/tf_static', DurabilityPolicy.TRANSIENT_LOCAL, is_static=True)
        node.every(POLL_S, self._listen_if_needed)

    def __call__(self, header: Header, cloud: Cloud) -> tuple[Header, Cloud]:
        """Raises InputError if the transform does not come in time."""
        deadline = time.monotonic() + _WAIT_S
        with self._changed:
            self._source = header.frame_id
            while True:
                try:
                    matrix = self._tree.matrix(self._frame, header)
                    break
                except InputError:
                    if time.monotonic() > deadline:
                        raise
                    self._changed.wait(deadline - time.monotonic())
        return Header(header.stamp_ns, self._frame), transformed(cloud, matrix)

    def _listen_if_needed(self) -> None:
        """Reading a vehicle's whole /tf costs Python much time, and a fixed mount has no need of it."""
        is_needed = self._source is not None and not self._tree.is_fixed(self._frame, self._source)
        if is_needed and self._moving is None:
            self._moving = self._subscribe('/tf', DurabilityPolicy.VOLATILE, is_static=False)
        elif not is_needed and self._moving is not None:
            self._node.destroy_subscription(self._moving)
            self._moving = None

    def _subscribe(self, topic: str, durability: DurabilityPolicy, is_static: bool) -> Subscription:
        qos = QoSProfile(depth=_DEPTH, durability=durability)
        return self._node.create_subscription(message_class(TF_MESSAGE), topic, partial(self._add, is_static), qos)

    def _add(self, is_static: bool, message: Any) -> None:
        with self._changed:
            self._tree.add(message, is_static=is_static)
            self._changed.notify()
