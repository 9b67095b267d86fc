import numpy as np
import pytest
from drivers import HEADER, LAYOUTS, driver_cloud, random_points
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from point_perception.errors import InputError
from point_perception.formats.bags import new_bag_message
from point_perception.formats.pointcloud2 import pack_points, unpack_cloud
from point_perception.nodes.messages import new_ros_message

POINTS = random_points(60)
POINTS[:3, :3] = [[np.nan] * 3, [np.inf] * 3, [0] * 3]


def field(name, offset, datatype=7, count=1):
    return new_bag_message('sensor_msgs/msg/PointField', name=name, offset=offset, datatype=datatype, count=count)


@pytest.mark.parametrize('new', [new_ros_message, new_bag_message])
@pytest.mark.parametrize('shape', [{}, {'height': 4}, {'height': 4, 'row_padding': 7}, {'order': '>'}], ids=str)
@pytest.mark.parametrize('layout', LAYOUTS)
def test_every_layout_reads_every_row(layout, shape, new):
    message = driver_cloud(new, POINTS, layout, **shape)
    before = bytes(message.data)
    cloud = unpack_cloud(message, '/points')
    assert_array_equal(cloud.points, POINTS if 'intensity' in LAYOUTS[layout][1] else POINTS[:, :3])
    assert cloud.points.dtype == (np.float64 if layout == 'float64' else np.float32)
    assert cloud.points.flags.c_contiguous
    assert bytes(message.data) == before


@pytest.mark.parametrize('row_step', [0, 60 * 22, 99_999])
def test_a_wrong_row_step_is_ignored_when_the_size_is_right(row_step):
    message = driver_cloud(new_bag_message, POINTS, 'velodyne', height=4)
    message.row_step = row_step
    assert_array_equal(unpack_cloud(message, '/points').points, POINTS)


def test_reflectivity_stands_in_for_a_missing_intensity():
    message = driver_cloud(new_bag_message, POINTS, 'ouster')
    del message.fields[3]
    assert_array_equal(unpack_cloud(message, '/points').intensity, np.arange(60))


def test_oddities_in_unused_fields_do_no_harm():
    message = driver_cloud(new_bag_message, POINTS, 'gazebo_8')
    message.fields += [field('_', 12, 2, 4), field('_', 20, 2, 4), field('t', 24, datatype=10)]
    assert_array_equal(unpack_cloud(message, '/points').points, POINTS)


def test_an_empty_cloud_needs_no_fields():
    assert unpack_cloud(new_ros_message('sensor_msgs/msg/PointCloud2'), '/points').points.shape == (0, 3)


@pytest.mark.parametrize(
    ('change', 'cause'),
    [
        ({'fields': [field('x', 0), field('y', 4), field('intensity', 12)]}, r"no field 'z' \(it has x, y, intensity"),
        ({'fields': []}, "no field 'x'"),
        ({'fields': [field('x', 0), field('x', 4)]}, "'x' more than once"),
        ({'fields': [field('x', 0, datatype=42)]}, 'unknown datatype 42'),
        ({'fields': [field('x', 0, count=3)]}, '3 values a point'),
        ({'fields': [field('x', 14)]}, 'does not fit in its point_step'),
        ({'data': np.zeros(100, np.uint8)}, '100 bytes of data.*truncated'),
        ({'width': 2**32 - 1, 'height': 2**32 - 1}, '960 bytes of data'),
        ({'width': 0}, '960 bytes of data'),
        ({'point_step': 0}, 'point_step of 0'),
    ],
)
def test_a_malformed_cloud_names_the_cause(change, cause):
    message = driver_cloud(new_bag_message, POINTS)
    vars(message).update(change)
    with pytest.raises(InputError, match=f'^/points .*{cause}'):
        unpack_cloud(message, '/points')


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 9), st.integers(0, 2)), min_size=4, max_size=4),
    st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(0, 32), st.integers(0, 200), st.booleans()),
)
def test_any_header_gives_every_row_or_our_own_error(fields, sizes):
    message = driver_cloud(new_bag_message, POINTS)
    message.fields = [field(name, *rest) for name, rest in zip(('x', 'y', 'z', 'intensity'), fields, strict=True)]
    message.width, message.height, message.point_step, message.row_step, is_padded = sizes
    size = message.height * (message.row_step if is_padded else message.width * message.point_step)
    message.data = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    try:
        cloud = unpack_cloud(message, '/points')
    except InputError as error:
        assert str(error).startswith('/points ')
    else:
        assert len(cloud.points) == message.width * message.height


@pytest.mark.parametrize('points', [POINTS, POINTS[:, :3], POINTS.astype(np.float64) + 5e6, POINTS[:0, :3]])
def test_packed_points_come_back_exactly(points):
    assert_array_equal(unpack_cloud(pack_points(new_ros_message, HEADER, points), '/points').points, points)
