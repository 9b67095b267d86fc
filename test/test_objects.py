"""Clusters, boxes and hulls."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, distance_matrix

from point_perception import LidarClassifier
from point_perception.geometry.cpu.components import components
from point_perception.geometry.cpu.outlines import grouped, hulls, l_shape_yaws
from point_perception.pipelines.boxes import fit_objects
from point_perception.pipelines.clusters import Clusters
from point_perception.pipelines.lidar import LidarSettings
from point_perception.pipelines.scene import OBJECT_LABELS
from point_perception.training.object_metrics import ObjectScore, overlaps
from point_perception.training.simulator import simulate_scan


@pytest.fixture(scope='module')
def streets(classifier):
    scans = [simulate_scan(seed, 'hdl64') for seed in range(5_000_000, 5_000_008)]
    return [(scan, classifier(scan.points)) for scan in scans]


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def test_plain_components_match_scipy():
    points = np.unique(np.random.default_rng(0).integers(-12, 12, (300, 3)) * [1, 1, 0], axis=0) * 0.6
    count, expected = connected_components(distance_matrix(points, points) < 1)
    ours = components(points, 0.0)
    assert len(set(ours)) == len(set(zip(ours, expected, strict=True))) == count


def test_two_heaps_come_apart_at_a_thin_bridge():
    heaps = np.random.default_rng(0).normal(0, 0.2, (200, 3)) + np.repeat([[0, 0, 0], [3, 0, 0]], 100, 0)
    points = np.r_[heaps, np.linspace([0, 0, 0], [3, 0, 0], 10)]
    assert len(set(components(points, 0.0))) == 1
    ours = components(points, 0.5)
    assert len(set(ours[:100])) == len(set(ours[100:200])) == 1 and ours[0] != ours[100]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(-4, 4)), min_size=1, max_size=30))
def test_hulls_match_qhull(corners):
    xy = np.float32(corners)
    hull, sizes = hulls(xy, *grouped(np.zeros(len(xy), np.int32), 1))
    hull = hull[: sizes[0]]
    if np.linalg.matrix_rank(xy - xy[0]) < 2:
        assert {tuple(corner) for corner in hull} == {min(corners), max(corners)}
    else:
        assert cross(hull, np.roll(hull, -1, 0)).sum() / 2 == pytest.approx(ConvexHull(xy).volume)


def car_seen(yaw, middle, sides):
    """Points on the rear and on the first metres of the left side of a car of 4.4 by 1.8 m."""
    outline = np.r_[-2.2 + 1j * np.linspace(-0.9, 0.9, 40), np.linspace(-2.2, -2.2 + sides, 60) + 0.9j]
    xy = outline * np.exp(1j * yaw) + middle
    xyz = np.c_[xy.real, xy.imag, np.resize([0, 1.3], 100)].astype(np.float32)
    group = np.zeros(100, np.int32)
    clusters = Clusters(group, l_shape_yaws(xyz, *grouped(group, 1)), np.array([0.2]), None)
    return fit_objects(xyz, np.zeros(3), clusters, ['car'], [1.0])[0]


@pytest.mark.parametrize('yaw', [-0.4, 0, 0.3, 0.9])
def test_an_l_shape_gives_the_car(yaw):
    car = car_seen(yaw, 10 - 6j, 4.4)
    assert car.yaw == pytest.approx(yaw, abs=0.02)
    assert [*car.center, *car.size] == pytest.approx([10, -6, 0.55, 4.4, 1.8, 1.5], abs=0.06)


def test_a_car_seen_from_behind_grows_away_from_the_sensor():
    car = car_seen(0, 15, 0.1)
    assert abs(car.yaw) < 0.05 and car.center[0] - car.size[0] / 2 == pytest.approx(12.8, abs=0.05)
    assert car.size[0] > 3.5


def test_boxes_and_hulls_hold_their_points(streets):
    scan, scene = streets[0]
    assert scene.obstacle[scene.instances >= 0].all() and len(scene.objects) > 10
    for number, found in enumerate(scene.objects):
        assert found.label in OBJECT_LABELS and 0 < found.score <= 1
        xyz = scan.points[scene.instances == number, :3]
        along = ((xyz - found.center)[:, :2] @ [1, 1j]) * np.exp(-1j * found.yaw)
        assert (np.abs(np.c_[along.real, along.imag, xyz[:, 2] - found.center[2]]) <= found.size / 2 + 1e-4).all()
        edges = np.roll(found.footprint, -1, 0) - found.footprint
        assert len(edges) >= 3 and (cross(edges, xyz[:, None, :2] - found.footprint) > -1e-4).all()


def test_road_users_are_found_in_unseen_streets(streets):
    score = ObjectScore()
    for scan, scene in streets:
        score.add(scan.points[:, :3], scan.labels, np.zeros((0, 8)), scene)
    assert score.f1('vehicle') > 85 and score.f1('person') > 75 and score.f1('two_wheeler') > 65


def test_people_side_by_side_come_apart(streets):
    close = []
    for scan, scene in streets:
        people = scan.boxes[(scan.boxes[:, 1] == 30) & (np.hypot(*scan.boxes[:, 2:4].T) < 25)]
        paired = people[(distance_matrix(people[:, 2:4], people[:, 2:4]) < 0.9).sum(1) > 1, 0].astype(int)
        found = overlaps(scene.instances, len(scene.objects), scan.labels.astype(np.int64))
        close += [one in found.labels[found.iou > 0.5] >> 16 for one in paired if (scan.labels >> 16 == one).sum() > 40]
    assert len(close) >= 10 and np.mean(close) > 0.8


def test_a_car_comes_apart_from_a_hedge_that_touches_it(classifier, streets):
    scan, _ = streets[0]
    cars = scan.boxes[scan.boxes[:, 1] == 10]
    instance, _, x, y, z, length, width, height, yaw = cars[np.hypot(cars[:, 2], cars[:, 3]).argmin()]
    leaves = np.random.default_rng(0).uniform([-6, width / 2 + 0.1, -height / 2], [6, width / 2 + 1, 1], (4000, 3))
    side = np.sign((complex(x, y) * np.exp(-1j * yaw)).imag)  # behind the car, as the sensor sees it
    xy = (leaves[:, 0] + 1j * side * leaves[:, 1]) * np.exp(1j * yaw) + complex(x, y)
    scene = classifier(np.r_[scan.points[:, :3], np.c_[xy.real, xy.imag, leaves[:, 2] + z]])
    truth = np.r_[scan.labels >> 16 == instance, np.zeros(len(xy), bool)]
    number = np.bincount(scene.instances[truth] + 1).argmax() - 1
    assert scene.objects[number].label == 'car' and scene.objects[number].size[0] < length + 1
    assert (scene.instances[-len(xy) :] == number).mean() < 0.05


def test_objects_can_be_turned_off(streets):
    scan, with_objects = streets[0]
    scene = LidarClassifier(settings=LidarSettings(objects=False))(scan.points)
    assert not scene.objects and (scene.instances == -1).all() and (scene.obstacle == with_objects.obstacle).all()
