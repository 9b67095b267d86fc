"""Playing messages at the pace at which they were recorded."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar


class Timed(Protocol):
    @property
    def time_ns(self) -> int: ...


class Tick(NamedTuple):
    time_ns: int


T = TypeVar('T', bound=Timed)


def paced(frames: Iterable[T], stopping: threading.Event, rate: float = 1.0) -> Iterator[T]:
    """Yield each frame when it is due. After a delay, such as a slow disk, it does not rush to catch up."""
    due, previous_ns = time.monotonic(), None
    for frame in frames:
        gap_s = 0.0 if previous_ns is None else (frame.time_ns - previous_ns) / 1e9 / rate
        due, previous_ns = max(due + gap_s, time.monotonic()), frame.time_ns
        if stopping.wait(due - time.monotonic()):
            return
        yield frame


def with_ticks(frames: Iterable[T], period_ns: int) -> Iterator[T | Tick]:
    """A tick before each frame, and others in the gaps, so that timers on simulated time keep their pace."""
    last_ns = None
    for frame in frames:
        if last_ns is not None:
            yield from map(Tick, range(last_ns + period_ns, frame.time_ns, period_ns))
        yield Tick(last_ns := frame.time_ns)
        yield frame
