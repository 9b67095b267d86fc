"""What a node says about itself, in its log and on /diagnostics."""

import re
import time
from collections import deque
from statistics import median
from threading import Lock

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

_LOG_EVERY_S = 10.0
_HOLD_S = 2.5  # a fault shows in at least two reports
_WINDOW_S = 5.0  # for rates and times


class Health:
    """Counts frames and remembers recent faults. The executor and the worker both call it."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, '/diagnostics', 10)
        self._lock = Lock()
        self._counts = dict.fromkeys(('received', 'processed', 'skipped', 'rejected', 'lost'), 0)
        self._facts: dict[str, str] = {}
        self._arrivals: deque[float] = deque(maxlen=1000)
        self._finishes: deque[tuple[float, float]] = deque(maxlen=1000)  # when, and after how many seconds
        self._faults: dict[bytes, tuple[float, str]] = {}  # the latest of each level
        self._logged: dict[str, float] = {}

    def count(self, outcome: str, frames: int = 1) -> None:
        with self._lock:
            self._counts[outcome] += frames

    def received(self) -> None:
        with self._lock:
            self._counts['received'] += 1
            self._arrivals.append(time.monotonic())

    def processed(self, duration_s: float) -> None:
        self.count('processed')
        self.timed(duration_s)

    def timed(self, duration_s: float) -> None:
        """An output has gone out, after this long."""
        with self._lock:
            self._finishes.append((time.monotonic(), duration_s))

    def note(self, **facts: object) -> None:
        """Add values to every report from now on."""
        with self._lock:
            self._facts.update({key: str(value) for key, value in facts.items()})

    def warn(self, text: str) -> None:
        if self._record(DiagnosticStatus.WARN, text):
            self._node.get_logger().warning(text)

    def fail(self, text: str) -> None:
        if self._record(DiagnosticStatus.ERROR, text):
            self._node.get_logger().error(text)

    def _record(self, level: bytes, text: str) -> bool:
        """Returns whether it is time to log. Each cause has its own throttle, whatever numbers it quotes."""
        now, cause = time.monotonic(), re.sub(r'\d+', '', text)
        with self._lock:
            self._faults[level] = (now, text)
            self._logged = {key: when for key, when in self._logged.items() if now - when < _LOG_EVERY_S}
            is_due = cause not in self._logged
            self._logged.setdefault(cause, now)
        return is_due

    def publish(self, state: tuple[bytes, str] = (DiagnosticStatus.OK, 'OK')) -> None:
        """Report `state`, or the worst recent fault if there is one."""
        now = time.monotonic()
        with self._lock:
            faults = [(level, text) for level, (when, text) in self._faults.items() if now - when < _HOLD_S]
            finishes = [finish for finish in self._finishes if now - finish[0] < _WINDOW_S]
            durations_ms = [1000 * duration_s for _, duration_s in finishes] or [0.0]
            values = {
                **self._counts,
                'input_rate_hz': _rate_hz([when for when in self._arrivals if now - when < _WINDOW_S]),
                'output_rate_hz': _rate_hz([when for when, _ in finishes]),
                'processing_ms_median': round(median(durations_ms), 1),
                'processing_ms_max': round(max(durations_ms), 1),
                **self._facts,
            }
        level, text = max(faults, default=state)
        status = DiagnosticStatus(
            level=level,
            name=f'{self._node.get_fully_qualified_name()[1:]}: status',
            message=text,
            hardware_id=self._node.get_name(),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)


def _rate_hz(times: list[float]) -> float:
    return round((len(times) - 1) / (times[-1] - times[0]), 1) if len(times) > 1 else 0.0
