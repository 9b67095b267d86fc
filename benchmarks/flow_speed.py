"""Times the flow from host array to host array, the stream, and the decoders.

python benchmarks/flow_speed.py [RECORDING...] [--device auto]
"""

import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import torch

from point_perception.formats.bags import new_bag_message, serialize
from point_perception.formats.event_messages import MessageDecoder
from point_perception.formats.event_recordings import packets_of, read_event_messages
from point_perception.formats.flow_messages import FLOW_OUTPUTS
from point_perception.formats.flow_stream import FlowStream
from point_perception.geometry.event_layout import Sensor
from point_perception.pipelines.events import Events
from point_perception.pipelines.flow import FlowEstimator
from point_perception.training.event_simulator import EventSimulator

VGA = Sensor(640, 480)


def median_ms(work: Callable[[], object], clock: Callable[[], float], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        start = clock()
        work()
        times.append(1000 * (clock() - start))
    return float(np.median(times[1:]))


def thinned(events: Events, count: int, span_ms: float) -> Events:
    events = events.take(np.linspace(0, events.size - 1, count).astype(int))
    return events._replace(t_us=(events.t_us * (1000 * span_ms / events.t_us[-1])).astype(np.int64))


@click.command()
@click.argument('recordings', nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option('--device', default='auto')
@click.option('--repeats', default=15)
@click.option('--cpu-time', is_flag=True, help='Count CPU time, which a busy machine disturbs less.')
def main(recordings: tuple[Path, ...], device: str, repeats: int, cpu_time: bool) -> None:
    clock = time.process_time if cpu_time else time.perf_counter
    estimator = FlowEstimator(VGA.width, VGA.height, device=device)
    scene = EventSimulator(0, textures=2).clip(VGA.width, VGA.height, speed=500, travel_px=12).events
    print(f'{estimator.device}, {torch.get_num_threads()} threads; a scene of {scene.size:,} events')
    for count in (5_000, 50_000, 122_000, 500_000):
        events = thinned(scene, count, span_ms=24)
        ms = median_ms(lambda events=events: estimator(*events), clock, repeats)
        print(f'{count:>9,} events in 24 ms: {ms:7.2f} ms, {count / ms / 1000:.2f} million flows/s')

    stream, (cloud, *_), latencies = FlowStream('default', device), FLOW_OUTPUTS, []
    for _, packet in packets_of([thinned(scene, 250_000, span_ms=500)], VGA):
        start = clock()
        for stamped in stream.feed(packet):
            serialize(cloud.build(new_bag_message, stamped), cloud.type_name)
            latencies.append(1000 * (clock() - start))
    print(f'10,000 events a slice, from its last packet to its serialized cloud: {np.median(latencies):.2f} ms')

    for path in recordings:
        packets = [packet for _, packet in read_event_messages(path)]
        count = sum(batch.events.size for batch in map(MessageDecoder(), packets))
        ms = median_ms(lambda packets=packets: deque(map(MessageDecoder(), packets), 0), clock, repeats)
        each = f'{count // len(packets):,} events a packet'
        print(f'{path.name} ({packets[0].encoding}, {each}): {count / ms / 1000:.0f} million events/s decoded')


if __name__ == '__main__':
    main()
