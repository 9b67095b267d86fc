"""What every node that works on point clouds shares: the newest-frame loop."""

import time
from abc import abstractmethod

from sensor_msgs.msg import PointCloud2

from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import POINTCLOUD2, unpack_cloud
from point_perception.nodes.newest import Newest
from point_perception.nodes.parameters import declare
from point_perception.nodes.runner import POLL_S
from point_perception.nodes.sensor_node import SensorNode
from point_perception.nodes.subscription import Input
from point_perception.nodes.timing import TimingTopics

# With a depth of 1, a large cloud that is still being resent is dropped for the next, and so is that one in turn.
# No backlog builds up here, because the executor empties the queue while the worker is busy.
_CLOUDS = Input('~/input/pointcloud', (POINTCLOUD2,), 'cloud', depth=5)


class CloudNode(SensorNode):
    def __init__(self, name: str) -> None:
        super().__init__(name, _CLOUDS)
        self._slow_ms = declare(
            self, 'max_processing_ms', 200.0, 'A cloud that takes longer raises a warning.', limits=(1, 60000)
        )
        stall = 'A cloud that is still being worked on after this long is reported as a fault.'
        self._stall_s = declare(self, 'max_stall_s', 10.0, stall, limits=(0.05, 3600))
        age = "Results this long after their cloud's stamp raise a warning. 0 turns that off."
        self._max_age_s = declare(self, 'max_age_s', 0.0, age, limits=(0, 3600))
        self._newest: Newest[PointCloud2] = Newest()
        self._timing = TimingTopics(self)
        self._started_at: float | None = None  # of the cloud in work
        self.every(0.5, self._watch_worker)

    @abstractmethod
    def process(self, header: Header, cloud: Cloud) -> None:
        """Publish the results for one cloud, or raise InputError to reject it."""

    def hand_over(self, message: PointCloud2) -> None:
        if self._newest.put(message):
            self.health.count('skipped')

    def take_next(self) -> None:
        if (message := self._newest.take(POLL_S)) is not None:
            self.attempt(self._handle, message)
            self._started_at = None

    def _handle(self, message: PointCloud2) -> None:
        self._started_at = start = time.monotonic()
        header = Header.of(message)
        self.process(header, unpack_cloud(message, self.input.topic))
        duration_s = time.monotonic() - start
        age_s = (self.get_clock().now().nanoseconds - header.stamp_ns) / 1e9
        self.health.processed(duration_s)
        self._timing.publish(duration_s, age_s)
        if 1000 * duration_s > self._slow_ms:
            self.health.warn(f'A cloud took {1000 * duration_s:.0f} ms, over max_processing_ms ({self._slow_ms:g}).')
        if 0 < self._max_age_s < abs(age_s):
            self.health.warn(
                f'Results are {age_s:.2f} s old, beyond max_age_s ({self._max_age_s:g}). Clouds are stale, or their '
                "stamps are not from this node's clock. For a bag, set use_sim_time."
            )

    def _watch_worker(self) -> None:
        """Clouds keep arriving while a GPU hangs, so nothing else would notice."""
        if (start := self._started_at) is not None and (busy_s := time.monotonic() - start) > self._stall_s:
            self.health.fail(f'One cloud has been in work for {busy_s:.1f} s, over max_stall_s ({self._stall_s:g}).')
