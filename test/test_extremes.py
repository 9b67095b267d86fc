"""Limits, and the inputs on which neighbour searches and grids blow up. benchmarks/extremes.py times the latter."""

import array
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from drivers import HEADER, driver_cloud, random_points
from live import ROOT, environment
from numpy.testing import assert_array_equal
from packaging.requirements import Requirement

from benchmarks.extremes import CLOUDS, EVENTS, SENSOR, cost
from point_perception import FlowEstimator, NormalEstimator
from point_perception.errors import InputError
from point_perception.formats.bags import new_bag_message
from point_perception.formats.event_codecs import MAX_PACKET_EVENTS, Mono
from point_perception.formats.pointcloud2 import pack_points, unpack_cloud
from point_perception.nodes.messages import new_ros_message
from point_perception.pipelines.clusters import MAX_OBJECTS
from point_perception.pipelines.limits import MAX_POINTS
from point_perception.pipelines.scene import NO_LABEL

MOST_MB = 500  # a grid over the outlier's extent, or all pairs of the identical points, would take terabytes


@pytest.fixture(scope='module')
def normals():
    estimator = NormalEstimator()
    estimator.warm_up()
    return estimator


@contextmanager
def allocating_under(most_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()


def lean(pipeline, *arguments):
    result, _, megabytes = cost(pipeline, *arguments)
    assert megabytes < MOST_MB
    return result


def test_a_million_identical_points(classifier, normals):
    classifier.warm_up()
    points = CLOUDS['a million identical']()
    scene = lean(classifier, points)
    assert len(scene.labels) == 10**6 and len(np.unique(scene.labels)) == 1 and scene.labels[0] != NO_LABEL
    assert lean(normals, points).found == 0


@pytest.mark.parametrize('name', ['all ground', 'an outlier at 1e30'])
def test_bare_ground_with_and_without_an_outlier(classifier, normals, name):
    classifier.warm_up()
    points = CLOUDS[name]()
    outlier = points[:, 0] > 1e29
    scene, result = lean(classifier, points), lean(normals, points)
    assert scene.obstacle[outlier].all() and scene.obstacle.mean() < 0.01 and not scene.objects
    assert_array_equal(scene.labels == NO_LABEL, outlier)
    assert np.isnan(result.normals[outlier]).all() and np.median(result.normals[~outlier, 2]) > 0.999


@pytest.mark.parametrize('name', EVENTS)
def test_events_without_motion(name):
    estimator, events = FlowEstimator(*SENSOR), EVENTS[name]()
    estimator.warm_up()
    result = lean(estimator, *events)
    assert len(result) == len(events[0]) and np.isfinite(result.flow).all()
    assert np.median(result.confidence) < 0.15


def test_posts_beyond_the_most_objects_stay_obstacles(classifier):
    places = np.mgrid[-30:30:2.4, -30:30:2.4].reshape(2, -1).T
    posts = np.random.default_rng(0).uniform([0, 0, -1.2], [0.2, 0.2, 0], (len(places), 40, 3))
    posts[..., :2] += places[:, None]
    scene = classifier(np.r_[posts.reshape(-1, 3), CLOUDS['all ground']()[::4]])
    assert len(scene.objects) == MAX_OBJECTS < len(places)
    assert scene.obstacle[: 40 * len(places)].all()


def test_points_beyond_the_most_voxels_are_the_farthest_and_stay_obstacles(classifier, monkeypatch, caplog):
    monkeypatch.setattr('point_perception.pipelines.lidar.MAX_VOXELS', 2000)
    points = random_points(5000)
    scene, distance = classifier(points), np.linalg.norm(points[:, :3], axis=1)
    left = scene.labels == NO_LABEL
    assert 2000 <= (~left).sum() < 2100 and distance[~left].max() < distance[left].min() + 1
    assert scene.obstacle[left].all() and 'stay obstacles' in caplog.text


MANY_SIZES = """
import torch
from benchmarks.extremes import cost
from point_perception.models.layers import fused_linear
def multiply(sizes):
    for rows in sizes:
        fused_linear(torch.ones(rows, 32), torch.ones(32, 32), None, True)
multiply(range(1, 550))
print(cost(multiply, range(550, 1300))[2])
"""


def test_the_kernel_caches_of_the_cpu_stay_small_whatever_the_sizes():
    variables = {name: value for name, value in environment().items() if 'CACHE_CAPACITY' not in name}
    assert float(subprocess.check_output([sys.executable, '-c', MANY_SIZES], env=variables)) < 80  # uncapped, 230


def test_arrays_over_the_limit_are_refused_before_they_are_copied(classifier, normals):
    points = np.broadcast_to(np.float32(1), (MAX_POINTS + 1, 3))
    for pipeline in (classifier, normals):
        with allocating_under(2**20), pytest.raises(InputError, match='5,000,001 points, and the limit is 5,000,000'):
            pipeline(points)


def test_a_message_over_the_limit_is_refused_before_it_is_copied():
    message = driver_cloud(new_bag_message, random_points(1), 'isaac')
    message.width, message.data = MAX_POINTS + 1, np.zeros(12 * (MAX_POINTS + 1), np.uint8)
    with allocating_under(2**20), pytest.raises(InputError, match='5,000,001 points, and the limit is 5,000,000'):
        unpack_cloud(message, '/points')


def test_an_event_packet_over_the_limit_is_refused_before_it_is_copied():
    payload = np.zeros(8 * (MAX_PACKET_EVENTS + 1), np.uint8).data
    with allocating_under(2**20), pytest.raises(InputError, match='over 20,000,000 events'):
        Mono().decode(payload)


def test_a_40_mb_cloud_is_packed_with_one_copy_and_no_work_for_each_byte():
    points, calls = np.ones((2_500_000, 4), np.float32), []
    pack_points(new_ros_message, HEADER, points[:1])  # imports
    with allocating_under(1.2 * points.nbytes):
        sys.setprofile(lambda *_: calls.append(None))
        try:
            message = pack_points(new_ros_message, HEADER, points)
        finally:
            sys.setprofile(None)
    assert len(calls) < 10_000
    assert isinstance(message.data, array.array) and (message.data.typecode, len(message.data)) == ('B', 40_000_000)


def test_installing_leaves_either_numpy_alone():
    (line,) = (line for line in (ROOT / 'requirements.txt').read_text().splitlines() if line.startswith('numpy'))
    assert all(version in Requirement(line).specifier for version in ('1.26.4', '2.2.0'))
