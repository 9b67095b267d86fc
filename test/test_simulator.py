from itertools import combinations

import numpy as np
import pytest

from point_perception.errors import InputError
from point_perception.training.simulator import SENSORS, simulate_drive, simulate_scan
from point_perception.training.simulator.materials import Label
from point_perception.training.simulator.shapes import rotation


@pytest.fixture(scope='module')
def scans():
    return [simulate_scan(seed, sensor) for seed, sensor in enumerate(SENSORS)]


def within(box, xyz, margin_m):
    return (np.abs((xyz - box[2:5]) @ rotation(box[8])) < box[5:8] / 2 + margin_m).all(1)


def test_every_sensor_gives_usable_returns(scans):
    for scan in scans:
        assert scan.points.dtype == np.float32 and scan.labels.dtype == np.uint32
        assert scan.points.shape == (len(scan.labels), 4) and len(scan.labels) > 3000
        assert np.isfinite(scan.points).all()
        assert scan.points[:, 3].min() >= 0 and scan.points[:, 3].max() <= 1


def test_every_label_occurs_and_no_other(scans):
    assert set(np.unique(np.concatenate([scan.labels & 0xFFFF for scan in scans]))) == set(Label)


def test_road_users_and_debris_alone_have_instances(scans):
    counted = [label for label in Label if label.is_road_user or label == Label.DEBRIS]
    for scan in scans:
        assert np.array_equal(scan.labels >> 16 > 0, np.isin(scan.labels & 0xFFFF, counted))


def test_boxes_hold_their_points_and_stay_apart(scans):
    for scan in scans:
        for box in scan.boxes:
            points = scan.points[scan.labels == (int(box[0]) << 16 | int(box[1])), :3]
            assert within(box, points, margin_m=0.8).all()
        assert not any(within(a, b[None, 2:5], 0).any() for a, b in combinations(scan.boxes, 2))


def test_the_road_lies_one_sensor_height_down():
    for seed in range(3):
        scan = simulate_scan(seed, 'os0_32')
        road = scan.points[scan.labels == Label.ROAD, :3]
        nearest = road[np.argsort(np.hypot(road[:, 0], road[:, 1]))[:500]]
        assert np.median(nearest[:, 2]) == pytest.approx(-scan.sensor_height_m, abs=0.12)


def test_a_seed_fixes_the_scan(scans):
    again = simulate_scan(0, next(iter(SENSORS)))
    assert np.array_equal(again.points, scans[0].points) and np.array_equal(again.labels, scans[0].labels)


def test_a_drive_passes_the_same_people():
    frames = list(simulate_drive(0, frames=2, sensor='hdl32'))
    before, after = ({box[0]: box[2] for box in scan.boxes if box[1] == Label.PERSON} for scan in frames)
    assert np.median([after[key] - before[key] for key in before.keys() & after.keys()]) == pytest.approx(-0.6, abs=0.2)


def test_an_unknown_sensor_is_refused_with_the_choices():
    with pytest.raises(InputError, match='hdl64'):
        simulate_scan(0, 'sonar')
