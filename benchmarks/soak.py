"""Overload the real lidar node with good and bad clouds from a driver that restarts. Exits 1 if it does not hold up.

python benchmarks/soak.py SCAN [--frames 10000] [--points 100 100000] [--clock-hz 1000] [--device auto]
"""

import struct
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import click
import numpy as np
from rosgraph_msgs.msg import Clock
from tqdm import tqdm

from point_perception import read_cloud
from point_perception.formats.bags import new_bag_message, serialize
from point_perception.formats.messages import Header
from point_perception.formats.outputs import FILTERED, LABELED, MARKERS, Output
from point_perception.formats.pointcloud2 import POINTCLOUD2, pack_points
from point_perception.formats.recordings import Frame
from point_perception.nodes.probe import Probe, probed_node

BAD_SHARE, OVERLOAD, MEMORY_GROWTH = 0.1, 2, 0.05
PARTS = 10  # the driver restarts between them, and the first is the warm-up for memory
PACE_FRAMES = 100
OUTCOMES = ('processed', 'skipped', 'rejected')
# Clouds that are well formed, but that no working sensor sends.
BAD_POINTS = {
    'empty': lambda points: points[:0],
    'all zero': np.zeros_like,
    'all NaN': lambda points: points * np.nan,
    'identical points': lambda points: np.repeat(points[:1], len(points), 0),
    'outlier': lambda points: np.r_[points, np.full_like(points[:1], 1e30)],
    'millimetres': lambda points: points * 1000,
    'random bits': lambda points: np.frombuffer(b'\0' + points.tobytes()[:-1], points.dtype).reshape(points.shape),
}
# Messages that must get no answer.
MALFORMED = {
    'truncated': lambda message: replace(message, data=message.data[:-5]),
    'no z': lambda message: replace(message, fields=message.fields[:2]),
    'no point_step': lambda message: replace(message, point_step=0),
}


class Traffic:
    """Makes the clouds, and notes what comes back."""

    def __init__(self, scan: np.ndarray, sizes: tuple[int, int]) -> None:
        self._rng = np.random.default_rng(0)
        self._scan, self._sizes = self._rng.permutation(scan), sizes
        self._stamps = count(1)
        self._answer = threading.Event()
        self.answered: set[int] = set()
        self.malformed: set[int] = set()
        self.memory_mb: list[float] = []  # at each frame of the soak

    def on_output(self, output: Output, data: bytes) -> None:
        if output == MARKERS:  # the last of a cloud
            self._answer.set()
        else:
            self.answered.add(struct.unpack_from('<i', data, 4)[0])

    def one_at_a_time(self) -> Iterator[Frame]:
        for _ in range(PACE_FRAMES):
            self._answer.clear()
            yield self._frame(0, None)
            self._answer.wait(10)

    def soak(self, probe: Probe, frames: int, rate_hz: float) -> Iterator[Frame]:
        for number in tqdm(range(frames), unit='cloud', disable=None):
            if number and number % (frames // PARTS) == 0:
                probe.restart_driver()
            self.memory_mb.append(probe.memory_mb)
            fault = self._rng.choice([*BAD_POINTS, *MALFORMED]) if self._rng.random() < BAD_SHARE else None
            yield self._frame(round(1e9 * number / rate_hz), fault)

    def _frame(self, time_ns: int, fault: str | None) -> Frame:
        """Of a size that is uniform in its logarithm, and shaken, so that hardly two have as many voxels."""
        size = round(np.exp(self._rng.uniform(*np.log(self._sizes))))
        points = self._scan.take(np.arange(size) + self._rng.integers(len(self._scan)), 0, mode='wrap')
        points[:, :2] *= self._rng.uniform(0.9, 1.1)
        second = next(self._stamps)
        header = Header(second * 10**9, 'lidar')
        message: Any = pack_points(new_bag_message, header, BAD_POINTS.get(fault, np.asarray)(points))
        if fault in MALFORMED:
            message = MALFORMED[fault](message)
            self.malformed.add(second)
        return Frame(time_ns, header, serialize(message, POINTCLOUD2))


@click.command(help=__doc__.splitlines()[0], context_settings={'show_default': True})
@click.argument('scan', type=click.Path(exists=True, path_type=Path))
@click.option('--frames', default=10_000, type=click.IntRange(min=10 * PARTS))
@click.option('--points', default=(100, 100_000), type=(click.IntRange(min=1),) * 2, help='The least and the most.')
@click.option('--max-latency-ms', default=1000.0, help='For the slowest cloud, from topic to topic.')
@click.option('--clock-hz', type=click.FloatRange(min=1), help='Run the node on simulated time that ticks so often.')
@click.option('--device', default='auto')
def main(
    scan: Path, frames: int, points: tuple[int, int], max_latency_ms: float, clock_hz: float | None, device: str
) -> None:
    traffic = Traffic(read_cloud(scan).points, points)
    parameters = {'device': device, 'max_processing_ms': 60000.0, 'use_sim_time': clock_hz is not None}
    # Should the node end, at any time, this raises.
    with probed_node(parameters, [LABELED, FILTERED, MARKERS], traffic.on_output, stock_dds=False) as probe:
        if clock_hz:
            clock = probe.node.create_publisher(Clock, '/clock', 1)
            probe.node.create_timer(
                1 / clock_hz, lambda: clock.publish(Clock(clock=probe.node.get_clock().now().to_msg()))
            )
        held_hz = probe.play(traffic.one_at_a_time()).rate_hz
        before, began = probe.status, time.monotonic()
        trial = probe.play(traffic.soak(probe, frames, OVERLOAD * held_hz))
        counts = {key: int(probe.status[key]) - int(before[key]) for key in OUTCOMES}
        minutes = (time.monotonic() - began) / 60

    memory = [np.median(part) for part in np.array_split(traffic.memory_mb, PARTS)]
    growth = max(memory[1:]) / memory[1] - 1
    p50, p99, worst = np.percentile(trial.latencies_ms, [50, 99, 100])
    wrongly_answered = len(traffic.malformed & traffic.answered)
    outcomes = ', '.join(f'{number:,} {key}' for key, number in counts.items())
    checks = {
        f'Counted   {sum(counts.values()):,} of {trial.sent:,}: {outcomes}': sum(counts.values()) == trial.sent,
        f'Overload  {counts["skipped"] / trial.sent:.0%} were skipped': counts['skipped'] > trial.sent / 3,
        f'Malformed {wrongly_answered} of {len(traffic.malformed)} got an answer': not wrongly_answered,
        f'Memory    {growth:+.1%}; MB by tenth: {" ".join(f"{mb:.0f}" for mb in memory)}': growth <= MEMORY_GROWTH,
        f'Latency   p50 {p50:.0f}, p99 {p99:.0f}, worst {worst:.0f} ms': worst <= max_latency_ms,
    }
    print(
        f'\n{frames:,} clouds of {points[0]:,} to {points[1]:,} points in {minutes:.1f} min on {before["device"]}, '
        f'sent at {OVERLOAD * held_hz:.0f} Hz to a node that holds {held_hz:.0f} Hz. It did not crash.'
    )
    for line, passed in checks.items():
        print('ok  ' if passed else 'FAIL', line)
    sys.exit(not all(checks.values()))


if __name__ == '__main__':
    main()
