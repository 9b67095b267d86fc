"""Event messages in, stamped flow out: the one path that the node and the command both take."""

from collections import deque
from dataclasses import dataclass

from point_perception.errors import InputError
from point_perception.formats.event_messages import EventMessage, MessageDecoder, warm_up_decoders
from point_perception.formats.messages import Header
from point_perception.geometry.event_layout import Sensor
from point_perception.pipelines.events import Events, Flow
from point_perception.pipelines.flow import FlowEstimator
from point_perception.pipelines.lens import Lens

FALLBACK_FRAME = 'event_camera'  # RViz shows nothing that has no frame, and some drivers set none
_REMEMBERED_PACKETS = 20_000


@dataclass(frozen=True)
class StampedFlow:
    header: Header  # of the message that held the first event
    stamp_us: int  # that stamp on the events' clock
    sensor: Sensor
    lens: Lens | None
    result: Flow


class FlowStream:
    def __init__(self, weights: str, device: str, lens: Lens | None = None) -> None:
        self.lens = lens  # used while it has the events' size
        self.events = self.outside = 0  # counts
        self._weights, self._device = weights, device
        self.estimator = FlowEstimator(1, 1, weights, device)  # until a message tells the size; bad settings fail now
        self._decode = MessageDecoder()
        self._packets: deque[tuple[int, int, Header, int]] = deque(maxlen=_REMEMBERED_PACKETS)

    def warm_up(self) -> None:
        self.estimator.warm_up()
        warm_up_decoders()

    def feed(self, message: EventMessage, limit: int | None = None) -> list[StampedFlow]:
        batch, finished = self._decode(message), []
        if batch.sensor != self.estimator.sensor:
            finished = self.flush(limit)
            self.estimator = FlowEstimator(batch.sensor.width, batch.sensor.height, self._weights, self._device)
        self.events, self.outside = self.events + batch.events.size, self.outside + batch.outside
        if batch.events.size:
            header = Header(batch.header.stamp_ns, batch.header.frame_id or FALLBACK_FRAME)
            self._packets.append((int(batch.events.t_us.min()), int(batch.events.t_us.max()), header, batch.stamp_us))
        return finished + self._stamped(self.estimator.feed(batch.events, limit))

    def flush(self, limit: int | None = None) -> list[StampedFlow]:
        finished = self._stamped(self.estimator.feed(Events.empty(0), limit, is_last=True))
        self._packets.clear()
        return finished

    def check_lens(self) -> None:
        if self.lens and self.events and self.lens.sensor != (sensor := self.estimator.sensor):
            raise InputError(
                f'The calibration is for {self.lens.sensor.width} x {self.lens.sensor.height} pixels, '
                f"but the events come from {sensor.width} x {sensor.height}. Is it another camera's?"
            )

    def _stamped(self, results: list[Flow]) -> list[StampedFlow]:
        stamped, sensor = [], self.estimator.sensor
        lens = self.lens if self.lens and self.lens.sensor == sensor else None
        for result in filter(len, results):
            first_us = result.events.t_us[0]
            while len(self._packets) > 1 and not self._packets[0][0] <= first_us <= self._packets[0][1]:
                self._packets.popleft()
            stamped.append(StampedFlow(*self._packets[0][2:], sensor, lens, result))
        return stamped
