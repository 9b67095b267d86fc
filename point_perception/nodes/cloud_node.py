"""What every node that works on point clouds shares: the newest-frame loop."""

import time
from abc import abstractmethod

import torch
from sensor_msgs.msg import PointCloud2

from point_perception.errors import InputError
from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import POINTCLOUD2, unpack_cloud
from point_perception.nodes.newest import Newest
from point_perception.nodes.parameters import declare
from point_perception.nodes.runner import POLL_S
from point_perception.nodes.sensor_node import SensorNode
from point_perception.nodes.subscription import Input

# With a depth of 1, a large cloud that is still being resent is dropped for the next, and so is that one in turn.
# No backlog builds up here, because the executor empties the queue while the worker is busy.
_CLOUDS = Input('~/input/pointcloud', (POINTCLOUD2,), 'cloud', depth=5)


class CloudNode(SensorNode):
    def __init__(self, name: str) -> None:
        super().__init__(name, _CLOUDS)
        self._slow_ms = declare(
            self, 'max_processing_ms', 200.0, 'A cloud that takes longer raises a warning.', limits=(1, 60000)
        )
        self._newest: Newest[PointCloud2] = Newest()

    @abstractmethod
    def process(self, header: Header, cloud: Cloud) -> None:
        """Publish the results for one cloud, or raise InputError to reject it."""

    def hand_over(self, message: PointCloud2) -> None:
        if self._newest.put(message):
            self.health.count('skipped')

    def take_next(self) -> None:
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
