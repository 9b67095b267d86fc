"""Events in; normal flow, optical flow and a confidence for every event out."""

import os
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from point_perception.errors import InputError
from point_perception.geometry.backend import choose_device, fast_dtype
from point_perception.geometry.event_layout import LOOKAHEAD_US, TICK_US
from point_perception.geometry.events import RecentEvents, kernel_device
from point_perception.geometry.motion import MotionField, smoothing_matrices
from point_perception.models.flow_network import FlowNetwork, FlowNetworkConfig
from point_perception.models.weights import load_weights
from point_perception.pipelines.event_clock import EventClock
from point_perception.pipelines.events import Events, Flow, checked_sensor

SLICE_US = LOOKAHEAD_US + TICK_US  # no event's flow depends on anything later than this after it
MAX_WAITING_EVENTS = 20_000_000  # two slices of the fastest sensors hold a fifth of it
_STEP_SLICES = 10  # worked on at once, which bounds the memory
_MOVE_ORIGIN_US = 2**28


class FlowEstimator:
    """Call it with a whole clip, or stream through `push` and `flush`: the values are the same.

    With a `limit`, at most that many events of each part, evenly spread, get a flow and a row. All serve as neighbours.
    """

    def __init__(
        self, width: int, height: int, weights: str | os.PathLike[str] = 'default', device: str | torch.device = 'auto'
    ) -> None:
        self.sensor, self.device = checked_sensor(width, height), choose_device(device)
        network, provenance = load_weights(weights, 'flow', FlowNetwork, FlowNetworkConfig)
        self.licence, self.dtype = provenance.licence, fast_dtype(self.device)
        self.network = network.folded(self.dtype).to(self.device)
        self.kernel_device = kernel_device(self.device)
        self.smoothing = smoothing_matrices(self.sensor, self.kernel_device)
        self._stream = _Stream(self)

    def __call__(self, t_us: ArrayLike, x: ArrayLike, y: ArrayLike, polarity: ArrayLike) -> Flow:
        """The flow of a whole clip. A stream that is under way is left as it is."""
        events = Events.of_clip(t_us, x, y, polarity)
        return Flow.joined(list(_Stream(self).feed(events, None, is_last=True)))

    def push(self, t_us: ArrayLike, x: ArrayLike, y: ArrayLike, polarity: ArrayLike, limit: int | None = None) -> Flow:
        """Add events. Returns the flow of every slice whose next slice is now complete; often there is none."""
        return Flow.joined(self.feed(Events.of(t_us, x, y, polarity), limit))

    def flush(self, limit: int | None = None) -> Flow:
        """End the stream, and return the flow of all that is left. The next `push` starts afresh."""
        return Flow.joined(self.feed(Events.empty(0), limit, is_last=True))

    def feed(self, events: Events, limit: int | None = None, is_last: bool = False) -> list[Flow]:
        """`push` and `flush`, with the result in parts that each lie on one clock and span at most 200 ms."""
        if limit is not None and not limit >= 1:
            raise InputError(f'limit must be at least 1, not {limit}.')
        try:
            return list(self._stream.feed(events, limit, is_last))
        except BaseException:
            self._stream = _Stream(self)  # half a step is no state to go on from
            raise

    def warm_up(self) -> None:
        """Compile or load every kernel, so that the first real slice is not late."""
        step = np.arange(3000)
        self(100 * step, step // 50 % self.sensor.width, step % self.sensor.height, step % 2)


class _Stream:
    def __init__(self, estimator: FlowEstimator) -> None:
        self._estimator, self._clock = estimator, EventClock()
        self._run: _Run | None = None

    def feed(self, events: Events, limit: int | None, is_last: bool) -> Iterator[Flow]:
        for part, ends in self._clock.runs(events, is_last):
            if self._run is None and part.size:
                self._run = _Run(self._estimator, int(part.t_us[0]))
            if self._run is not None:
                yield from self._run.feed(part, limit, ends)
            if ends:
                self._run = None


class _Run:
    """A stretch of events whose time never falls and has no long gap. Slices count from its first event."""

    def __init__(self, estimator: FlowEstimator, start_us: int) -> None:
        self._estimator = estimator
        self._recent = RecentEvents(estimator.sensor, estimator.kernel_device)
        self._field = MotionField(estimator.sensor, estimator.smoothing)
        self._start_us = self._origin_us = self._encoded_us = start_us
        self._pending: list[Events] = []  # from `_encoded_us` on
        self._pending_size = 0
        self._waiting = Events.empty(0)  # encoded, but in the last tick

    def feed(self, events: Events, limit: int | None, ends: bool) -> Iterator[Flow]:
        if events.size:
            self._pending.append(events)
            self._pending_size += events.size
        newest_us = int(self._pending[-1].t_us[-1])
        if ends:
            goal_us = newest_us - (newest_us - self._start_us) % TICK_US + 2 * TICK_US
        else:
            goal_us = newest_us - (newest_us - self._start_us) % SLICE_US - LOOKAHEAD_US
        if goal_us > self._encoded_us:
            pending = Events.joined(self._pending)
            while goal_us > self._encoded_us:
                pending, flow = self._step(pending, min(goal_us, self._encoded_us + _STEP_SLICES * SLICE_US), limit)
                yield flow
            self._pending, self._pending_size = [pending], pending.size
        if self._pending_size > MAX_WAITING_EVENTS:
            raise InputError(f'Over {MAX_WAITING_EVENTS:,} events came within 40 ms. Has the clock stopped?')
        if events.size:
            self._pending[-1] = Events.copied(self._pending[-1])  # callers reuse their buffers

    @torch.inference_mode()
    def _step(self, pending: Events, until_us: int, limit: int | None) -> tuple[Events, Flow]:
        """Encode the events before `until_us`. Returns the others, and the flow up to the last tick."""
        if self._encoded_us - self._origin_us > _MOVE_ORIGIN_US:
            self._recent.move_origin(self._encoded_us - self._origin_us)
            self._origin_us = self._encoded_us
        device, ticks = self._estimator.kernel_device, (until_us - self._encoded_us) // TICK_US
        count, seen = map(int, pending.t_us.searchsorted([until_us, until_us + LOOKAHEAD_US]))
        packed = pending.take(slice(seen)).packed(self._estimator.sensor, self._origin_us)
        # Row by row: Triton compiles anew for an unaligned pointer, which would stall a stream after its warm-up.
        t, keys = (torch.from_numpy(row).to(device) for row in packed)
        if limit and count > limit:
            subset = np.arange(int(limit)) * count // int(limit)
            rows, chosen = torch.from_numpy(subset).to(device), pending.take(subset)
        else:
            rows, chosen = torch.arange(count, device=device), pending.take(slice(count))
        outputs, scales_us = self._normal_flow(t, keys, count, rows)
        t, keys = (t[rows], keys[rows]) if chosen.size < count else (t[:count], keys[:count])

        ready = int(chosen.t_us.searchsorted(until_us - TICK_US))
        start_us = self._encoded_us - self._origin_us
        values = self._field.advance(outputs, scales_us, t, keys, start_us, ticks, chosen.size - ready)
        values = values.to('cpu', non_blocking=True)  # into pinned memory, while the host goes on
        events = Events.copied(self._waiting, chosen.take(slice(ready)))
        self._waiting, self._encoded_us = Events.copied(chosen.take(slice(ready, None))), until_us
        if device.type == 'cuda':
            torch.cuda.current_stream(device).synchronize()
        columns = values.numpy()
        flow = Flow(events, columns[:, :2], columns[:, 2:4], columns[:, 4], skipped=count - chosen.size)
        return pending.take(slice(count, None)), flow

    def _normal_flow(self, t: Tensor, keys: Tensor, count: int, rows: Tensor) -> tuple[Tensor, Tensor]:
        estimator = self._estimator
        outputs, scales_us = [t.new_empty(0, 4, dtype=estimator.dtype)], [t.new_empty(0, dtype=torch.float32)]
        for waves, scales in self._recent.waves(t, keys, count, rows, estimator.dtype):
            outputs.append(estimator.network(waves.to(estimator.device))[: len(scales)].to(t.device))
            scales_us.append(scales)
        return torch.cat(outputs), torch.cat(scales_us)
