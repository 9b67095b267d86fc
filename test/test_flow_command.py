"""`point-perception flow`, its messages and the calibration."""

import dataclasses
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner
from event_drivers import ARRAY, HEIGHT, PACKET, STAMP_NS, VELOCITY, WIDTH, edge_events, in_packets, serialized, store
from numpy.testing import assert_allclose, assert_array_equal
from rosbags import rosbag1, rosbag2

from point_perception.cli.flow import flow
from point_perception.errors import InputError
from point_perception.formats.bags import new_bag_message, read_bag, serialize
from point_perception.formats.calibration import CAMERA_INFO, read_calibration
from point_perception.formats.flow_messages import wheel_colors
from point_perception.formats.pointcloud2 import view_records
from point_perception.geometry.event_layout import Sensor
from point_perception.pipelines.events import Events, Flow
from point_perception.pipelines.flow import FlowEstimator
from point_perception.pipelines.lens import Lens

EVENTS = edge_events()
LENS = Lens(Sensor(WIDTH, HEIGHT), (80.0, 84.0), (47.0, 31.0), 'plumb_bob', (-0.3, 0.1, 1e-05, -0.002, 0.0))
ROS_YAML = """image_width: 96
image_height: 64
camera_matrix: {rows: 3, cols: 3, data: [80, 0, 47, 0, 84, 31, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.3, 0.1, 1e-05, -0.002, 0]}
"""
KALIBR_YAML = """cam0:
  camera_model: pinhole
  intrinsics: [80, 84, 47, 31]
  distortion_model: radtan
  distortion_coeffs: [-0.3, 0.1, 1.0e-05, -0.002]
  resolution: [96, 64]
"""


def run(*arguments):
    return CliRunner().invoke(flow, [*map(str, arguments)], catch_exceptions=False).output


def record(path, kind=PACKET, lens=None, skip=()):
    is_ros1 = path.suffix == '.bag'
    types = store(is_ros1)
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8) as bag:
        topic = bag.add_connection('/camera/events', kind, typestore=types)
        if lens:
            matrix = np.array([80, 0, 47, 0, 84, 31, 0, 0, 1.0])
            fields = {'k': matrix, 'd': np.array(lens.coefficients), 'distortion_model': lens.model}
            info = new_bag_message(CAMERA_INFO, width=lens.sensor.width, height=HEIGHT, **fields)
            bag.write(
                bag.add_connection('/camera/camera_info', CAMERA_INFO, typestore=types), 1, serialize(info, CAMERA_INFO)
            )
        for seq, part in enumerate(in_packets(EVENTS)):
            if seq not in skip:
                bag.write(topic, STAMP_NS + seq, serialized(types, kind, part, seq))
    return path


@pytest.mark.parametrize(('name', 'kind'), [('in', PACKET), ('in.bag', ARRAY)])
def test_a_bag_gives_a_bag_with_the_librarys_flow_at_the_right_times(tmp_path, name, kind):
    assert '6,144 events' in run(record(tmp_path / name, kind), '-o', tmp_path / 'out')
    clouds, images, markers = (
        [message.deserialized() for message in read_bag(tmp_path / 'out', f'/event_flow/output/{topic}')]
        for topic in ('flow', 'image', 'markers')
    )
    parts, expected = [view_records(cloud, '').ravel() for cloud in clouds], FlowEstimator(WIDTH, HEIGHT)(*EVENTS)
    rows = np.concatenate(parts)
    assert_array_equal([rows['x'], rows['y'], rows['flow_x'], rows['flow_y']], [EVENTS.x, EVENTS.y, *expected.flow.T])
    times = [1e6 * part['t'] + cloud.header.stamp.nanosec / 1e3 for part, cloud in zip(parts, clouds, strict=True)]
    assert_allclose(np.concatenate(times), EVENTS.t_us, atol=0.1)
    assert (clouds[0].header.stamp.sec, clouds[0].header.frame_id) == (STAMP_NS // 10**9, 'camera')

    picture = images[5].data.reshape(HEIGHT, WIDTH, 3)
    assert_array_equal(np.argwhere(picture.any(2).T), sorted(parts[5][['x', 'y']].tolist()))
    assert_allclose(np.median(picture[picture.any(2)], 0) / 255, wheel_colors(np.array([VELOCITY]))[0], atol=0.08)
    points = np.array([(p.x, p.y, p.z) for p in markers[5].markers[0].points]).reshape(-1, 6, 3)
    shafts = points[:, 1] - points[:, 0]
    assert 10 < len(points) < len(parts[5]) / 5 and (points[..., 2] == 1).all() and np.abs(points[..., :2]).max() < 0.6
    assert_allclose(np.median(shafts[:, 1] / shafts[:, 0]), VELOCITY[1] / VELOCITY[0], atol=0.08)


def test_the_wheel_is_red_to_the_right_and_cyan_to_the_left():
    assert_allclose(
        wheel_colors(np.array([[1e3, 0], [-1e3, 0], [0, 1e3]])), [[1, 0, 0], [0, 1, 1], [0.5, 1, 0]], atol=1e-5
    )


def test_a_calibration_comes_from_the_bag_or_a_file_and_losses_are_told(tmp_path):
    assert '2 packets are missing' in run(record(tmp_path / 'a', lens=LENS, skip=(7, 8)), '-o', tmp_path / 'a.npy')
    (tmp_path / 'lens.yaml').write_text(ROS_YAML)
    run(record(tmp_path / 'b', skip=(7, 8)), '-o', tmp_path / 'b.npy', '--calibration', tmp_path / 'lens.yaml')
    a, b = np.load(tmp_path / 'a.npy'), np.load(tmp_path / 'b.npy')
    assert a.tobytes() == b.tobytes() and a['undistorted_x'][0] < -3 and a['x'][0] == 0
    (tmp_path / 'lens.yaml').write_text(ROS_YAML.replace('96', '50'))
    with pytest.raises(InputError, match='for 50 x 64 pixels'):
        run(tmp_path / 'b', '-o', tmp_path / 'c.npy', '--calibration', tmp_path / 'lens.yaml')
    assert not list(tmp_path.glob('c.npy')) + list(tmp_path.glob('.*'))


def test_a_bags_unfit_calibration_and_malformed_message_cost_only_themselves(tmp_path):
    bag = record(tmp_path / 'in', lens=dataclasses.replace(LENS, sensor=Sensor(50, HEIGHT)))
    with closing(sqlite3.connect(bag / 'in.db3')) as database, database:
        database.execute('UPDATE messages SET data = substr(data, 1, 30) WHERE timestamp = ?', [STAMP_NS + 7])
    summary = run(bag, '-o', tmp_path / 'out.npy')
    assert 'for 50 x 64 pixels' in summary and 'left out. These 30 bytes are truncated' in summary
    rows = np.load(tmp_path / 'out.npy')
    assert len(rows) == EVENTS.size - list(in_packets(EVENTS))[7].size and 'undistorted_x' not in rows.dtype.names


def test_nothing_is_overwritten_unasked_nor_ever_the_input(tmp_path):
    np.savez(source := tmp_path / 'in.npz', t=EVENTS.t_us, x=EVENTS.x, y=EVENTS.y, p=EVENTS.polarity)
    size = '--size', WIDTH, HEIGHT
    run(source, *size, '-o', tmp_path / 'out', '--no-pictures')
    assert not list(read_bag(tmp_path / 'out', '/event_flow/output/image'))
    with pytest.raises(InputError, match='pass --force'):
        run(source, *size, '-o', tmp_path / 'out')
    run(source, *size, '-o', tmp_path / 'out', '--force')
    assert list(read_bag(tmp_path / 'out', '/event_flow/output/image'))
    (tmp_path / 'out/notes.txt').touch()
    for output, cause in ((tmp_path, 'destroy the input'), (tmp_path / 'out', 'more than a bag')):
        with pytest.raises(InputError, match=cause):
            run(source, *size, '-o', output, '--force')


def test_calibration_files(tmp_path):
    path = tmp_path / 'lens.yaml'
    for text, coefficients in ((ROS_YAML, LENS.coefficients), (KALIBR_YAML, LENS.coefficients[:4])):
        path.write_text(text)
        assert read_calibration(str(path)) == dataclasses.replace(LENS, coefficients=coefficients)
    for text, cause in [
        ('', 'not a YAML file of'),
        ('{', 'not a YAML file of'),
        (ROS_YAML.replace('image_width', 'width'), "lacks 'image_width'"),
        (ROS_YAML.replace('plumb_bob', 'double_sphere'), 'is not one of'),
        (ROS_YAML.replace('[80', '[0'), 'positive focal'),
        (ROS_YAML.replace('-0.3', '-0,3'), 'takes 5 distortion coefficients, not 6'),
        (KALIBR_YAML + KALIBR_YAML.replace('cam0', 'cam1'), 'one pinhole camera'),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            read_calibration(path)


def project(lens, ideal_px):
    """The models of OpenCV, which CameraInfo follows."""
    x, y = ((ideal_px - lens.centre_px) / lens.focal_px).T
    r2, k = x * x + y * y, (*lens.coefficients, 0, 0, 0)
    if lens.model == 'equidistant':
        angle = np.arctan(r2**0.5)
        seen = np.c_[x, y] * (angle * (1 + sum(k[i] * angle ** (2 * i + 2) for i in range(4))) / r2**0.5)[:, None]
    else:
        radial = (1 + k[0] * r2 + k[1] * r2**2 + k[4] * r2**3) / (1 + k[5] * r2 + k[6] * r2**2 + k[7] * r2**3)
        seen = np.c_[
            x * radial + 2 * k[2] * x * y + k[3] * (r2 + 2 * x * x),
            y * radial + k[2] * (r2 + 2 * y * y) + 2 * k[3] * x * y,
        ]
    return seen * lens.focal_px + lens.centre_px


@pytest.mark.parametrize(
    ('model', 'coefficients'),
    [
        ('plumb_bob', (-0.3, 0.1, 0.01, -0.02, 0.01)),
        ('rational_polynomial', (0.2, 0.1, 0.01, 0, 0.01, 0.5, 0.1, 0.02)),
        ('equidistant', (-0.05, 0.02, -0.01, 0.003)),
    ],
)
def test_undistortion_inverts_the_lens_for_positions_and_both_flows(model, coefficients):
    lens, rng = dataclasses.replace(LENS, model=model, coefficients=coefficients), np.random.default_rng(0)
    events = Events.joined([EVENTS.take(slice(0, None, 40)), Events.of([0], [WIDTH + 9], [0], [0])])
    normal, sliding = rng.normal(size=(events.size, 2)), rng.normal(size=(events.size, 1))
    optical = normal + sliding * normal[:, ::-1] * (1, -1)
    found = lens.undistort(Flow(events, normal, optical, sliding))
    assert np.isnan(found.position[-1]).all()
    position, flow, optical_flow = (pair[:-1].astype(float) for pair in found)

    def seen(velocity):
        return (project(lens, position + 1e-4 * velocity) - project(lens, position)) / 1e-4

    assert_allclose(project(lens, position), np.c_[events.x, events.y][:-1], atol=1e-3)
    assert_allclose(seen(optical_flow), optical[:-1], atol=1e-3)
    # The edge stays at right angles to the normal flow, which stays the optical flow's part across it.
    assert_allclose((seen(flow[:, ::-1] * (1, -1)) * normal[:-1]).sum(1), 0, atol=1e-3)
    assert_allclose((optical_flow * flow).sum(1), (flow * flow).sum(1), atol=1e-3)
