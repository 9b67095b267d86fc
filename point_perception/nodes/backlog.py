"""The hand-over of a stream from the executor to the worker, and how much work the worker can afford."""

import threading
import time
from collections import deque
from typing import Generic, TypeVar

T = TypeVar('T')
_MOST_BYTES = 2**28
_GIVE_UP = 5  # times the latency that is aimed at
_LEAST_FLOWS = 2048  # fewer would not be faster
_FIRST_FLOWS_PER_S = 500_000.0


class Backlog(Generic[T]):
    """A queue that is bounded in age and size. Thinning, through `affordable_flows`, keeps it far from both."""

    def __init__(self, latency_s: float) -> None:
        self._latency_s = latency_s
        self._filled = threading.Condition()
        self._items: deque[tuple[float, int, T]] = deque()  # when it came, its bytes, and the item
        self._bytes = 0
        self._flows_per_s = _FIRST_FLOWS_PER_S

    def put(self, item: T, size: int) -> int:
        """Returns how many old items had to go."""
        now, dropped = time.monotonic(), 0
        with self._filled:
            if self._items and (self._bytes > _MOST_BYTES or now - self._items[0][0] > _GIVE_UP * self._latency_s):
                # All at once: one gap harms the flow less than many, and the next output is fresh.
                dropped, self._bytes = len(self._items), 0
                self._items.clear()
            self._items.append((now, size, item))
            self._bytes += size
            self._filled.notify()
        return dropped

    def take(self, timeout_s: float) -> tuple[float, T] | None:
        """The oldest item, and when it came."""
        with self._filled:
            if not self._filled.wait_for(lambda: self._items, timeout_s):
                return None
            arrival, size, item = self._items.popleft()
            self._bytes -= size
        return arrival, item

    def affordable_flows(self, arrival: float) -> int:
        """As many as fit in what is left of the latency. The longer the queue, the fewer, so it cannot grow."""
        return max(int((arrival + self._latency_s - time.monotonic()) * self._flows_per_s), _LEAST_FLOWS)

    def measured(self, flows: int, duration_s: float) -> None:
        self._flows_per_s += 0.3 * (max(flows, _LEAST_FLOWS) / duration_s - self._flows_per_s)
