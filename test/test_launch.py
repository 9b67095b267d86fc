"""The installed launch files under the real `ros2 launch`, which only a full ROS has."""

import re
import shutil
import subprocess
import sys

import faulty_gpu
import pytest
from drivers import driver_cloud, random_points
from live import BEST_EFFORT, Peer, Process
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2

from point_perception.nodes.messages import new_ros_message

CONCATENATED, STOCK = '/sensing/lidar/concatenated/pointcloud', '/perception/obstacle_segmentation'
OURS = '/perception/point_perception/lidar_classify/output'
# Autoware's launch files in small: the same arguments, and nodes with the same names and ends.
STOCK_LAUNCH = """<launch>
  <arg name="map_path"/>
  <arg name="use_sim_time" default="true"/>
  <arg name="rviz" default="true"/>
  <group>
    <push-ros-namespace namespace="perception/obstacle_segmentation"/>
    <node exec="{python}" args="{script}" name="common_ground_filter" output="screen">
      <remap from="input" to="/sensing/lidar/concatenated/pointcloud"/>
      <remap from="output" to="/perception/obstacle_segmentation/single_frame/pointcloud"/>
    </node>
    <arg name="input/detection12/channel" default="none"/>
    <arg name="input/detection12/objects" default="input/objects12"/>
    <log message="TRACKER $(var input/detection12/channel) $(var input/detection12/objects) $(var map_path)"/>
  </group>
</launch>"""
STOCK_NODE = """
import rclpy
from sensor_msgs.msg import PointCloud2
rclpy.init()
node = rclpy.create_node('stock', automatically_declare_parameters_from_overrides=True)
node.create_subscription(PointCloud2, 'input', node.create_publisher(PointCloud2, 'output', 1).publish, 1)
flag = node.get_parameter('input_channels.point_perception.flags.can_trust_extension')
print('TRUSTS', flag.value is not False, flush=True)
rclpy.spin(node)
"""


@pytest.fixture(scope='module', autouse=True)
def _needs_ros2_launch(ros):
    if not shutil.which('ros2') or subprocess.run(['ros2', 'pkg', 'prefix', 'point_perception']).returncode:
        pytest.skip('needs the ros2 command and a sourced installation of this package')


def launch(file='lidar_classify', *options, **arguments):
    settings = [f'{name}:={value}' for name, value in arguments.items()]
    # Without -n, launch leaves passing on SIGINT to a terminal, which a test does not have.
    return Process(['ros2', 'launch', '-n', *options, 'point_perception', f'{file}.launch.py', *settings])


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


def cloud(size):
    return driver_cloud(new_ros_message, random_points(size), 'nebula')


def test_beside_autoware_it_keeps_to_its_own_topics_and_comes_back_after_a_broken_context():
    with (
        Peer() as peer,
        launch('autoware', '--launch-prefix', f'{sys.executable} {faulty_gpu.__file__}') as launched,
        peer.listening(PointCloud2, f'{OURS}/pointcloud/filtered') as obstacles,
    ):
        peer.watch(launched)
        with peer.publishing(PointCloud2, CONCATENATED, BEST_EFFORT) as lidar:
            peer.until(lambda: obstacles, lambda: lidar.publish(cloud(100)))
            published = peer.node.get_publisher_names_and_types_by_node(
                'lidar_classify', '/perception/point_perception'
            )
            others = {name for name, _ in published if not name.startswith('/perception/point_perception/')}
            assert others == {'/diagnostics', '/parameter_events', '/rosout'}
            peer.until(lambda: 'exit code 70' in launched.log, lambda: lidar.publish(cloud(faulty_gpu.BROKEN_CONTEXT)))
            peer.until(lambda: 'Listening to' in launched.log.partition('started again')[2])
            obstacles.clear()
            peer.until(lambda: obstacles, lambda: lidar.publish(cloud(100)))
        assert launched.interrupt() == 0
        assert launched.log.count('process started') == 2


def test_a_bad_setting_is_not_respawned():
    with launch('autoware', params_file=__file__) as launched:
        launched.wait()
        assert launched.log.count('process started') == launched.log.count('exit code 1,') == 1


def test_the_overlay_takes_the_place_of_the_ground_filter_and_feeds_the_tracker(tmp_path):
    (tmp_path / 'stock.py').write_text(STOCK_NODE)
    (tmp_path / 'stock.launch.xml').write_text(STOCK_LAUNCH.format(python=sys.executable, script=tmp_path / 'stock.py'))
    settings = {'map_path': 'town', 'tracker_channel': 'true', 'point_perception/device': 'cpu'}
    with (
        Peer() as peer,
        launch('autoware_overlay', stock_launch=tmp_path / 'stock.launch.xml', **settings) as launched,
        peer.listening(PointCloud2, f'{STOCK}/single_frame/pointcloud') as obstacles,
    ):
        peer.watch(launched)
        with peer.publishing(PointCloud2, CONCATENATED) as lidar:
            peer.until(lambda: obstacles and 'TRUSTS' in launched.log, lambda: lidar.publish(cloud(100)))
            peer.until(lambda: peer.node.count_publishers(f'{STOCK}/replaced/output'))
            assert peer.node.count_subscribers(f'{STOCK}/replaced/input') == 1
            assert peer.node.count_publishers(f'{STOCK}/single_frame/pointcloud') == 1
            peer.until(lambda: peer.node.count_subscribers('/clock'))
        assert f'TRACKER point_perception {OURS}/objects town' in launched.log and 'TRUSTS False' in launched.log
        assert launched.log.count('process started') == 2
    assert obstacles[0].point_step == 16


def test_the_overlay_refuses_a_second_publisher_of_the_obstacles():
    with launch('autoware_overlay', stock_launch='unread.xml', use_cuda_ground_segmentation='true') as launched:
        assert launched.wait() != 0
        assert 'use_cuda_ground_segmentation' in launched.log and 'process started' not in launched.log
