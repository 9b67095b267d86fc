"""Starts the lidar node in its own process, feeds it over DDS and times what comes back."""

import json
import re
import secrets
import signal
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import PointCloud2

from point_perception.errors import PointPerceptionError
from point_perception.formats.outputs import Output
from point_perception.formats.recordings import Frame
from point_perception.nodes.dds import isolate_from_other_ros_systems, use_large_cloud_profile
from point_perception.nodes.messages import message_class
from point_perception.nodes.playback import paced
from point_perception.nodes.runner import POLL_S

_START_S = 900.0  # the first start compiles kernels
_QUIET_S = 2.5  # two reports on /diagnostics
_MATCH_S = 0.5  # a publisher can see the node before the node sees it


@dataclass
class Trial:
    """What one `Probe.play` saw."""

    sent: int = 0
    arrivals: list[float] = field(default_factory=list)  # of the first output, on the monotonic clock
    latencies_ms: list[float] = field(default_factory=list)  # from publishing a cloud to receiving that output

    @property
    def rate_hz(self) -> float:
        return (len(self.arrivals) - 1) / (self.arrivals[-1] - self.arrivals[0]) if len(self.arrivals) > 1 else 0.0


class Probe:
    """A stock reliable publisher and subscribers, as a user's driver and consumers would be."""

    def __init__(
        self,
        namespace: str,
        process: subprocess.Popen[bytes],
        outputs: Sequence[Output],
        on_output: Callable[[Output, bytes], None],
    ) -> None:
        self.node = rclpy.create_node('probe', namespace=namespace, use_global_arguments=False)
        self.status: dict[str, str] = {}  # the node's latest diagnostic values, and its 'message'
        self._process = process
        self._timed, self._on_output = outputs[0], on_output
        self._trial = Trial()
        self._sent_at: dict[int, float] = {}
        self._last_traffic_at = self._reported_at = 0.0
        self._driver = ExitStack()
        self._start_driver()
        self.node.create_subscription(DiagnosticArray, 'diagnostics', self._on_diagnostics, 10)
        for output in outputs:
            topic = f'lidar_classify/output/{output.topic}'
            self.node.create_subscription(
                message_class(output.type_name), topic, partial(self._receive, output), 10, raw=True
            )

    @property
    def memory_mb(self) -> float:
        """What the node's process has resident."""
        (kilobytes,) = re.findall(r'VmRSS:\s*(\d+)', Path(f'/proc/{self._process.pid}/status').read_text())
        return int(kilobytes) / 1024

    def restart_driver(self) -> None:
        """Deliver what has been sent, leave DDS, and come back as a new participant."""
        # Polled, because a blocking call keeps the interpreter's lock, and results would seem to come late.
        self._wait(lambda: self._publisher.wait_for_all_acked(Duration(nanoseconds=1)), 'acknowledge')
        self._driver.close()
        self._start_driver()
        self.wait_until_ready()
        time.sleep(_MATCH_S)

    def close(self) -> None:
        self._driver.close()
        self.node.destroy_node()

    def _start_driver(self) -> None:
        context = rclpy.Context()
        context.init(args=[], initialize_logging=False)
        self._driver.callback(context.shutdown)
        driver = rclpy.create_node('driver', context=context, namespace=self.node.get_namespace(), enable_rosout=False)
        self._driver.callback(driver.destroy_node)
        self._publisher = driver.create_publisher(PointCloud2, 'lidar_classify/input/pointcloud', 5)

    @contextmanager
    def spinning(self) -> Iterator[None]:
        """Receive on another thread, so that publishing keeps its pace."""
        executor, done = SingleThreadedExecutor(), threading.Event()
        executor.add_node(self.node)

        def spin() -> None:
            while not done.is_set():
                executor.spin_once(POLL_S)

        with ThreadPoolExecutor(1) as pool:
            self._spinner = pool.submit(spin)
            try:
                yield
            finally:
                done.set()

    def wait_until_ready(self) -> None:
        self._wait(lambda: self._publisher.get_subscription_count() > 0, 'subscribe')
        self._wait(lambda: self.status.get('input_reliability') == 'reliable', 'report')

    def play(self, frames: Iterable[Frame]) -> Trial:
        """Publish at the recorded pace, and return when the node has dealt with all that reached it."""
        self._trial = trial = Trial()
        for frame in paced(frames, threading.Event()):
            self._check_alive()
            self._last_traffic_at = self._sent_at[frame.header.stamp_ns] = time.monotonic()
            self._publisher.publish(frame.data)
            trial.sent += 1
        self._wait(self._is_idle, 'finish')
        return trial

    def _is_idle(self) -> bool:
        status = self.status
        settled = sum(int(status[outcome]) for outcome in ('processed', 'skipped', 'rejected'))
        return settled == int(status['received']) and self._reported_at - self._last_traffic_at > _QUIET_S

    def _receive(self, output: Output, data: bytes) -> None:
        self._last_traffic_at = now = time.monotonic()
        if output == self._timed:
            # A message starts with four bytes of encoding and then its stamp. Decoding the rest would cost time.
            sec, nanosec = struct.unpack_from('<iI', data, 4)
            self._trial.arrivals.append(now)
            self._trial.latencies_ms.append(1000 * (now - self._sent_at[sec * 10**9 + nanosec]))
        self._on_output(output, data)

    def _on_diagnostics(self, report: DiagnosticArray) -> None:
        (status,) = report.status
        self._reported_at = time.monotonic()
        self.status = {'message': status.message, **{item.key: item.value for item in status.values}}

    def _wait(self, is_done: Callable[[], bool], verb: str) -> None:
        deadline = time.monotonic() + _START_S
        while not is_done():
            self._check_alive()
            if time.monotonic() > deadline:
                raise PointPerceptionError(f'The node did not {verb} within {_START_S:.0f} s.')
            time.sleep(POLL_S)

    def _check_alive(self) -> None:
        if self._spinner.done():
            self._spinner.result()  # raises what a callback raised, such as a full disk
        if self._process.poll() is not None:
            raise PointPerceptionError(f'The node ended with status {self._process.returncode}. Its log says why.')


@contextmanager
def probed_node(
    parameters: dict[str, object],
    outputs: Sequence[Output],
    on_output: Callable[[Output, bytes], None] = lambda output, data: None,
    stock_dds: bool = True,
) -> Iterator[Probe]:
    """A warmed-up node that no other ROS system can see. `on_output` gets each serialized message of `outputs`.

    Without `stock_dds`, the probe publishes with the profile for large clouds.
    """
    isolate_from_other_ros_systems()
    if not stock_dds:
        use_large_cloud_profile()
    namespace = f'/probe_{secrets.token_hex(4)}'
    command = [sys.executable, '-m', 'point_perception.nodes.lidar_classify_node', '--ros-args']
    command += ['-r', f'__ns:={namespace}', '-r', '/diagnostics:=diagnostics']
    # The pauses before and after playing are no fault of the input.
    for name, value in {'input_timeout_s': 3600.0, **parameters}.items():
        command += ['-p', f'{name}:={json.dumps(value, ensure_ascii=False)}']  # quoted, so that text stays text

    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command))
        stack.callback(process.send_signal, signal.SIGINT)
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.try_shutdown)
        probe = Probe(namespace, process, outputs, on_output)
        stack.callback(probe.close)
        stack.enter_context(probe.spinning())
        probe.wait_until_ready()
        yield probe
