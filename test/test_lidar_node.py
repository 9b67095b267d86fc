"""The real node, in its own process, over real DDS."""

import re
import signal
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import count

import numpy as np
import pytest
import torch
import yaml
from diagnostic_msgs.msg import DiagnosticStatus
from drivers import LAYOUTS, driver_cloud
from live import BEST_EFFORT, RELIABLE, ROOT, Peer, Process
from numpy.testing import assert_array_equal
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import LaserScan, PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from point_perception import LidarClassifier
from point_perception.formats.messages import Header
from point_perception.formats.outputs import FILTERED, LABELED, MARKERS
from point_perception.formats.pointcloud2 import unpack_cloud, view_records
from point_perception.formats.recordings import frames_of
from point_perception.nodes.messages import new_ros_message
from point_perception.pipelines.scene import NO_LABEL
from point_perception.training.simulator import simulate_scan

pytestmark = pytest.mark.usefixtures('ros')

INPUT = 'lidar_classify/input/pointcloud'
STAMPS = count(10**9)


def topic(output):
    return f'lidar_classify/output/{output.topic}'


def cloud_of(points, layout='robosense', **shape):
    return driver_cloud(new_ros_message, points, layout, header=Header(next(STAMPS), 'lidar_top'), **shape)


def answer(peer, messages, cloud):
    return peer.until(lambda: next((message for message in messages if message.header == cloud.header), None))


@pytest.fixture(scope='module')
def scan():
    points = simulate_scan(1, 'hdl64').points[::4]
    points = points[: len(points) // 16 * 16].copy()
    points[:, 3] = (points[:, 3] * 255).round()
    points[:3, :3] = [[np.nan] * 3, [np.inf] * 3, [0] * 3]
    return points


@pytest.fixture(scope='module')
def node(peer):
    # Simulated time with no /clock is the harder case: nothing in the node may wait for it.
    with peer.start('lidar_classify_node', '-p', 'use_sim_time:=true') as process:
        peer.watch(process)
        peer.until(lambda: 'Listening to' in process.log)
        yield process


@pytest.fixture
def link(peer, node, scan):
    """A publisher and the lists of what comes back, once all of them are connected."""
    with ExitStack() as stack:
        labeled = stack.enter_context(peer.listening(PointCloud2, topic(LABELED)))
        filtered = stack.enter_context(peer.listening(PointCloud2, topic(FILTERED)))
        markers = stack.enter_context(peer.listening(MarkerArray, topic(MARKERS)))
        publisher = stack.enter_context(peer.publishing(PointCloud2, INPUT))
        peer.until(lambda: labeled and filtered and markers, lambda: publisher.publish(cloud_of(scan[:64])))
        yield publisher, labeled, filtered, markers


def test_it_says_what_it_runs_and_subscribes_only_when_warm(node):
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    assert re.search(f'Running on {device}.*Licence of the weights: .*NC.*Warming up.*Listening to', node.log, re.S)


def test_outputs_are_what_the_library_gives(peer, link, scan):
    publisher, labeled, filtered, markers = link
    scene = LidarClassifier()(scan)
    publisher.publish(cloud := cloud_of(scan, 'velodyne', height=16))
    records = view_records(answer(peer, labeled, cloud), 'out').ravel()
    assert_array_equal(records['label'], scene.labels)
    assert_array_equal(records['instance'], scene.instances)
    assert_array_equal(unpack_cloud(answer(peer, filtered, cloud), 'out').points, scan[scene.obstacle])
    assert 0.05 < scene.obstacle.mean() < 0.95
    assert scene.objects
    shown = peer.until(lambda: markers[-1].markers[0].header == cloud.header and markers[-1].markers)
    assert [box.ns for box in shown if box.type == Marker.CUBE] == [thing.label for thing in scene.objects]


def test_every_driver_layout_comes_back_in_order(peer, link, scan):
    publisher, labeled, *_ = link
    for layout in LAYOUTS:
        publisher.publish(cloud := cloud_of(scan[:800], layout, height=16))
        records = view_records(answer(peer, labeled, cloud), 'out').ravel()
        assert_array_equal(records['y'], scan[:800, 1], layout)
        assert (records['label'][:3] == NO_LABEL).all() and (records['label'][3:] != NO_LABEL).any(), layout


def test_malformed_clouds_get_one_error_a_diagnostic_and_no_output(peer, node, link, scan):
    publisher, labeled, filtered, _ = link
    flat = cloud_of(scan[:64])
    del flat.fields[2]
    rejected = int(peer.status()['rejected'])
    status = peer.status(lambda status: int(status['rejected']) >= rejected + 3, lambda: publisher.publish(flat))
    assert status['level'] == DiagnosticStatus.ERROR
    assert "has no field 'z'" in status['message']
    assert 1 <= node.log.count("has no field 'z'") < int(status['rejected']) - rejected

    publisher.publish(good := cloud_of(scan[:64]))
    assert answer(peer, labeled, good).width == 64
    assert flat.header not in [message.header for message in labeled + filtered]


def test_map_coordinates_keep_their_precision_or_raise_a_warning(peer, node, link, scan):
    publisher, labeled, *_ = link
    points = scan[3:] + np.array([5e5, 5.4e6, 300, 0])
    publisher.publish(cloud := cloud_of(points, 'float64'))
    records = view_records(answer(peer, labeled, cloud), 'out').ravel()
    assert_array_equal(records['y'], points[:, 1])
    assert (records['label'] != NO_LABEL).mean() > 0.99
    peer.until(lambda: 'is in map coordinates' in node.log)


def test_a_wrong_topic_or_type_is_pointed_out(peer, node):
    elsewhere = peer.node.create_publisher(PointCloud2, 'rslidar_points', 1)
    assert 'Nothing publishes it' in peer.status(lambda status: '/rslidar_points' in status['message'])['message']
    peer.node.destroy_publisher(elsewhere)
    flat = peer.node.create_publisher(LaserScan, INPUT, 1)
    peer.status(lambda status: 'It carries sensor_msgs/msg/LaserScan' in status['message'])
    peer.node.destroy_publisher(flat)


def test_an_empty_cloud_gives_empty_outputs(peer, link, scan):
    publisher, labeled, filtered, _ = link
    publisher.publish(empty := PointCloud2(header=cloud_of(scan[:1]).header))
    assert (answer(peer, labeled, empty).width, answer(peer, filtered, empty).point_step) == (0, 16)


def test_a_blind_sensor_is_a_fault_and_not_an_all_clear(peer, link, scan):
    publisher, labeled, filtered, _ = link
    blind = cloud_of(np.zeros((64, 4)))
    status = peer.status(lambda status: 'sensor fault' in status['message'], lambda: publisher.publish(blind))
    assert status['level'] == DiagnosticStatus.ERROR
    publisher.publish(good := cloud_of(scan[:64]))
    answer(peer, filtered, good)
    assert answer(peer, labeled, blind).width == 64
    assert blind.header not in [message.header for message in filtered]


def test_a_burst_ends_with_its_newest_cloud_and_leaves_no_backlog(peer, link, scan):
    publisher, labeled, *_ = link
    burst = [cloud_of(scan) for _ in range(30)]
    for cloud in burst:
        publisher.publish(cloud)
    answer(peer, labeled, burst[-1])
    stamps = [Header.of(message).stamp_ns for message in labeled if message.width == len(scan)]
    assert stamps == sorted(stamps)
    assert len(stamps) < len(burst)


def test_silence_is_a_fault_that_the_next_clouds_clear(peer, link, scan):
    publisher, *_ = link
    assert peer.status(lambda status: 'silent' in status['message'])['level'] == DiagnosticStatus.ERROR
    status = peer.status(lambda s: s['level'] != DiagnosticStatus.ERROR, lambda: publisher.publish(cloud_of(scan[:64])))
    assert float(status['input_rate_hz']) > 0


@pytest.mark.parametrize('qos', [RELIABLE, BEST_EFFORT], ids=['reliable', 'best_effort'])
@pytest.mark.parametrize('megabytes', [2, 14])
def test_large_clouds_go_in_from_a_stock_publisher_and_out_to_stock_subscribers(peer, node, scan, megabytes, qos):
    points = np.resize(scan, (megabytes * 10**6 // 48, 4))
    cloud = cloud_of(points, 'ouster')
    with peer.listening(PointCloud2, topic(LABELED), qos) as labeled, peer.publishing(PointCloud2, INPUT) as publisher:
        peer.until(lambda: len(labeled) >= 3, lambda: publisher.publish(cloud))
    assert_array_equal(unpack_cloud(labeled[-1], 'out').points, points)


def test_a_best_effort_driver_is_heard_and_its_missing_clouds_are_explained(peer, node, scan, tmp_path):
    if 'fastrtps' not in get_rmw_implementation_identifier():
        pytest.skip('the profile is for Fast DDS')
    with (
        peer.listening(PointCloud2, topic(LABELED)) as labeled,
        peer.publishing(PointCloud2, INPUT, BEST_EFFORT) as publisher,
    ):
        small, large = cloud_of(scan[:64]), cloud_of(np.resize(scan, (170_000, 4)), 'ouster')
        peer.until(lambda: labeled, lambda: publisher.publish(small))
        status = peer.status(lambda status: 'PROFILES_FILE' in status['message'], lambda: publisher.publish(large))
    (profile,) = re.findall(r'FASTRTPS_DEFAULT_PROFILES_FILE=(.*\.xml)', status['message'])
    assert profile in node.log

    (tmp_path / 'cloud').write_bytes(next(frames_of([np.resize(scan, (130_000, 4))])).data)
    command = [sys.executable, '-c', BEST_EFFORT_DRIVER, f'{peer.namespace}/{INPUT}', tmp_path / 'cloud']
    with (
        Process(command, FASTRTPS_DEFAULT_PROFILES_FILE=profile),
        peer.listening(PointCloud2, topic(LABELED)) as labeled,
    ):
        peer.until(lambda: sum(message.width == 130_000 for message in labeled) >= 5)
        assert peer.status()['input_reliability'] == 'best_effort'


BEST_EFFORT_DRIVER = """
import pathlib, rclpy, rclpy.qos, sensor_msgs.msg, sys
rclpy.init()
node = rclpy.create_node('driver')
publisher = node.create_publisher(sensor_msgs.msg.PointCloud2, sys.argv[1], rclpy.qos.qos_profile_sensor_data)
node.create_timer(0.1, lambda: publisher.publish(pathlib.Path(sys.argv[2]).read_bytes()))
rclpy.spin(node)
"""


def test_parameters_are_declared_as_config_and_docs_say(peer, node):
    def call(service, name, **request):
        client = peer.node.create_client(service, f'lidar_classify/{name}')
        peer.until(client.service_is_ready)
        return peer.until(client.call_async(service.Request(**request)).result)

    config = (ROOT / 'config/lidar_classify.param.yaml').read_text()
    manual = (ROOT / 'docs/node.md').read_text()
    defaults = yaml.safe_load(config)['/**']['ros__parameters']
    declared = set(call(ListParameters, 'list_parameters').result.names)
    assert declared - {'use_sim_time', 'start_type_description_service'} == set(defaults)

    values = call(GetParameters, 'get_parameters', names=list(defaults)).values
    descriptors = call(DescribeParameters, 'describe_parameters', names=list(defaults)).descriptors
    for (name, default), value, descriptor in zip(defaults.items(), values, descriptors, strict=True):
        assert default == {bool: value.bool_value, float: value.double_value, str: value.string_value}[type(default)]
        comment, written = re.search(f'# (.*)\n +{name}: (.*)', config).groups()
        assert descriptor.description and comment.startswith(descriptor.description)
        shown = '[as listed](autoware.md#the-segmentation-cloud)' if name == 'class_mapping' else f'`{written}`'
        assert f'| `{name}` | {shown} | {comment} |' in manual
        if isinstance(default, float):
            (limits,) = descriptor.floating_point_range
            assert comment.endswith(f'From {limits.from_value:g} to {limits.to_value:g}.')


@pytest.mark.skipif(find_spec('vision_msgs') is not None, reason='vision_msgs is installed')
def test_a_missing_message_package_is_named_once(node):
    assert len(re.findall(r'sudo apt install ros-\w+-vision-msgs', node.log)) == 1


@pytest.mark.parametrize('moment', ['Warming up', 'Listening to'])
def test_sigint_even_twice_exits_zero(moment):
    with Peer() as peer, peer.start('lidar_classify_node', '-p', 'max_range_m:=80') as process:
        peer.watch(process)
        peer.until(lambda: moment in process.log)
        process.popen.send_signal(signal.SIGINT)
        assert process.interrupt() == 0
        assert 'Traceback' not in process.log


@pytest.mark.parametrize(
    ('setting', 'cause'),
    [
        ('device:=cuda', 'CUDA'),
        ('weights:=nowhere.safetensors', 'nowhere.safetensors'),
        ('object_weights:=gone.safetensors', 'gone.safetensors'),
        ('class_mapping:=road=8', "'sidewalk' has no entry"),
        ('max_range_m:=5', "'max_range_m' must be a number from 10 to 400"),
        ('input_reliability:=fast', 'one of auto, reliable, best_effort'),
    ],
)
def test_a_bad_setting_stops_the_node_with_its_cause(setting, cause):
    with Peer() as peer, peer.start('lidar_classify_node', '-p', setting, CUDA_VISIBLE_DEVICES='') as process:
        assert process.wait() == 1
        assert cause in process.log
        assert 'Traceback' not in process.log
