"""The real node over real DDS. Event types must be on the path when a process starts, so drivers are processes."""

import pickle
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import yaml
from event_drivers import ARRAY, HEIGHT, PACKET, WIDTH, edge_events, in_packets, serialized, store
from live import ROOT, Peer, Process
from numpy.testing import assert_array_equal
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from point_perception.formats.event_messages import packet_of, serialize_packet
from point_perception.formats.flow_messages import FLOW_OUTPUTS
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import view_records
from point_perception.geometry.event_layout import Sensor
from point_perception.nodes.backlog import Backlog
from point_perception.pipelines.events import Events
from point_perception.pipelines.flow import FlowEstimator

TYPES, EVENTS, DEEP = store(), edge_events(), QoSProfile(depth=100)
# Sends through the real message class, so that the bytes on the wire are the middleware's own.
DRIVER = """
import pickle, rclpy, sys, time
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from point_perception.nodes.messages import message_class

topic, type_name, reliability, messages = pickle.load(open(sys.argv[1], 'rb'))
kind = message_class(type_name)
messages = [deserialize_message(data, kind) for data in messages]
rclpy.init()
node = rclpy.create_node('driver')
publisher = node.create_publisher(kind, topic, QoSProfile(depth=1000, reliability=ReliabilityPolicy[reliability]))
while not publisher.get_subscription_count():
    time.sleep(0.05)
time.sleep(0.5)
for message in messages:
    publisher.publish(message)
try:
    time.sleep(600)
except KeyboardInterrupt:
    node.destroy_node()
"""


@pytest.fixture(scope='module')
def peer(ros, extra_messages):
    """With a node that is patient enough never to thin its output on a busy machine."""
    with Peer() as peer, peer.start('event_flow_node', '-p', 'max_latency_ms:=60000') as node:
        peer.watch(node)
        peer.status(lambda status: status['input_reliability'] == 'reliable')
        yield peer


def driver(peer, folder, kind, messages, reliability='RELIABLE'):
    topic = f'{peer.namespace}/event_flow/input/events'
    (folder / 'messages').write_bytes(pickle.dumps((topic, kind, reliability, messages)))
    return Process([sys.executable, '-c', DRIVER, folder / 'messages'])


def packets(kind=PACKET):
    return [serialized(TYPES, kind, part, seq) for seq, part in enumerate(in_packets(EVENTS))]


def rows_of(peer, clouds, count):
    peer.until(lambda: sum(cloud.width for cloud in clouds) >= count)
    return np.concatenate([view_records(cloud, '').ravel() for cloud in clouds])


@pytest.mark.parametrize(('kind', 'reliability'), [(ARRAY, 'RELIABLE'), (PACKET, 'BEST_EFFORT')])
def test_it_finds_the_type_and_publishes_the_librarys_flow(peer, tmp_path, kind, reliability):
    with (
        peer.listening(PointCloud2, 'event_flow/output/flow', DEEP) as clouds,
        peer.listening(Image, 'event_flow/output/image', DEEP) as images,
        peer.listening(MarkerArray, 'event_flow/output/markers', DEEP) as markers,
        driver(peer, tmp_path, kind, packets(kind), reliability),
    ):
        rows = rows_of(peer, clouds, EVENTS.size)
        peer.until(lambda: len(images) == len(markers) == len(clouds))
    assert_array_equal(np.c_[rows['flow_x'], rows['flow_y']], FlowEstimator(WIDTH, HEIGHT)(*EVENTS).flow)
    assert clouds[3].header == images[3].header == markers[3].markers[0].header
    assert (images[3].width, images[3].header.frame_id) == (WIDTH, 'camera') and markers[3].markers[0].points


def test_it_counts_faults_goes_on_and_takes_a_calibration(peer, tmp_path):
    good, parts = packets(), in_packets(EVENTS)
    outside = serialized(TYPES, PACKET, Events.of([0, 1], [WIDTH, 5], [5, HEIGHT], [0, 1]))
    unreadable = [serialized(TYPES, PACKET, parts[0], **fault) for fault in ({'width': 0}, {'encoding': 'evt9'})]
    messages = [*unreadable, outside, *good[:20], *good[23:], *good]  # the bag loops
    info = CameraInfo(width=WIDTH, height=HEIGHT, k=[80.0, 0, 47, 0, 80, 31, 0, 0, 1], d=[-0.2, 0.0, 0.0, 0.0, 0.0])
    with (
        peer.publishing(CameraInfo, 'event_flow/input/camera_info') as infos,
        peer.listening(PointCloud2, 'event_flow/output/flow', DEEP) as clouds,
    ):
        before = peer.status(meanwhile=lambda: infos.publish(info))
        with driver(peer, tmp_path, PACKET, messages):
            peer.until(lambda: clouds, meanwhile=lambda: infos.publish(info))
            rows = rows_of(peer, clouds, 2 * EVENTS.size - sum(part.size for part in parts[20:23]))
            after = peer.status()
    assert [int(after[key]) - int(before[key]) for key in ('lost', 'rejected', 'events_outside')] == [3, 2, 2]
    assert any("'evt9' cannot be read" in status['message'] for status in peer.statuses)
    assert_array_equal(rows['flow_x'][-EVENTS.size :], FlowEstimator(WIDTH, HEIGHT)(*EVENTS).flow[:, 0])
    assert rows['undistorted_x'][0] < -2 and after['calibrated'] == 'True'


def test_the_player_sends_a_file_as_event_packets(peer, tmp_path):
    np.savez(tmp_path / 'a.npz', t=EVENTS.t_us, x=EVENTS.x, y=EVENTS.y, p=EVENTS.polarity, width=WIDTH, height=HEIGHT)
    settings = '-p', f'path:={tmp_path}/a.npz', '-p', 'kind:=events', '-r', '~/output/events:=event_flow/input/events'
    with peer.listening(PointCloud2, 'event_flow/output/flow', DEEP) as clouds, peer.start('player_node', *settings):
        assert_array_equal(rows_of(peer, clouds, EVENTS.size)['x'], EVENTS.x)
    assert clouds[0].header.frame_id == 'event_camera'


def test_under_load_it_thins_evenly_and_reports_the_share(ros, extra_messages, tmp_path):
    rng, sensor = np.random.default_rng(0), Sensor(640, 480)
    flood = Events.of(np.arange(1_500_000) // 25, *rng.integers([640, 480, 2], size=(1_500_000, 3)).T)
    parts = in_packets(flood, 1000)
    messages = [serialize_packet(packet_of(Header(1, 'camera'), sensor, part, seq)) for seq, part in enumerate(parts)]
    with (
        Peer() as peer,
        peer.start('event_flow_node', '-p', 'max_latency_ms:=20', '-p', 'device:=cpu'),
        peer.listening(PointCloud2, 'event_flow/output/flow', DEEP) as clouds,
        driver(peer, tmp_path, PACKET, messages),
    ):
        status = peer.status(lambda s: int(s['processed']) + int(s['skipped']) == len(messages) and int(s['flows']))
        rows = rows_of(peer, clouds, int(status['flows']))
    assert 0 < float(status['flow_share']) < 0.5
    assert np.histogram2d(rows['x'], rows['y'], 2)[0].min() > 0.2 * len(rows)


def test_the_backlog_is_bounded_in_age_and_size_and_affords_less_as_it_ages():
    backlog = Backlog(latency_s=1000)
    assert backlog.affordable_flows(time.monotonic() - 900) < backlog.affordable_flows(time.monotonic()) / 5
    assert sum(backlog.put(number, 2**27) for number in range(10)) == 9
    assert backlog.take(0)[1] == 9
    backlog = Backlog(latency_s=0.001)
    backlog.put('old', 1)
    time.sleep(0.01)
    assert (backlog.put('new', 1), backlog.take(0)[1], backlog.take(0)) == (1, 'new', None)


def test_the_configs_and_the_manual_agree_with_the_node():
    displays = yaml.safe_load((ROOT / 'config/event_flow.rviz').read_text())['Visualization Manager']['Displays']
    assert {(display['Topic']['Value'], display['Class'].split('/')[-1]) for display in displays} == {
        (f'event_flow/output/{output.topic}', output.type_name.split('/')[-1]) for output in FLOW_OUTPUTS
    }
    rows = re.findall(r'    # (.*)\n +(\w+): (.*)', (ROOT / 'config/event_flow.param.yaml').read_text())
    manual = (ROOT / 'docs/flow.md').read_text()
    assert len(rows) == 6 and all(f'| `{name}` | `{value}` | {comment} |' in manual for comment, name, value in rows)


@pytest.mark.parametrize('name', ['event_flow', 'perception'])
def test_the_launch_files_start_their_nodes(ros, extra_messages, tmp_path, name):
    if not shutil.which('ros2') or subprocess.run(['ros2', 'pkg', 'prefix', 'point_perception']).returncode:
        pytest.skip('needs the ros2 command and a sourced installation of this package')
    np.savez(tmp_path / 'a.npz', t=EVENTS.t_us, x=EVENTS.x, y=EVENTS.y, p=EVENTS.polarity, width=WIDTH, height=HEIGHT)
    camera = {'camera_model': 'pinhole', 'intrinsics': [80, 80, 47, 31], 'resolution': [WIDTH, HEIGHT]}
    (tmp_path / 'a.yaml').write_text(str({'cam0': {**camera, 'distortion_model': 'none', 'distortion_coeffs': []}}))
    topic, bag = ('events', 'event_bag') if name == 'perception' else ('input', 'bag')
    with Peer() as peer:
        settings = [f'namespace:={peer.namespace}', f'{topic}:=left/events', f'{bag}:={tmp_path}/a.npz', 'loop:=true']
        command = ['ros2', 'launch', '-n', 'point_perception', f'{name}.launch.py', f'calibration:={tmp_path}/a.yaml']
        with Process(command + settings) as launched, peer.listening(PointCloud2, 'event_flow/output/flow') as clouds:
            peer.watch(launched)
            nodes = {'event_flow', 'event_player', *['lidar_classify', 'lidar_normals'] * (name == 'perception')}
            peer.until(lambda: len(clouds) > 20 and nodes <= set(peer.node.get_node_names()))
            assert launched.interrupt() == 0
            assert launched.log.count('process has finished cleanly') == len(nodes)
    assert 'undistorted_x' in view_records(clouds[0], '').dtype.names
