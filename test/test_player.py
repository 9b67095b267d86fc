import pytest
from drivers import random_points
from live import Peer
from numpy.testing import assert_array_equal
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2

from point_perception.formats.pointcloud2 import unpack_cloud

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
        peer.until(lambda: len(clouds) > 6 and len(ticks) > 6)
        assert player.interrupt() == 0
    assert {tick.clock.nanosec for tick in ticks} == {cloud.header.stamp.nanosec for cloud in clouds}


def test_a_bad_path_fails_without_waiting_for_a_subscriber(tmp_path):
    with Peer() as peer, peer.start('player_node', '-p', f'path:={tmp_path}') as player:
        assert player.wait() == 1
        assert 'holds neither scans' in player.log
