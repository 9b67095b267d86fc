"""The installed launch file under the real `ros2 launch`, which only a full ROS has."""

import re
import shutil
import subprocess

import pytest
from drivers import random_points
from live import Peer, Process
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2


@pytest.fixture(scope='module', autouse=True)
def _needs_ros2_launch(ros):
    if not shutil.which('ros2') or subprocess.run(['ros2', 'pkg', 'prefix', 'point_perception']).returncode:
        pytest.skip('needs the ros2 command and a sourced installation of this package')


def launch(**arguments):
    settings = [f'{name}:={value}' for name, value in arguments.items()]
    # Without -n, launch leaves passing on SIGINT to a terminal, which a test does not have.
    return Process(['ros2', 'launch', '-n', 'point_perception', 'lidar_classify.launch.py', *settings])


def test_arguments_reach_the_nodes(tmp_path):
    scan = tmp_path / "it's: #1 $(scan).bin"
    random_points(500).tofile(scan)
    params = tmp_path / 'params.yaml'
    settings = '{device: cuda, weights: gone, input_reliability: best_effort}'
    params.write_text(f'/**/lidar_classify: {{ros__parameters: {settings}}}')
    with (
        Peer() as peer,
        launch(
            namespace=peer.namespace,
            input='front/points',
            params_file=params,
            weights='default',
            device='cpu',
            use_sim_time='true',
            bag=scan,
            loop='true',
        ) as launched,
        peer.listening(PointCloud2, 'lidar_classify/output/pointcloud/labeled') as labeled,
        peer.listening(Clock, '/clock') as ticks,
    ):
        peer.watch(launched)
        peer.until(lambda: len(labeled) > 2 and ticks)
        status = peer.status()
        assert launched.interrupt() == 0
        assert launched.log.count('process has finished cleanly') == 2
    assert labeled[0].width == 500
    assert status['input'] == f'{peer.namespace}/front/points'
    assert (status['device'], status['input_reliability']) == ('cpu', 'best_effort')


@pytest.mark.parametrize(
    ('name', 'value', 'cause'),
    [
        ('bag', '2024', '2024 does not exist'),
        ('weights', 'gone.safetensors', r'FATAL.*gone\.safetensors'),
        ('params_file', 'gone.yaml', r'gone\.yaml does not exist'),
    ],
)
def test_a_bad_argument_fails_the_launch(tmp_path, name, value, cause):
    random_points(10).tofile(tmp_path / 'scan.bin')
    with launch(**{'bag': tmp_path, name: value}) as launched:
        assert launched.wait() != 0
        assert re.search(cause, launched.log)
