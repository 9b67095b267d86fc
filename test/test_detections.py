"""vision_msgs over real DDS. Its libraries must be on the path when a process starts, so the peers are processes."""

import json
import math
import sys
from importlib.util import find_spec

import pytest
from drivers import HEADER, driver_cloud
from live import ROOT, Peer, Process
from message_packages import VISION_MSGS, build_message_package
from sensor_msgs.msg import PointCloud2

from point_perception import LidarClassifier
from point_perception.nodes.messages import new_ros_message
from point_perception.training.simulator import simulate_scan

LISTENER = """
import json, rclpy, sys
from vision_msgs.msg import Detection3DArray

def show(message):
    rows = []
    for detection in message.detections:
        (result,), center, size = detection.results, detection.bbox.center, detection.bbox.size
        assert detection.header == message.header and result.pose.pose == center
        position = center.position
        rows.append([result.hypothesis.class_id, result.hypothesis.score, position.x, position.y, position.z,
                     size.x, size.y, size.z, center.orientation.z, center.orientation.w])
    print('RECEIVED', json.dumps([message.header.frame_id, message.header.stamp.nanosec, rows]))
    sys.exit()

rclpy.init()
node = rclpy.create_node('listener')
node.create_subscription(Detection3DArray, sys.argv[1], show, 1)
rclpy.spin(node)
"""

TALKER = """
import rclpy, sys
sys.path.append(sys.argv[2])
from drivers import HEADER, random_points, scene_for, scene_object
from point_perception.formats.outputs import DETECTIONS
from point_perception.nodes.messages import message_class, new_ros_message

scene = scene_for(random_points(1), [scene_object('bus', (8, 2, 1), (12, 2.5, 3), 0.5, 0.75)])
rclpy.init()
node = rclpy.create_node('talker')
publisher = node.create_publisher(message_class(DETECTIONS.type_name), sys.argv[1], 1)
node.create_timer(0.1, lambda: publisher.publish(DETECTIONS.build(new_ros_message, HEADER, None, scene)))
rclpy.spin(node)
"""


@pytest.fixture(scope='module')
def with_vision_msgs(ros, tmp_path_factory):
    if find_spec('vision_msgs'):
        return {}
    return build_message_package(tmp_path_factory.mktemp('vision_msgs'), 'vision_msgs', VISION_MSGS)


def received(listener):
    assert listener.wait() == 0
    frame_id, nanosec, rows = json.loads(listener.log.partition('RECEIVED')[2].splitlines()[0])
    assert (frame_id, nanosec) == (HEADER.frame_id, HEADER.stamp_ns % 10**9)
    return rows


def test_a_detection_carries_the_label_score_and_box(with_vision_msgs):
    with (
        Process([sys.executable, '-c', TALKER, '/known_detections', ROOT / 'test'], **with_vision_msgs),
        Process([sys.executable, '-c', LISTENER, '/known_detections'], **with_vision_msgs) as listener,
    ):
        assert received(listener) == [['bus', 0.75, 8, 2, 1, 12, 2.5, 3, math.sin(0.25), math.cos(0.25)]]


def test_the_node_publishes_the_objects_that_the_library_finds(with_vision_msgs):
    points = simulate_scan(1, 'hdl64').points
    objects = LidarClassifier()(points).objects
    assert objects
    cloud = driver_cloud(new_ros_message, points)
    with Peer() as peer, peer.start('lidar_classify_node', **with_vision_msgs) as node:
        peer.watch(node)
        command = [sys.executable, '-c', LISTENER, f'{peer.namespace}/lidar_classify/output/detections']
        with (
            Process(command, **with_vision_msgs) as listener,
            peer.publishing(PointCloud2, 'lidar_classify/input/pointcloud') as publisher,
        ):
            peer.until(lambda: listener.popen.poll() is not None, lambda: publisher.publish(cloud))
            rows = received(listener)
        assert 'apt install' not in node.log
    assert [row[0] for row in rows] == [thing.label for thing in objects]
    assert [row[2] for row in rows] == pytest.approx([thing.center[0] for thing in objects])
