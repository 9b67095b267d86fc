"""Normal and optical flow for each event on a topic."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from point_perception.errors import InputError
from point_perception.formats.calibration import lens_of, read_calibration
from point_perception.formats.event_messages import EVENT_TYPES, EventMessage, lost_between, parse_event_message
from point_perception.formats.flow_messages import FLOW_OUTPUTS
from point_perception.formats.flow_stream import FlowStream, StampedFlow
from point_perception.geometry.event_layout import MEMORY_US
from point_perception.nodes.backlog import Backlog
from point_perception.nodes.messages import new_ros_message
from point_perception.nodes.parameters import declare
from point_perception.nodes.runner import POLL_S, run
from point_perception.nodes.sensor_node import SensorNode
from point_perception.nodes.subscription import Input
from point_perception.pipelines.lens import Lens

_EVENTS = Input('~/input/events', EVENT_TYPES, 'packet', depth=1000, raw=True)  # the depth of the drivers
_OUTPUT_DEPTH = 10  # slices come in bursts, and each holds events that no later one repeats
_RECENT_SLICES = 50


class EventFlowNode(SensorNode):
    def __init__(self) -> None:
        super().__init__('event_flow', _EVENTS)
        calibration = declare(self, 'calibration', '', 'A YAML file of ROS or Kalibr. Empty leaves it to camera_info.')
        latency = 'Under load, fewer events get a flow, so that a slice is published about this soon.'
        latency_ms = declare(self, 'max_latency_ms', 100.0, latency, limits=(5, 60000))
        self._backlog: Backlog[EventMessage] = Backlog(latency_ms / 1000)
        self._lens: Lens | None = read_calibration(Path(calibration).expanduser()) if calibration else None
        if not calibration:
            self.create_subscription(CameraInfo, '~/input/camera_info', self._on_camera_info, qos_profile_sensor_data)
        self._outputs = {
            output: self.advertise(output.topic, output.type_name, _OUTPUT_DEPTH) for output in FLOW_OUTPUTS
        }
        self._last_received: EventMessage | None = None
        self._flush_at: float | None = None
        self._recent: deque[tuple[int, int]] = deque(maxlen=_RECENT_SLICES)  # events with and without a flow
        self._flows = 0

    def prepare(self) -> None:
        self._stream = FlowStream(self.weights, self.device)
        estimator = self._stream.estimator
        self.health.note(device=estimator.device, events=0, flows=0, flow_share=1.0)
        self.get_logger().info(f'Running on {estimator.device}. Licence of the weights: {estimator.licence}')
        self.get_logger().info('Warming up. The first start compiles the kernels, which can take a minute.')
        self._stream.warm_up()
        if self._lens:
            self._lens.prepare()

    def hand_over(self, data: bytes) -> None:
        try:
            message = parse_event_message(data, self.input.type_name)
        except InputError as error:
            self.reject(str(error))
            return
        if lost := lost_between(self._last_received, message):
            self.health.count('lost', lost)
            self.health.warn(f'{lost} packets were lost on {self.input.topic}.')
        self._last_received = message
        if dropped := self._backlog.put(message, len(data)):
            self.health.count('skipped', dropped)
            self.health.warn('Packets are skipped: they come too fast even to be decoded. Limit the event rate.')

    def on_loss(self, frames: int) -> None:
        """Packets are numbered, which also shows those that the driver lost. Arrays are not."""
        if self._last_received is None or self._last_received.seq is None:
            super().on_loss(frames)

    def take_next(self) -> None:
        if taken := self._backlog.take(POLL_S):
            arrival, message = taken
            self._flush_at = time.monotonic() + MEMORY_US / 1e6
            if self.attempt(self._handle, partial(self._stream.feed, message), arrival):
                self.health.count('processed')
        elif self._flush_at and time.monotonic() > self._flush_at:  # the last slices have no packet to wait for
            self._flush_at = None
            self.attempt(self._handle, self._stream.flush, time.monotonic())

    def _handle(self, step: Callable[[int], list[StampedFlow]], arrival: float) -> None:
        start, self._stream.lens = time.monotonic(), self._lens
        finished = step(self._backlog.affordable_flows(arrival))
        for stamped in finished:
            self._publish(stamped)
        if finished:
            self._backlog.measured(sum(len(stamped.result) for stamped in finished), time.monotonic() - start)
            self.health.timed(time.monotonic() - arrival)
            self._note_load()
        self.health.note(events=self._stream.events, events_outside=self._stream.outside)

    def _publish(self, stamped: StampedFlow) -> None:
        for output, publisher in self._outputs.items():
            if publisher is not None and publisher.get_subscription_count():
                publisher.publish(output.build(new_ros_message, stamped))
        self._flows += len(stamped.result)
        self._recent.append((len(stamped.result), stamped.result.skipped))
        self.health.note(calibrated=stamped.lens is not None)

    def _note_load(self) -> None:
        flows, skipped = map(sum, zip(*self._recent, strict=True))
        share = flows / (flows + skipped)
        self.health.note(flows=self._flows, flow_share=round(share, 4))
        if self._recent[-1][1]:
            self.health.warn(f'Events come faster than this machine works: {share:.0%} of them get a flow.')
        try:
            self._stream.check_lens()
        except InputError as error:
            self.health.warn(str(error))

    def _on_camera_info(self, info: CameraInfo) -> None:
        try:
            if (lens := lens_of(info)) != self._lens:  # an equal one would have to make its table anew
                self._lens = lens
        except InputError as error:
            self.health.warn(f'camera_info cannot be used: {error}')


if __name__ == '__main__':
    run(EventFlowNode)
