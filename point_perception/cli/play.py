"""`point-perception play`"""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import click


@click.command()
@click.argument('source', metavar='INPUT', type=click.Path(exists=True, path_type=Path))
@click.option('--topic', help='Which topic to play, if the bag has several.')
@click.option('--to', metavar='TOPIC', help="Where to publish.  [default: the bag's topic, or /points or /events]")
@click.option('--rate', default=1.0, type=click.FloatRange(0.001, 1000), help='How many times as fast as recorded.')
@click.option('--loop', is_flag=True, help='Start again at the end.')
@click.option('--clock', is_flag=True, help='Publish /clock, for nodes with use_sim_time.')
def play(source: Path, topic: str | None, to: str | None, rate: float, loop: bool, clock: bool) -> None:
    """Publish the clouds or events of a bag or of files, and the bag's TF, once something subscribes.

    It needs ROS 2, but not rosbag2.
    """
    if find_spec('rclpy') is None:
        raise click.ClickException('Playing needs ROS 2. Source it first.')

    from point_perception.formats.bags import cloud_topic, refuse_topic_of_files, topic_types
    from point_perception.formats.event_recordings import event_topic, holds_events
    from point_perception.formats.layouts import is_bag

    refuse_topic_of_files(source, topic)
    kind, output, usual = ('events',) * 3 if holds_events(source, topic) else ('clouds', 'pointcloud', 'points')
    if is_bag(source):
        topic = event_topic(source, topic_types(source), topic) if kind == 'events' else cloud_topic(source, topic)
    settings = {'path': str(source), 'topic': topic or '', 'kind': kind, 'rate': rate, 'loop': loop}
    command = [sys.executable, '-m', 'point_perception.nodes.player_node', '--ros-args']
    command += ['-r', f'~/output/{output}:=/{(to or topic or usual).lstrip("/")}']
    for name, value in {**settings, 'publish_clock': clock}.items():
        command += ['-p', f'{name}:={json.dumps(value, ensure_ascii=False)}']
    os.execv(sys.executable, command)
