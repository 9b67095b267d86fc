"""What every node that works on point clouds shares: input, outputs, the newest-frame loop and diagnostics."""

import os
import time
from abc import abstractmethod
from typing import Any

import torch
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.publisher import Publisher
from sensor_msgs.msg import PointCloud2

from point_perception.errors import InputError
from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import POINTCLOUD2, unpack_cloud
from point_perception.nodes.health import Health
from point_perception.nodes.messages import message_class
from point_perception.nodes.newest import Newest
from point_perception.nodes.parameters import declare
from point_perception.nodes.runner import POLL_S, WorkerNode
from point_perception.nodes.subscription import RELIABILITIES, MatchedSubscription

_OUTPUT_DEPTH = 2  # one frame can still be resent while the next goes out, and nobody is fed a backlog
_FIRST_CLOUD_S = 3.0  # discovery alone can take a second or two


class CloudNode(WorkerNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        reliability = declare(
            self,
            'input_reliability',
            'auto',
            "Reliability of the subscription. 'auto' matches the publisher.",
            choices=RELIABILITIES,
        )
        self._timeout_s = declare(
            self, 'input_timeout_s', 1.0, 'A longer gap between clouds is reported as a fault.', limits=(0.05, 3600)
        )
        self._slow_ms = declare(
            self, 'max_processing_ms', 200.0, 'A cloud that takes longer raises a warning.', limits=(1, 60000)
        )
        self.health = Health(self)
        self.input = MatchedSubscription(
            self, POINTCLOUD2, '~/input/pointcloud', reliability, self._on_cloud, self._on_loss
        )
        self._newest: Newest[PointCloud2] = Newest()
        self._ready_at: float | None = None
        self._last_cloud_at: float | None = None
        self.every(POLL_S, self._subscribe_when_ready)
        self.every(1.0, self._report)

    @abstractmethod
    def prepare(self) -> None:
        """Load and warm up. It runs on the worker, because thread pools and CUDA state belong to their thread."""

    @abstractmethod
    def process(self, header: Header, cloud: Cloud) -> None:
        """Publish the results for one cloud, or raise InputError to reject it."""

    def advertise(self, topic: str, type_name: str) -> Publisher | None:
        """A publisher under ~/output/, or None where the message package is not installed."""
        try:
            return self.create_publisher(message_class(type_name), f'~/output/{topic}', _OUTPUT_DEPTH)
        except ModuleNotFoundError:
            package = type_name.partition('/')[0]
            apt_name = f'ros-{os.environ.get("ROS_DISTRO", "jazzy")}-{package.replace("_", "-")}'
            self.get_logger().info(f'~/output/{topic} is off: it needs {package} (sudo apt install {apt_name})')
            return None

    def work(self) -> None:
        self.prepare()
        self._ready_at = time.monotonic()
        while not self.stopping.is_set():
            if (message := self._newest.take(POLL_S)) is not None:
                self._handle(message)

    def _handle(self, message: PointCloud2) -> None:
        start = time.monotonic()
        try:
            self.process(Header.of(message), unpack_cloud(message, self.input.topic))
        except (InputError, MemoryError, torch.cuda.OutOfMemoryError) as error:
            self.health.count('rejected')
            self.health.fail(f'Rejected a cloud: {str(error) or "out of memory"}')
            return
        duration_s = time.monotonic() - start
        self.health.processed(duration_s)
        if 1000 * duration_s > self._slow_ms:
            self.health.warn(f'A cloud took {1000 * duration_s:.0f} ms, over max_processing_ms ({self._slow_ms:g}).')

    def _on_cloud(self, message: Any) -> None:
        self._last_cloud_at = time.monotonic()
        self.health.received()
        if self._newest.put(message):
            self.health.count('skipped')

    def _on_loss(self, frames: int) -> None:
        self.health.count('lost', frames)
        if self.input.reliability == 'best_effort':
            self.health.warn(f'Clouds are lost on {self.input.topic}. {self.input.why_clouds_are_missing()}')

    def _subscribe_when_ready(self) -> None:
        if self._ready_at is not None:
            self.input.follow_publishers()

    def _report(self) -> None:
        self.health.note(input=self.input.topic, input_reliability=self.input.reliability)
        now = time.monotonic()
        if self._ready_at is None:
            self.health.publish((DiagnosticStatus.WARN, 'Warming up'))
        elif self._last_cloud_at is None:
            if now - self._ready_at > max(self._timeout_s, _FIRST_CLOUD_S):
                self.health.warn(f'No cloud yet on {self.input.topic}. {self.input.why_clouds_are_missing()}')
            self.health.publish((DiagnosticStatus.WARN, 'Waiting for the first cloud'))
        else:
            if (silence_s := now - self._last_cloud_at) > self._timeout_s:
                why = self.input.why_clouds_are_missing()
                self.health.fail(f'No cloud on {self.input.topic} for {silence_s:.0f} s. {why}')
            self.health.publish()
