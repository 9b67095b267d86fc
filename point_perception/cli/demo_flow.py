"""The demo's event flow. Its picture is drawn from the messages in the bag that it has written."""

import time
from itertools import chain, takewhile
from pathlib import Path

import click
import numpy as np

from point_perception.cli.flow_run import Recording
from point_perception.formats.bags import read_bag
from point_perception.formats.event_recordings import packets_of, read_bag_lens, read_event_messages
from point_perception.formats.flow_files import BAG_NAMESPACE, write_flow_bag
from point_perception.formats.flow_messages import FLOW_OUTPUTS
from point_perception.formats.flow_picture import save_flow_picture
from point_perception.formats.flow_stream import FlowStream
from point_perception.geometry.event_layout import Sensor
from point_perception.pipelines.events import Flow
from point_perception.training.event_simulator import EventSimulator
from point_perception.training.flow_metrics import score_flow

_SENSOR, _SEED, _SPEED, _TRAVEL_PX = Sensor(346, 260), 4, 200, 16
_RECORDED_NS, _RECORDED_EVENTS = 2 * 10**9, 5_000_000


def run_flow_demo(source: Path | None, topic: str | None, weights: str, device: str, folder: Path) -> None:
    stream, clip = FlowStream(weights, device, read_bag_lens(source, topic) if source else None), None
    if source is None:
        clip = EventSimulator(_SEED, textures=2).clip(_SENSOR.width, _SENSOR.height, _SPEED, _TRAVEL_PX)
        title, messages = 'Simulated event camera', packets_of([clip.events], _SENSOR)
    else:
        title, messages = source.resolve().name, read_event_messages(source, topic)
    first = next(messages, None)
    start = takewhile(
        lambda timed: first and timed[0] < first[0] + _RECORDED_NS and stream.events < _RECORDED_EVENTS, messages
    )
    stream.warm_up()
    recording, began = Recording(title, chain([first], start) if first else (), stream), time.monotonic()
    flows = list(recording)
    rate = stream.events / (time.monotonic() - began) / 1e6
    write_flow_bag(folder / 'flow_bag', flows, FLOW_OUTPUTS)

    busiest = max(range(len(flows)), key=lambda index: len(flows[index][1].result))
    image, markers = (
        next(m for index, m in enumerate(read_bag(folder / 'flow_bag', BAG_NAMESPACE + name)) if index == busiest)
        for name in ('image', 'markers')
    )
    save_flow_picture(folder / 'flow.png', image.deserialized(), markers.deserialized(), title)

    result = Flow.joined([stamped.result for _, stamped in flows])
    click.echo(f'\nEvents    {recording.summary()} {rate:.2f} million a second on {stream.estimator.device}')
    click.echo(f'Flow      {np.median(np.hypot(*result.flow.T)):.0f} px/s across the edges, in the median')
    if clip is not None:
        score = score_flow(result, clip.flow)
        click.echo(
            f'Truth     {score.right_sign:.1%} have the right sign; the median error is {score.median_pee:.0f} px/s'
        )
    click.echo(f'\nPicture   {folder / "flow.png"}\nBag       {folder / "flow_bag"}')
