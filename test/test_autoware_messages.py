"""Autoware's messages, the ego box and TF, with no running ROS."""

from dataclasses import replace

import numpy as np
import pytest
from drivers import HEADER, random_points, scene_for, scene_object, tf_message
from message_packages import DEFINITIONS
from numpy.testing import assert_allclose, assert_array_equal
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial import ConvexHull

from point_perception.errors import InputError
from point_perception.formats.autoware_classes import DEFAULT_CLASS_MAPPING, check_class_mapping, parse_class_mapping
from point_perception.formats.bags import new_bag_message
from point_perception.formats.cloud import Cloud
from point_perception.formats.ego_box import EgoBox
from point_perception.formats.messages import Header
from point_perception.formats.outputs import FILTERED, OBJECTS, SEGMENTATION
from point_perception.formats.pointcloud2 import view_records
from point_perception.formats.transforms import TransformTree, transformed
from point_perception.pipelines.scene import OBJECT_LABELS, Scene

BOX, CYLINDER, POLYGON = range(3)
LABELS = {'unknown': 0, 'car': 1, 'truck': 2, 'bus': 3, 'motorcycle': 5, 'bicycle': 6, 'pedestrian': 7}
# The areas at which the stock tracker associates a shape and a label with every tracker that may take them.
GATES = {
    BOX: {1: (3.6, 12.1), 2: (6, 36), 3: (10, 60), 5: (0.1, 3.5), 6: (0.1, 3.5)},
    CYLINDER: {7: (0.1, 3)},
    POLYGON: {**dict.fromkeys(range(4), (0.01, 75)), 5: (0.01, 3.5), 6: (0.01, 3.5), 7: (0.01, 3)},
}


def test_the_definitions_have_the_type_hashes_of_the_real_packages():
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in DEFINITIONS.items():
        store.register(get_types_from_msg(text, name))
    names = OBJECTS.type_name, 'tf2_msgs/msg/TFMessage', 'event_camera_msgs/msg/EventPacket'
    assert [store.hash_rihs01(name)[7:15] for name in names] == ['2facd6b1', 'e369d0f0', 'd6fa1762']


def test_the_segmentation_is_exactly_xyzcpe():
    points = random_points(6)
    scene = Scene(
        ('road', 'vehicle', 'person', 'balloon'),
        np.uint8([0, 1, 1, 2, 3, 255]),
        np.float32([1, 0.25, 0.5, 0.7, 0.9, 0]),
        np.ones(6, bool),
        np.int32([-1, -1, 0, 0, -1, -1]),
        (scene_object('bus', (0, 0, 0)),),
        np.float32([0, 1, 0.8962, 0.6784, 0.3, np.nan]),
    )
    message = SEGMENTATION.build(new_bag_message, HEADER, Cloud(points), scene)
    layout = [(field.name, field.offset, field.datatype) for field in message.fields]
    assert layout == [
        ('x', 0, 7),
        ('y', 4, 7),
        ('z', 8, 7),
        ('class_id', 12, 2),
        ('probability', 16, 7),
        ('entropy', 20, 7),
    ]
    assert message.point_step == 24 and not message.data.reshape(6, 24)[:, 13:16].any()
    records = view_records(message, 'out').ravel()
    assert_array_equal(records['y'], points[:, 1])
    assert_array_equal(records['class_id'], [8, 0, 2, 5, 255, 255])
    assert_allclose(records['probability'], [1, 0.25, 0.5, 0.7, 0, 0])
    assert_allclose(records['entropy'], [0, 1, 0.8962, 0.6784, np.nan, np.nan], atol=1e-4)


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('road=FLAT', "'road=FLAT' must be CLASS=ID"),
        ('road=256', '0 to 255'),
        ('road=8', "'vehicle' has no entry"),
        ('road=8, vehicle=CAR, vehicle/lorry=1', "'vehicle/lorry' is unknown"),
    ],
)
def test_a_bad_class_mapping_is_explained(text, cause):
    with pytest.raises(InputError, match=cause):
        check_class_mapping(parse_class_mapping(text), ('road', 'vehicle'))


def test_the_default_mapping_fits_the_shipped_weights(classifier):
    mapping = parse_class_mapping(DEFAULT_CLASS_MAPPING)
    check_class_mapping(mapping, classifier.class_names)
    assert [mapping[name] for name in classifier.class_names] == [8, 8, 8, 10, 9, 9, 0, 4, 5]


def test_a_return_beyond_float32_stays_a_finite_obstacle():
    points = np.array([[1e300, 0, 1]])
    (record,) = view_records(FILTERED.build(new_bag_message, HEADER, Cloud(points), scene_for(points)), 'out').ravel()
    assert 1e38 < record['x'] < np.inf


def objects_for(label, length, width):
    turn = np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [length / 2, width / 2] @ turn + [30, -7]
    thing = replace(scene_object(label, (30, -7, 1), (max(length, 0.1), max(width, 0.1), 2)), footprint=corners)
    return corners, OBJECTS.build(new_bag_message, HEADER, None, scene_for(random_points(1), [thing])).objects


def corners_of(found):
    position = found.kinematics.pose_with_covariance.pose.position
    return np.array([(position.x + point.x, position.y + point.y) for point in found.shape.footprint.points])


@pytest.mark.parametrize('label', OBJECT_LABELS)
def test_objects_of_any_size_pass_the_gates_and_lose_no_ground(label):
    for length, width in [(0.02, 0.01), (0.3, 0.2), (1.8, 0.6), (4.5, 1.8), (8, 2.5), (12, 2.5), (30, 9)]:
        corners, objects = objects_for(label, length, width)
        areas = []
        for found in objects:
            (named,), shape = found.classification, found.shape
            assert (named.label, named.probability, shape.dimensions.z) == (LABELS[label], 0.9, 2)
            area = shape.dimensions.x * shape.dimensions.y * (np.pi / 4 if shape.type == CYLINDER else 1)
            if shape.type == POLYGON:
                x, y = corners_of(found).T
                area = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
            least, most = GATES[shape.type][named.label]
            assert least < area < most
            areas.append(area)
        assert sum(areas) > 0.999 * length * width
        if objects[0].shape.type == POLYGON:
            hull = ConvexHull(np.concatenate([corners_of(found) for found in objects]))
            assert (np.c_[corners, np.ones(4)] @ hull.equations.T < 1e-6).all()
            assert hull.volume == pytest.approx(length * width, abs=0.02)


def test_a_car_is_a_box_whose_front_is_unknown_and_a_person_a_cylinder():
    (car,), (person,) = objects_for('car', 4.5, 1.8)[1], objects_for('pedestrian', 0.4, 0.3)[1]
    pose = car.kinematics.pose_with_covariance.pose
    assert (car.shape.type, car.shape.dimensions.x, car.kinematics.orientation_availability) == (BOX, 4.5, 1)
    assert (pose.position.x, pose.position.z, pose.orientation.z) == (30, 1, pytest.approx(np.sin(0.25)))
    assert (person.shape.type, person.shape.dimensions.y) == (CYLINDER, pytest.approx(0.5))


def test_the_ego_box_blanks_only_what_is_inside():
    points = np.float32([[0, 0, 1, 9], [4.1, 0, 1, 9], [0, -1.1, 1, 9], [0, 0, 2.1, 9]])
    blanked = EgoBox.parse('-1, 4, -1 1 0 2').blank(points)
    assert np.isnan(blanked[0]).all() and np.isfinite(points).all()
    assert_array_equal(blanked[1:], points[1:])
    assert_array_equal(EgoBox.parse('').blank(points), points)


@pytest.mark.parametrize('text', ['1 2 3', '0 1 0 1 1 0', '0 1 0 1 0 nan', '0 1 0 1 0 1 2', 'car'])
def test_a_bad_ego_box_is_explained(text):
    with pytest.raises(InputError, match='MIN_X MAX_X'):
        EgoBox.parse(text)


def tree_of(*static):
    tree = TransformTree()
    for link in static:
        tree.add(tf_message(new_bag_message, *link), is_static=True)
    return tree


def test_a_cloud_goes_up_one_branch_and_down_another():
    tree = tree_of(
        ('base', 'kit', (1, 0, 2), (0, 0, 90)), ('kit', '/lidar', (1, 0, 0), (180, 0, 0)), ('base', 'rear', (-2, 0, 0))
    )
    cloud = Cloud(np.float32([[3, 1, 0.5, 7], [0, 0, 0, 7]]), height=2)
    moved = transformed(cloud, tree.matrix('rear', Header(5, 'lidar')))
    assert_allclose(moved.points, [[4, 4, 1.5, 7], [np.nan, np.nan, np.nan, 7]], atol=1e-6)
    assert moved.height == 2 and tree.is_fixed('rear', 'lidar') and not tree.is_fixed('rear', 'camera')


def test_a_moving_frame_is_interpolated_and_survives_a_loop():
    tree = TransformTree()
    for turn in (90, 40):  # the second pass differs, as after the restart of a simulation
        tree.add(tf_message(new_bag_message, 'base', 'arm', (0, 0, 0), stamp_ns=10**9), is_static=False)
        with pytest.raises(InputError, match=r'from 1\.000 to 1\.000 s, but the cloud is stamped 2\.000 s'):
            tree.matrix('base', Header(2 * 10**9, 'arm'))
        tree.add(tf_message(new_bag_message, 'base', 'arm', (4, 0, 0), (0, 0, turn), 3 * 10**9), is_static=False)
        half = np.radians(turn / 2)
        assert_allclose(tree.matrix('base', Header(2 * 10**9, 'arm'))[0], [np.cos(half), -np.sin(half), 0, 2])
    assert not tree.is_fixed('base', 'arm')


@pytest.mark.parametrize(
    ('links', 'cause'),
    [
        ([('base', 'camera', (0, 0, 0))], "frame 'lidar_top' to 'base'. It has base, camera"),
        ([('kit', 'lidar_top', (0, 0, 0)), ('lidar_top', 'kit', (0, 0, 0))], 'has a loop'),
        ([('base', 'lidar_top', (np.nan, 0, 0))], 'not finite'),
    ],
)
def test_a_bad_tree_is_explained(links, cause):
    with pytest.raises(InputError, match=cause):
        tree_of(*links).matrix('base', HEADER)
