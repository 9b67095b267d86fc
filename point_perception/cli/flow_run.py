"""Takes a whole recording through the flow, with a progress bar and a count of its faults."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from point_perception.cli.offline import Target
from point_perception.errors import InputError
from point_perception.formats.calibration import read_calibration
from point_perception.formats.event_messages import EventMessage, lost_between
from point_perception.formats.event_recordings import read_bag_lens, read_event_messages
from point_perception.formats.flow_files import write_flow_array, write_flow_bag
from point_perception.formats.flow_messages import FLOW_OUTPUTS
from point_perception.formats.flow_stream import FlowStream, StampedFlow


@dataclass(frozen=True)
class FlowJob:
    topic: str | None
    calibration: Path | None
    size: tuple[int, int] | None
    pictures: bool
    weights: str
    device: str = field(repr=False)

    def __call__(self, source: Path, target: Target) -> str:
        lens = read_calibration(self.calibration) if self.calibration else read_bag_lens(source, self.topic)
        messages = read_event_messages(source, self.topic, self.size)
        stream = FlowStream(self.weights, self.device, lens)
        recording = Recording(source.name, messages, stream, needs_lens=self.calibration is not None)
        if target.suffix:
            write_flow_array(target.path, recording)
        else:
            write_flow_bag(target.path, recording, FLOW_OUTPUTS if self.pictures else FLOW_OUTPUTS[:1], source)
        return recording.summary()


class Recording:
    def __init__(
        self, name: str, messages: Iterable[tuple[int, EventMessage]], stream: FlowStream, needs_lens: bool = False
    ) -> None:
        self._name, self._messages, self._stream, self._needs_lens = name, messages, stream, needs_lens
        self._lost = self._rejected = 0
        self._cause = ''

    def __iter__(self) -> Iterator[tuple[int, StampedFlow]]:
        stream, previous, time_ns = self._stream, None, 0
        with tqdm(desc=self._name, unit=' events', unit_scale=True, leave=False, disable=None) as progress:
            for time_ns, message in self._messages:
                self._lost, previous = self._lost + lost_between(previous, message), message
                try:
                    finished = stream.feed(message)
                except InputError as error:
                    self._rejected, self._cause = self._rejected + 1, f' {error}'
                    continue
                self._check_lens()
                progress.update(stream.events - progress.n)
                yield from ((time_ns, stamped) for stamped in finished)
        if not stream.events:
            outside = f" {stream.outside:,} lie outside the sensor's size." if stream.outside else ''
            raise InputError(f'{self._name} holds no usable events.{self._cause}{outside}')
        yield from ((time_ns, stamped) for stamped in stream.flush())

    def _check_lens(self) -> None:
        """A calibration that was only found in the bag must not stand in the way of the flow."""
        try:
            self._stream.check_lens()
        except InputError as error:
            if self._needs_lens:
                raise
            logging.getLogger(__name__).warning(f'{error} It is not used.')
            self._stream.lens = None

    def summary(self) -> str:
        faults = {
            'events outside the sensor were dropped.': self._stream.outside,
            'packets are missing from the recording.': self._lost,
            f'packets were rejected.{self._cause}': self._rejected,
        }
        notes = [f'{count:,} {what}' for what, count in faults.items() if count]
        return ' '.join([f'the flow of {self._stream.events:,} events.', *notes])
