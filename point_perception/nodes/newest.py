"""The hand-over from the executor to the worker."""

import threading
from typing import Generic, TypeVar

T = TypeVar('T')


class Newest(Generic[T]):
    """Holds one item. A newer one replaces it, so a slow worker skips frames instead of falling behind."""

    def __init__(self) -> None:
        self._filled = threading.Condition()
        self._item: T | None = None

    def put(self, item: T) -> bool:
        """Returns whether this displaced an item that was never taken."""
        with self._filled:
            displaced, self._item = self._item is not None, item
            self._filled.notify()
        return displaced

    def take(self, timeout_s: float) -> T | None:
        with self._filled:
            self._filled.wait_for(lambda: self._item is not None, timeout_s)
            item, self._item = self._item, None
        return item
