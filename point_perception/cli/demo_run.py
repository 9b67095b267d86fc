"""The demo itself. Its figures and its picture come from the messages that arrived, not from a second run."""

import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError
from point_perception.formats.bags import typestore, write_bag
from point_perception.formats.cloud import Cloud
from point_perception.formats.outputs import FILTERED, LABELED, MARKERS, Output
from point_perception.formats.picture import save_picture
from point_perception.formats.pointcloud2 import view_records
from point_perception.formats.recordings import Frame
from point_perception.formats.shots import marker_objects
from point_perception.nodes.probe import Trial, probed_node
from point_perception.pipelines.scene import NO_LABEL, Scene

_TOPICS = {output: f'/lidar_classify/output/{output.topic}' for output in (LABELED, FILTERED, MARKERS)}


def run_demo(frames: Iterable[Frame], parameters: dict[str, object], folder: Path, title: str) -> None:
    latest: dict[Output, bytes] = {}

    def record(output: Output, data: bytes) -> None:
        latest[output] = data
        write(_TOPICS[output], time.time_ns(), data)

    types = {topic: output.type_name for output, topic in _TOPICS.items()}
    with probed_node(parameters, list(_TOPICS), record) as probe, write_bag(folder / 'bag', types) as write:
        trial = probe.play(frames)
    if len(latest) < len(_TOPICS):
        raise InputError('The node could not use any of the clouds. Its log, above, says why.')

    labeled, filtered, markers = (typestore().deserialize_cdr(latest[key], key.type_name) for key in _TOPICS)
    records = view_records(labeled, LABELED.topic).ravel()
    scene = _shown_scene(records, markers, tuple(probe.status['classes'].split()))
    save_picture(folder / 'demo.png', Cloud.from_records(records, LABELED.topic).xyz, scene, title=title)
    _print_timing(trial, probe.status)
    _print_counts(scene, view_records(filtered, FILTERED.topic).size)
    click.echo(f'\nPicture   {folder / "demo.png"}\nBag       {folder / "bag"}')


def _shown_scene(records: NDArray[Any], markers: Any, class_names: tuple[str, ...]) -> Scene:
    """As much of the Scene as RViz is sent: no obstacle mask, scores or hulls."""
    objects = marker_objects(markers)
    labels = records['label'].astype(np.uint8)
    return Scene(class_names, labels, records['probability'], labels != NO_LABEL, records['instance'], objects)


def _print_timing(trial: Trial, status: dict[str, str]) -> None:
    median, worst = np.percentile(trial.latencies_ms, [50, 100])
    click.echo(
        f'\nClouds    {trial.sent} played, {len(trial.arrivals)} labelled on {status["device"]}, '
        f'{status["skipped"]} skipped for a newer one, {status["rejected"]} rejected'
    )
    if trial.rate_hz:
        click.echo(f'Rate      {trial.rate_hz:.1f} Hz')
    click.echo(f'Latency   {median:.0f} ms median, {worst:.0f} ms at worst, topic to topic')


def _print_counts(scene: Scene, obstacle_points: int) -> None:
    counts = np.bincount(scene.labels, minlength=NO_LABEL + 1)
    click.echo(f'\nThe last cloud: {len(scene.labels):,} points, {obstacle_points:,} of them obstacles')
    for name, count in [*zip(scene.class_names, counts, strict=False), ('no label', counts[NO_LABEL])]:
        click.echo(f'  {name:<14}{count:>9,}')
    objects = Counter(thing.label for thing in scene.objects).most_common()
    click.echo(f'Objects   {", ".join(f"{count} {label}" for label, count in objects) or "none"}')
