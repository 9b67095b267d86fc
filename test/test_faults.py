"""Faults that users have reported of other lidar nodes, against the real node. Layouts are in test_pointcloud2.py."""

import sys
import time
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from drivers import driver_cloud, random_points
from live import BEST_EFFORT, RELIABLE, ROOT, Peer
from numpy.testing import assert_array_equal
from rclpy.qos import ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from test_lidar_node import INPUT, answer, cloud_of, topic

from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header, time_message
from point_perception.formats.outputs import FILTERED, LABELED
from point_perception.formats.pointcloud2 import POINTCLOUD2, unpack_cloud, view_records
from point_perception.nodes.health import Health
from point_perception.nodes.lidar_classify_node import LidarClassifyNode
from point_perception.nodes.messages import new_ros_message
from point_perception.nodes.subscription import Input, MatchedSubscription
from point_perception.pipelines.scene import NO_LABEL

pytestmark = pytest.mark.usefixtures('ros')

POINTS = random_points(1000)


@pytest.fixture(scope='module')
def link(peer):
    """The node's input, and the lists of its labelled and filtered clouds."""
    with ExitStack() as stack:
        settings = ['-p', 'use_sim_time:=true', '-p', 'input_timeout_s:=3600.0', '-p', 'max_processing_ms:=60000.0']
        peer.watch(stack.enter_context(peer.start('lidar_classify_node', *settings, '-r', '/clock:=clock')))
        labeled, filtered = (stack.enter_context(peer.listening(PointCloud2, topic(o))) for o in (LABELED, FILTERED))
        publisher = stack.enter_context(peer.publishing(PointCloud2, INPUT))
        peer.until(lambda: labeled and filtered, lambda: publisher.publish(cloud_of(POINTS)))
        yield publisher, labeled, filtered


def answers(peer, link, cloud):
    publisher, labeled, filtered = link
    publisher.publish(cloud)
    return answer(peer, labeled, cloud), answer(peer, filtered, cloud)


def reported(peer, link, cloud, text):
    return peer.status(lambda status: text in status['message'], lambda: link[0].publish(cloud))


def test_a_cloud_of_99_percent_zeros_reports_its_valid_fraction(peer, link):
    points = POINTS * (np.arange(1000) < 10)[:, None]
    status = reported(peer, link, cloud_of(points, 'livox'), 'Only 10 of 1000 points')
    assert (status['level'], status['valid_fraction']) == (DiagnosticStatus.WARN, '0.01')
    labeled, filtered = answers(peer, link, cloud_of(points, 'livox'))
    assert_array_equal(view_records(labeled, 'out')['label'].ravel() != NO_LABEL, np.arange(1000) < 10)
    assert unpack_cloud(filtered, 'out').xyz.any(1).all()


@pytest.mark.parametrize('size', [1, 2, 20, 30])
def test_a_handful_of_points_is_labelled(peer, link, size):
    labeled, _ = answers(peer, link, cloud_of(POINTS[:size], 'livox'))
    assert (view_records(labeled, 'out')['label'] != NO_LABEL).sum() == labeled.width == size


def test_an_empty_cloud_with_the_wrong_fields_warns_and_is_not_remembered(peer, link):
    empty = cloud_of(POINTS[:0], 'carla_semantic')
    del empty.fields[:3]
    assert reported(peer, link, empty, 'empty cloud')['level'] >= DiagnosticStatus.WARN
    nothing, whole = answer(peer, link[1], empty), answers(peer, link, cloud_of(POINTS, 'ouster'))[0]
    assert (nothing.width, nothing.fields, nothing.point_step) == (0, whole.fields, whole.point_step)
    assert_array_equal(unpack_cloud(whole, 'out').points, POINTS)


def test_stamps_from_boot_the_future_or_a_loop_and_an_empty_frame_are_copied(peer, link):
    for header in (Header((2**31 - 1) * 10**9, 'lidar'), Header(7, 'lidar'), Header(0, 'lidar'), Header(5, '')):
        outputs = answers(peer, link, driver_cloud(new_ros_message, POINTS, header=header))
        assert [Header.of(output) for output in outputs] == [header, header]


def test_all_outputs_share_one_subscription_and_suit_rviz(peer, link):
    assert link[0].get_subscription_count() == 1
    (ours,) = peer.node.get_publishers_info_by_topic(peer.node.resolve_topic_name(topic(LABELED)))
    displays = yaml.safe_load((ROOT / 'config/lidar_classify.rviz').read_text())['Visualization Manager']['Displays']
    assert {display['Topic']['Reliability Policy'].upper() for display in displays} == {'RELIABLE'}
    assert ours.qos_profile.reliability == ReliabilityPolicy.RELIABLE


def test_a_fast_clock_starves_neither_results_nor_reports_and_is_no_stopwatch(peer, link):
    publisher, labeled, _ = link
    hours, before = count(1), len(labeled)

    def hundred_ticks_and_a_cloud():
        for _ in range(100):
            clock.publish(Clock(clock=time_message(new_ros_message, next(hours) * 3600 * 10**9)))
        publisher.publish(cloud_of(POINTS))

    def clock_readings():
        ours = (report for report in reports if report.status[0].name.startswith(peer.namespace[1:]))
        return {report.header.stamp.sec for report in ours}

    with peer.publishing(Clock, 'clock') as clock, peer.listening(DiagnosticArray, '/diagnostics') as reports:
        peer.until(lambda: len(clock_readings()) >= 3 and len(labeled) > before + 5, hundred_ticks_and_a_cloud)
    assert all(seconds % 3600 == 0 for seconds in clock_readings())
    assert 0 < float(peer.statuses[-1]['processing_ms_max']) < 3_600_000


@pytest.mark.parametrize(
    ('wanted', 'offered', 'used', 'why'),
    [
        ('auto', RELIABLE, 'RELIABLE', 'silent'),
        ('auto', BEST_EFFORT, 'BEST_EFFORT', 'read best effort'),
        ('best_effort', RELIABLE, 'BEST_EFFORT', 'read best effort'),
        ('reliable', BEST_EFFORT, 'RELIABLE', "best effort, which input_reliability 'reliable' cannot hear"),
    ],
)
def test_reliability_is_matched_or_forced_and_a_mismatch_is_named(wanted, offered, used, why):
    with Peer() as peer:
        peer.node.create_publisher(PointCloud2, 'points', offered)
        peer.until(lambda: peer.node.count_publishers('points'))
        subscription = MatchedSubscription(peer.node, Input('points', (POINTCLOUD2,), 'cloud', 5), wanted, print, print)
        subscription.follow_publishers()
        (info,) = peer.until(lambda: peer.node.get_subscriptions_info_by_topic(subscription.topic))
        assert info.qos_profile.reliability.name == used
        assert why in subscription.why_messages_are_missing()


def test_the_received_rate_is_reported():
    with Peer() as peer:
        health, before, after = Health(peer.node), [], []
        peer.status(meanwhile=health.publish)
        for _ in range(5):
            time.sleep(0.02)
            before.append(time.monotonic())
            health.received()
            after.append(time.monotonic())
        rate_hz = float(peer.status(lambda status: status['received'] == '5', health.publish)['input_rate_hz'])
    assert 4 / (after[-1] - before[0]) - 0.05 <= rate_hz <= 4 / (before[-1] - after[0]) + 0.05


def test_only_outputs_that_someone_reads_are_built(peer):
    node, called = LidarClassifyNode(), set()
    try:
        node.prepare()
        with peer.listening(PointCloud2, f'/{topic(FILTERED)}'):
            (publisher,) = (p for p in node.publishers if p.topic_name == f'/{topic(FILTERED)}')
            peer.until(publisher.get_subscription_count)
            sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
            node.process(Header(1, 'lidar'), Cloud(POINTS))
    finally:
        sys.setprofile(None)
        node.destroy_node()
    assert called & {'obstacle_cloud', 'labeled_cloud', 'segmentation_cloud', 'object_markers'} == {'obstacle_cloud'}
