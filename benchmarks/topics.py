"""Latency from topic to topic, and delivery of large clouds, with the real node and stock reliable peers.

python benchmarks/topics.py SCAN [--frames 200] [--device auto] [--output pointcloud/filtered]
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import click
import numpy as np

from point_perception import read_cloud
from point_perception.formats.bags import new_bag_message, serialize
from point_perception.formats.messages import Header
from point_perception.formats.outputs import FILTERED, LABELED
from point_perception.formats.pointcloud2 import POINTCLOUD2, pack_points
from point_perception.formats.recordings import Frame
from point_perception.nodes.probe import probed_node

OUTPUTS = {output.topic: output for output in (FILTERED, LABELED)}


def repeated(points: np.ndarray, rate_hz: float) -> Iterator[Frame]:
    message = pack_points(new_bag_message, Header(0, 'lidar'), points)
    for time_ns in count(10**9, round(1e9 / rate_hz)):
        header = Header(time_ns, 'lidar')
        yield Frame(time_ns, header, serialize(replace(message, header=header.message(new_bag_message)), POINTCLOUD2))


def grown(points: np.ndarray, megabytes: float) -> np.ndarray:
    """Copies of the scan, each moved a little, as several lidars would see one street."""
    rows = round(megabytes * 1e6 / points[0].nbytes)
    copies = np.resize(points, (rows, points.shape[1]))
    copies[:, :2] += np.random.default_rng(0).uniform(-0.5, 0.5, (rows // len(points) + 1, 2))[
        np.arange(rows) // len(points)
    ]
    return copies


@click.command(help=__doc__.splitlines()[0], context_settings={'show_default': True})
@click.argument('scan', type=click.Path(exists=True, path_type=Path))
@click.option('--frames', default=200, type=click.IntRange(min=1), help='Clouds of each size.')
@click.option('--rate', 'rate_hz', default=10.0, type=click.FloatRange(min=0.1), help='Clouds a second.')
@click.option('--device', default='auto')
@click.option('--output', default=FILTERED.topic, type=click.Choice(list(OUTPUTS)), help='The topic to wait for.')
def main(scan: Path, frames: int, rate_hz: float, device: str, output: str) -> None:
    points = read_cloud(scan).points
    rows = []
    with probed_node({'device': device, 'max_processing_ms': 60000.0}, [OUTPUTS[output]]) as probe:
        for cloud in (points, grown(points, 2), grown(points, 14)):
            probe.play(islice(repeated(cloud, rate_hz), 5))  # buffers grow to a new size once
            before = probe.status
            trial = probe.play(islice(repeated(cloud, rate_hz), frames))
            received, processed = (int(probe.status[key]) - int(before[key]) for key in ('received', 'processed'))
            p50, p99 = np.percentile(trial.latencies_ms or [np.nan], [50, 99])
            rows.append(
                f'| {len(cloud):,} | {cloud.nbytes / 1e6:.1f} | {received} of {trial.sent} '
                f'| {len(trial.arrivals)} of {processed} | {trial.rate_hz:.1f} | {p50:.0f} | {p99:.0f} |'
            )
    print(f'\n{scan.name} at {rate_hz:g} Hz to {output}, on {probe.status["device"]}\n')
    print('| Points | MB | Reached the node | Results delivered | Hz | p50 ms | p99 ms |', '|---' * 7 + '|', sep='\n')
    print(*rows, sep='\n')


if __name__ == '__main__':
    main()
