import math

import numpy as np
import pytest
from drivers import HEADER, driver_cloud, random_points, scene_for, scene_object
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from rclpy.serialization import deserialize_message, serialize_message
from visualization_msgs.msg import Marker

from point_perception.formats.bags import new_bag_message, serialize
from point_perception.formats.cloud import Cloud
from point_perception.formats.colors import CLASS_COLORS, OBJECT_COLORS, label_colors, unit_rgb
from point_perception.formats.messages import Header
from point_perception.formats.outputs import FILTERED, LABELED, MARKERS
from point_perception.formats.picture import save_picture
from point_perception.formats.pointcloud2 import unpack_cloud, view_records
from point_perception.nodes.messages import message_class, new_ros_message
from point_perception.pipelines.scene import OBJECT_LABELS

POINTS = random_points(1000)
POINTS[:2, :3] = [[np.nan] * 3, [0] * 3]
OBJECTS = (scene_object('car', (8, 2, 0)), scene_object('unknown', (3, -4, 0), size=(1, 0, 1)))
SCENE = scene_for(POINTS, OBJECTS)


def records_of(output, cloud):
    return view_records(output.build(new_ros_message, HEADER, cloud, scene_for(cloud.points, OBJECTS)), 'out').ravel()


def test_the_labelled_cloud_has_every_point_in_order():
    records = records_of(LABELED, Cloud(POINTS))
    assert records.dtype.names == ('x', 'y', 'z', 'intensity', 'label', 'probability', 'instance', 'rgb')
    assert_array_equal(Cloud.from_records(records, 'out').points, POINTS)
    assert_array_equal(records['label'], SCENE.labels)
    assert_array_equal(records['probability'], SCENE.probability)
    assert_array_equal(records['instance'], SCENE.instances)
    assert set(records['rgb'].view('u4')[SCENE.labels == 1]) == {CLASS_COLORS['vehicle']}


def test_the_labelled_cloud_is_float64_only_in_map_coordinates():
    near = POINTS.astype(np.float64)
    assert records_of(LABELED, Cloud(near))['y'].dtype == np.float32
    far = near + np.array([5e5, 5.4e6, 0, 0])
    assert_array_equal(records_of(LABELED, Cloud(far))['y'], far[:, 1])


def test_the_obstacle_cloud_is_exactly_xyzirc():
    cloud = unpack_cloud(driver_cloud(new_ros_message, POINTS, 'nebula'), 'in')
    message = FILTERED.build(new_ros_message, HEADER, cloud, SCENE)
    assert [(field.name, field.offset, field.datatype, field.count) for field in message.fields] == [
        ('x', 0, 7, 1),
        ('y', 4, 7, 1),
        ('z', 8, 7, 1),
        ('intensity', 12, 2, 1),
        ('return_type', 13, 2, 1),
        ('channel', 14, 4, 1),
    ]
    assert (message.height, message.point_step, message.is_dense, Header.of(message)) == (1, 16, True, HEADER)
    out = unpack_cloud(message, 'out')
    assert_array_equal(out.points, POINTS[SCENE.obstacle])
    assert_array_equal(out.channel, np.flatnonzero(SCENE.obstacle) % 64)
    assert_array_equal(out.return_type, out.channel)


@pytest.mark.parametrize('full_scale', [0.01, 1, 255, 4000, 65535])
def test_obstacle_intensity_spans_a_byte_on_any_scale(full_scale):
    points = POINTS * np.float32([1, 1, 1, full_scale / 255])
    assert_allclose(records_of(FILTERED, Cloud(points))['intensity'], POINTS[SCENE.obstacle, 3], atol=5)


def test_broken_intensities_do_not_spoil_the_others():
    points = POINTS[SCENE.obstacle]
    points[:4, 3] = [np.nan, -5, np.inf, 3e38]
    assert_array_equal(records_of(FILTERED, Cloud(points))['intensity'], [0, 0, 255, 255, *points[4:, 3]])


@pytest.mark.parametrize(('output', 'step'), [(LABELED, 32), (FILTERED, 16)])
def test_empty_clouds_keep_their_fields(output, step):
    message = output.build(new_ros_message, HEADER, Cloud(POINTS[:0, :3]), scene_for(POINTS[:0]))
    assert (message.width, message.point_step, len(message.data)) == (0, step, 0)


def test_markers_clear_the_last_frame_then_show_boxes_and_captions():
    clear, car, caption, unknown = MARKERS.build(new_ros_message, HEADER, Cloud(POINTS), SCENE).markers
    assert (clear.action, clear.ns) == (Marker.DELETEALL, '')
    assert len({(marker.ns, marker.id) for marker in (clear, car, caption, unknown)}) == 4
    assert (car.type, car.action, car.ns, Header.of(car)) == (Marker.CUBE, Marker.ADD, 'car', HEADER)
    assert (car.pose.position.x, car.pose.position.y, car.scale.x, car.scale.y) == (8, 2, 4.5, 1.8)
    assert 2 * math.atan2(car.pose.orientation.z, car.pose.orientation.w) == pytest.approx(0.5)
    assert (caption.type, caption.text) == (Marker.TEXT_VIEW_FACING, 'car 0.90')
    assert caption.pose.position.z - caption.scale.z / 2 > car.scale.z / 2
    assert unknown.scale.y > 0


@pytest.mark.parametrize('output', [LABELED, FILTERED, MARKERS], ids=lambda output: output.topic)
def test_rosbags_and_rclpy_build_the_same_message(output):
    live = serialize_message(output.build(new_ros_message, HEADER, Cloud(POINTS), SCENE))
    stored = serialize(output.build(new_bag_message, HEADER, Cloud(POINTS), SCENE), output.type_name)
    kind = message_class(output.type_name)
    assert deserialize_message(stored, kind) == deserialize_message(live, kind)


def test_sensor_msgs_py_reads_our_clouds():
    point_cloud2 = pytest.importorskip('sensor_msgs_py.point_cloud2', reason='sensor_msgs_py comes with a full ROS')
    labeled = point_cloud2.read_points(LABELED.build(new_ros_message, HEADER, Cloud(POINTS), SCENE))
    assert_array_equal(labeled['label'], SCENE.labels)
    obstacles = point_cloud2.read_points(FILTERED.build(new_ros_message, HEADER, Cloud(POINTS), SCENE))
    assert_array_equal(obstacles['z'], POINTS[SCENE.obstacle, 2])


def test_every_class_and_object_has_its_own_colour():
    assert set(OBJECT_COLORS) == set(OBJECT_LABELS)
    assert len(set(label_colors(tuple(f'own_{number}' for number in range(30)))[:31])) == 31


@pytest.mark.parametrize('origin', [(0, 0, 0), (5e5, 5.4e6, 300)])
def test_the_picture_shows_points_and_boxes_wherever_they_are(tmp_path, origin):
    scene = scene_for(POINTS, [scene_object('pedestrian', np.add(origin, (5, 0, 0)))])
    save_picture(tmp_path / 'scene.png', POINTS[:, :3] + np.array(origin, float), scene, title=r'$\not math$')
    view = imread(tmp_path / 'scene.png')[100:-100, :, :3]
    assert (np.abs(view - unit_rgb(OBJECT_COLORS['pedestrian'])).max(axis=2) < 0.02).sum() > 300
    assert (view[..., 2] - view[..., 0] > 0.3).sum() > 500  # the blue of the vehicle points
