import sys
import threading
from contextlib import ExitStack

import pytest
from drivers import random_points
from live import Peer, Process
from message_packages import message_packages
from numpy.testing import assert_array_equal
from rclpy.serialization import deserialize_message
from recorded import command, record
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2

from point_perception.formats.bags import read_bag
from point_perception.formats.messages import Header
from point_perception.formats.outputs import LIDAR_OUTPUTS
from point_perception.formats.pointcloud2 import unpack_cloud
from point_perception.nodes.messages import message_class
from point_perception.nodes.playback import Tick, paced
from point_perception.training.simulator import simulate_scan

pytestmark = pytest.mark.usefixtures('ros')

POINTS = random_points(30)


@pytest.fixture
def scans(tmp_path):
    for count in (10, 20, 30):
        POINTS[:count].tofile(tmp_path / f'{count}.bin')
    return tmp_path


def test_it_waits_for_a_subscriber_plays_every_cloud_and_ends(scans):
    with Peer() as peer, peer.start('player_node', '-p', f'path:={scans}') as player:
        peer.until(lambda: 'as soon as something subscribes' in player.log)
        with peer.listening(PointCloud2, 'player/output/pointcloud') as clouds:
            peer.until(lambda: len(clouds) == 3)
        assert player.wait() == 0
    assert [cloud.width for cloud in clouds] == [10, 20, 30]
    assert_array_equal(unpack_cloud(clouds[-1], 'played').points, POINTS)


def test_it_loops_and_drives_the_clock(scans):
    settings = ['-p', f'path:={scans}', '-p', 'loop:=true', '-p', 'publish_clock:=true', '-r', '/clock:=clock']
    with (
        Peer() as peer,
        peer.start('player_node', *settings) as player,
        peer.listening(Clock, 'clock') as ticks,
        peer.listening(PointCloud2, 'player/output/pointcloud') as clouds,
    ):
        peer.watch(player)
        peer.until(lambda: len(clouds) > 6 and len({tick.clock.nanosec for tick in ticks}) > 8)
        assert player.interrupt() == 0
    assert {tick.clock.nanosec for tick in ticks} == set(range(10**8, 3 * 10**8 + 1, 25 * 10**6))


def test_a_bad_path_fails_without_waiting_for_a_subscriber(tmp_path):
    with Peer() as peer, peer.start('player_node', '-p', f'path:={tmp_path}') as player:
        assert player.wait() == 1
        assert 'holds neither scans' in player.log


def test_pace_follows_the_rate():
    frames, waits = [Tick(0), Tick(10**12), Tick(3 * 10**12)], []

    class Stopping(threading.Event):
        def wait(self, timeout):
            waits.append(timeout)

    assert list(paced(frames, Stopping(), rate=2)) == frames
    assert waits == pytest.approx([0, 500, 1500], abs=100)


def test_play_refuses_a_topic_that_the_bag_lacks(tmp_path):
    assert 'It has /lidar' in command('play', record(tmp_path / 'bag', [POINTS]), '--topic', '/points', status=1)


def test_a_bag_gives_the_same_messages_played_into_the_node_as_offline(tmp_path):
    points = simulate_scan(1, 'vlp16').points
    bag = record(tmp_path / 'bag', [points[::2], points[1::2], points[::3]])
    command('classify', bag, '-o', tmp_path / 'offline', '--target-frame', 'base_link')
    with message_packages(), Peer() as peer, ExitStack() as stack:
        peer.watch(stack.enter_context(peer.start('lidar_classify_node', '-p', 'target_frame:=base_link')))
        live = {
            output: stack.enter_context(
                peer.listening(message_class(output.type_name), f'lidar_classify/output/{output.topic}')
            )
            for output in LIDAR_OUTPUTS
        }
        to = f'{peer.namespace}/lidar_classify/input/pointcloud'
        play = [sys.executable, '-m', 'point_perception', 'play', bag, '--to', to, '--rate', '0.37', '--loop']
        peer.watch(stack.enter_context(Process(play)))

        def by_stamp(messages):
            return {Header.of(getattr(m, 'markers', [m])[0]).stamp_ns: m for m in messages}

        # It loops until every cloud has come through, whichever ones a busy node skips.
        peer.until(lambda: all(len(by_stamp(messages)) == 3 for messages in live.values()))
        for output, messages in live.items():
            stored = read_bag(tmp_path / 'offline', f'/lidar_classify/output/{output.topic}')
            offline = [deserialize_message(message.data, message_class(output.type_name)) for message in stored]
            assert by_stamp(offline) == by_stamp(messages), output.topic
