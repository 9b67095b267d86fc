"""The normals node, in its own process, over real DDS; its messages; and its launch file."""

import shutil
import subprocess

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticStatus
from drivers import HEADER, driver_cloud
from live import ROOT, Peer, Process
from numpy.testing import assert_allclose, assert_array_equal
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from point_perception.formats.cloud import Cloud
from point_perception.formats.normal_messages import normal_markers
from point_perception.formats.pointcloud2 import view_records
from point_perception.nodes.messages import new_ros_message
from point_perception.pipelines.normals import NormalEstimator
from point_perception.training.normal_clouds import yard_scan

pytestmark = pytest.mark.usefixtures('ros')

INPUT = 'lidar_normals/input/pointcloud'
NORMALS, MARKERS = 'lidar_normals/output/pointcloud/normals', 'lidar_normals/output/markers'


@pytest.fixture(scope='module')
def scan():
    xyz = yard_scan(np.random.default_rng(5), 'vlp16', 0.02).xyz[:8000]
    xyz[:2] = [[np.nan] * 3, [0] * 3]
    return np.c_[xyz, np.arange(len(xyz)) % 200].astype(np.float32)


@pytest.fixture(scope='module')
def peer(ros):
    with Peer() as peer, peer.start('lidar_normals_node', '-p', 'device:=cpu') as node:
        peer.watch(node)
        yield peer
        assert node.interrupt() == 0


def ends_of(markers):
    (marker,) = markers.markers
    return np.reshape([(point.x, point.y, point.z) for point in marker.points], (-1, 2, 3))


def test_an_organized_cloud_gets_pcl_normals_in_its_own_shape(peer, scan):
    cloud = driver_cloud(new_ros_message, scan, 'ouster', height=16, row_padding=8)
    with (
        peer.listening(PointCloud2, NORMALS) as clouds,
        peer.listening(MarkerArray, MARKERS) as markers,
        peer.publishing(PointCloud2, INPUT) as publisher,
    ):
        peer.until(lambda: clouds and markers, lambda: publisher.publish(cloud))
    message, expected = clouds[0], NormalEstimator(device='cpu')(scan)
    assert (message.header, message.height, message.width) == (cloud.header, 16, 500)
    assert message.row_step * 16 == len(message.data) and not message.is_dense
    records = view_records(message, NORMALS).ravel()
    assert_array_equal(np.c_[records['x'], records['y'], records['z'], records['intensity']], scan)
    assert_allclose(np.c_[records['normal_x'], records['normal_y'], records['normal_z']], expected.normals, atol=0.02)
    assert_allclose(records['curvature'], expected.curvature, atol=1e-5)
    assert_allclose(records['confidence'], expected.confidence, atol=0.02)
    assert (markers[0].markers[0].type, markers[0].markers[0].header) == (Marker.LINE_LIST, cloud.header)
    assert 300 < len(ends_of(markers[0])) <= 2000


def test_a_blind_sensor_is_reported(peer):
    blind = driver_cloud(new_ros_message, np.zeros((64, 4), np.float32))
    with peer.listening(MarkerArray, MARKERS) as markers, peer.publishing(PointCloud2, INPUT) as publisher:
        status = peer.status(lambda status: 'None of the 64' in status['message'], lambda: publisher.publish(blind))
        peer.until(lambda: markers and markers[-1].markers[0].action == Marker.DELETE, lambda: publisher.publish(blind))
    assert status['level'] != DiagnosticStatus.OK


def test_the_config_files_match_the_node(peer):
    listed = yaml.safe_load((ROOT / 'config/lidar_normals.param.yaml').read_text())['/**']['ros__parameters']
    listed.pop('device')
    client = peer.node.create_client(GetParameters, 'lidar_normals/get_parameters')
    peer.until(client.service_is_ready)
    answers = []
    # A reply can be lost while discovery is still under way, so the question is asked until one comes.
    answer = peer.until(
        lambda: next((answer for answer in answers if answer.done()), None),
        lambda: answers.append(client.call_async(GetParameters.Request(names=[*listed]))),
    )
    assert [*map(parameter_value_to_python, answer.result().values)] == [*listed.values()]
    displays = yaml.safe_load((ROOT / 'config/lidar_normals.rviz').read_text())['Visualization Manager']['Displays']
    assert {display['Topic']['Value'] for display in displays} == {NORMALS, MARKERS}


def test_a_bad_viewpoint_stops_the_node(peer):
    with peer.start('lidar_normals_node', '-r', '__node:=other', '-p', 'viewpoint:=above') as node:
        assert node.wait() != 0
        assert "Parameter 'viewpoint' must be 'auto' or 'X Y Z', not 'above'" in node.log


@pytest.mark.parametrize('scale', [0.001, 1])
def test_markers_are_thinned_and_sized_to_the_cloud(scan, scale):
    cloud = Cloud(scan[:, :3] * np.float32(scale))
    result = NormalEstimator(device='cpu')(cloud.xyz)
    ends = ends_of(normal_markers(new_ros_message, HEADER, cloud, result, lines=200))
    assert 60 < len(ends) <= 200
    rows = [np.flatnonzero((cloud.xyz == start).all(1))[0] for start in ends[:, 0]]
    length = np.linalg.norm(ends[0, 1] - ends[0, 0])
    assert 0.05 < length / scale < 1
    assert_allclose((ends[:, 1] - ends[:, 0]) / length, result.normals[rows], atol=1e-4)


def test_the_launch_file_plays_a_scan_through_the_node(scan, tmp_path):
    if not shutil.which('ros2') or subprocess.run(['ros2', 'pkg', 'prefix', 'point_perception']).returncode:
        pytest.skip('needs the ros2 command and a sourced installation of this package')
    np.save(tmp_path / 'scan.npy', scan)
    (tmp_path / 'params.yaml').write_text("/**: {ros__parameters: {viewpoint: '1, 2, -30'}}")
    command = ['ros2', 'launch', '-n', 'point_perception', 'lidar_normals.launch.py', 'loop:=true']
    command += [f'bag:={tmp_path / "scan.npy"}', f'params_file:={tmp_path / "params.yaml"}']
    with (
        Peer() as peer,
        Process([*command, f'namespace:={peer.namespace}']) as launched,
        peer.listening(PointCloud2, NORMALS) as clouds,
    ):
        peer.watch(launched)
        peer.until(lambda: clouds)
        assert peer.status(lambda status: 'viewpoint' in status)['viewpoint'] == '1.00 2.00 -30.00'
        assert launched.interrupt() == 0
    assert clouds[0].width == len(scan)
