"""Playing frames at the pace at which they were recorded."""

import threading
import time
from collections.abc import Iterable, Iterator

from point_perception.formats.recordings import Frame


def paced(frames: Iterable[Frame], stopping: threading.Event) -> Iterator[Frame]:
    """Yield each frame when it is due. After a delay, such as a slow disk, it does not rush to catch up."""
    due, previous_ns = time.monotonic(), None
    for frame in frames:
        gap_s = 0.0 if previous_ns is None else (frame.time_ns - previous_ns) / 1e9
        due, previous_ns = max(due + gap_s, time.monotonic()), frame.time_ns
        if stopping.wait(due - time.monotonic()):
            return
        yield frame
