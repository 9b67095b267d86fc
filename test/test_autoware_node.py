"""One node, set up as on a vehicle, over real DDS with the real layouts of Autoware's, TF's and vision messages."""

import time
from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace

import faulty_gpu
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from drivers import driver_cloud, tf_message
from live import BEST_EFFORT, Peer
from numpy.testing import assert_allclose, assert_array_equal
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import PointCloud2

from point_perception.formats.autoware_classes import DEFAULT_CLASS_MAPPING
from point_perception.formats.messages import Header
from point_perception.formats.outputs import DETECTIONS, FILTERED, LABELED, OBJECTS, SEGMENTATION
from point_perception.formats.pointcloud2 import unpack_cloud, view_records
from point_perception.formats.transforms import TF_MESSAGE
from point_perception.nodes.messages import message_class, new_ros_message
from point_perception.training.simulator import simulate_scan

STAMPS = count(10**9, 10**6)
MOUNT = np.float32([1, 0, 2])  # of an upside-down lidar in base_link
FLIP = np.float32([1, -1, -1])
OWN_POINTS = 300


@pytest.fixture(scope='module')
def scan():
    """In the frame of the lidar. It starts with the vehicle's bonnet, and ends with a no-return and a far return."""
    points = simulate_scan(1, 'hdl64').points[::8].copy()
    points[:OWN_POINTS, :3] = np.random.default_rng(0).uniform([0.5, -0.8, -1], [2, 0.8, -0.5], (OWN_POINTS, 3))
    points[-2:, :3] = [[0, 0, 0], [900, 0, -2]]
    points[:, :3] *= FLIP
    points[:, 3] = (points[:, 3] * 255).round()
    return points


@pytest.fixture(scope='module')
def stack(ros, extra_messages, scan):
    settings = {
        'target_frame': 'base_link',
        'ego_box': '-1 3.5 -1 1 0.5 1.9',
        'class_mapping': DEFAULT_CLASS_MAPPING.replace('FLAT_SURFACE', '42'),
        'max_stall_s': 0.5,
        'max_age_s': 0.5,
    }
    arguments = [word for name, value in settings.items() for word in ('-p', f'{name}:={value!r}')]
    with ExitStack() as exits:
        peer = exits.enter_context(Peer())
        tf = message_class(TF_MESSAGE)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        mount = tf_message(new_ros_message, 'base_link', 'lidar', MOUNT, (180, 0, 0))
        peer.node.create_publisher(tf, '/tf_static', latched).publish(mount)
        node = exits.enter_context(peer.start('lidar_classify_node', *arguments, through=[faulty_gpu.__file__]))
        peer.watch(node)
        heard = {
            output: exits.enter_context(
                peer.listening(message_class(output.type_name), f'lidar_classify/output/{output.topic}')
            )
            for output in (FILTERED, OBJECTS, SEGMENTATION, DETECTIONS, LABELED)
        }
        lidar = exits.enter_context(peer.publishing(PointCloud2, 'lidar_classify/input/pointcloud'))
        stack = SimpleNamespace(
            peer=peer, node=node, heard=heard, lidar=lidar, tf=peer.node.create_publisher(tf, '/tf', 100)
        )
        peer.until(lambda: all(heard.values()), lambda: send(stack, scan[-500:]))
        yield stack


def send(stack, points, frame='lidar', stamp_ns=None):
    header = Header(stamp_ns or next(STAMPS), frame)
    stack.lidar.publish(driver_cloud(new_ros_message, points, 'nebula', header=header))
    return header.stamp_ns


def answer(stack, output, stamp_ns):
    return next((message for message in stack.heard[output] if Header.of(message).stamp_ns == stamp_ns), None)


def results(stack, points):
    stamp_ns = send(stack, points)
    return {output: stack.peer.until(lambda o=output: answer(stack, o, stamp_ns)) for output in stack.heard}


def test_an_upside_down_lidar_gives_upright_results_without_the_vehicle(stack, scan, classifier):
    out = results(stack, scan)
    assert {message.header.frame_id for message in out.values()} == {'base_link'}
    upright = unpack_cloud(out[LABELED], 'out').points
    assert_allclose(np.delete(upright, -2, 0)[:, :3], np.delete(scan, -2, 0)[:, :3] * FLIP + MOUNT, atol=1e-4)
    assert np.isnan(upright[-2, :3]).all()

    world = upright[OWN_POINTS:]
    scene = classifier(world)
    assert 0.05 < scene.obstacle.mean() < 0.95 and scene.obstacle[-1] and scene.objects
    assert_array_equal(unpack_cloud(out[FILTERED], 'out').points, world[scene.obstacle])
    assert_array_equal(view_records(out[LABELED], 'out')['instance'][0], [-1] * OWN_POINTS + [*scene.instances])
    ids = view_records(out[SEGMENTATION], 'out')['class_id'][0]
    assert (ids[:OWN_POINTS] == 255).all()
    assert_array_equal(ids[OWN_POINTS:] == 42, scene.labels < 3)

    header = Header.of(out[OBJECTS])
    for output in (OBJECTS, DETECTIONS):
        expected = output.build(new_ros_message, header, None, scene)
        assert out[output] == deserialize_message(serialize_message(expected), type(expected))
    for thing, found in zip(scene.objects, out[DETECTIONS].detections, strict=True):
        (result,), box = found.results, found.bbox
        assert (result.hypothesis.class_id, result.hypothesis.score) == (thing.label, thing.score)
        assert (box.center.position.y, box.size.x) == (thing.center[1], thing.size[0])
    assert 'apt install' not in stack.node.log
    stack.peer.until(lambda: stack.tf.get_subscription_count() == 0)


def test_the_objects_have_the_hash_that_the_tracker_expects(stack):
    (info,) = stack.peer.node.get_publishers_info_by_topic(f'{stack.peer.namespace}/lidar_classify/output/objects')
    if not hasattr(info, 'topic_type_hash'):
        pytest.skip('Humble has no type hashes')
    assert bytes(info.topic_type_hash.value).hex().startswith('2facd6b1')


def test_a_moving_mount_is_followed_through_a_loop_of_the_bag(stack, scan):
    def play():
        send(stack, scan[-1:], 'arm', stamp_ns)
        for offset_ns, x in ((-(10**7), 0), (10**7, 2 * reach)):
            stack.tf.publish(tf_message(new_ros_message, 'base_link', 'arm', (x, 0, 0), stamp_ns=stamp_ns + offset_ns))

    for stamp_ns, reach in ((900 * 10**9, 3), (500 * 10**9, 5)):
        moved = stack.peer.until(lambda at=stamp_ns: answer(stack, LABELED, at), play)
        assert unpack_cloud(moved, 'out').xyz[0, 0] == 900 + reach


def test_a_frame_that_tf_lacks_is_a_fault_with_no_output(stack, scan):
    stamps = []
    status = stack.peer.status(
        lambda status: "frame 'nowhere' to 'base_link'" in status['message'],
        lambda: stamps.append(send(stack, scan[-500:], 'nowhere')),
    )
    assert status['level'] == DiagnosticStatus.ERROR
    results(stack, scan[-500:])
    assert not any(answer(stack, output, stamp_ns) for output in stack.heard for stamp_ns in stamps)


def test_a_sensor_that_sees_only_the_vehicle_gives_no_all_clear(stack, scan):
    stamp_ns = send(stack, scan[:OWN_POINTS])
    stack.peer.until(lambda: answer(stack, LABELED, stamp_ns))
    results(stack, scan[-500:])
    assert [output for output in stack.heard if answer(stack, output, stamp_ns)] == [LABELED]
    assert 'in the ego box: a sensor fault' in stack.node.log


def test_timing_topics_and_stale_stamps(stack, scan):
    kind, peer = message_class('autoware_internal_debug_msgs/msg/Float64Stamped'), stack.peer
    with (
        peer.listening(kind, 'lidar_classify/debug/processing_time_ms', BEST_EFFORT) as processing,
        peer.listening(kind, 'lidar_classify/debug/pipeline_latency_ms') as latency,
        peer.listening(kind, 'lidar_classify/debug/cyclic_time_ms') as cycle,
    ):
        stamp_ns = time.time_ns() - 3600 * 10**9
        peer.until(
            lambda: processing and cycle and len(latency) > 1, lambda: send(stack, scan[-500:], 'lidar', stamp_ns)
        )
    assert processing[-1].data > 0 and cycle[-1].data > 0
    assert latency[-1].data == pytest.approx(3.6e6, rel=0.1)
    assert 'beyond max_age_s (0.5)' in stack.node.log


def test_a_second_publisher_of_the_obstacles_is_pointed_out(stack):
    rival = stack.peer.node.create_publisher(PointCloud2, f'lidar_classify/output/{FILTERED.topic}', 1)
    stack.peer.until(lambda: 'filtered has a second publisher' in stack.node.log)
    assert stack.peer.node.destroy_publisher(rival)


def test_a_hanging_gpu_is_a_fault(stack, scan):
    send(stack, scan[-faulty_gpu.HANG :])
    stack.peer.until(lambda: 'over max_stall_s (0.5)' in stack.node.log)
    assert results(stack, scan[-500:])[LABELED].width == 500


def test_it_goes_on_after_running_out_of_memory(stack, scan):
    causes = {size: str(error)[:30] for size, error in faulty_gpu.OUT_OF_MEMORY.items()}
    for size, cause in {**causes, faulty_gpu.HOST_MEMORY: "can't allocate memory"}.items():
        stamp_ns = send(stack, scan[-size:])
        stack.peer.until(lambda cause=cause: cause in stack.node.log)
        assert results(stack, scan[-500:])[LABELED].width == 500
        assert not any(answer(stack, output, stamp_ns) for output in stack.heard)


def test_a_broken_cuda_context_ends_the_process(stack, scan):
    """The last test of this file, for that reason."""
    send(stack, scan[-faulty_gpu.BROKEN_CONTEXT :])
    assert stack.node.wait() == 70
    assert 'illegal memory access' in stack.node.log
