import subprocess
import sys

import laspy
import numpy as np
import pytest
from drivers import random_points
from numpy.testing import assert_allclose, assert_array_equal
from pypcd4 import Encoding, PointCloud

from point_perception import read_cloud
from point_perception.errors import InputError
from point_perception.formats.bags import typestore
from point_perception.formats.pointcloud2 import POINTCLOUD2, unpack_cloud
from point_perception.formats.recordings import read_frames

POINTS = random_points(200)  # whose bytes fit both four and five columns


def write_pcd(encoding):
    return lambda path: PointCloud.from_xyzi_points(POINTS).save(path, encoding)


def write_loose_pcd(path):
    write_pcd(Encoding.ASCII)(path)
    path.write_bytes(path.read_bytes().replace(b'\n', b' \r\n') + b'  \r\n')


def write_padded_pcd(path):
    """As PCL saves a ROS message, with its padding as fields called '_'."""
    header = 'VERSION 0.7,FIELDS x y z _ intensity _,SIZE 4 4 4 1 4 1,TYPE F F F U F U,COUNT 1 1 1 4 1 12,WIDTH 200,'
    header += 'HEIGHT 1,VIEWPOINT 0 0 0 1 0 0 0,POINTS 200,DATA binary,'
    path.write_bytes(header.replace(',', '\n').encode() + POINTS[:, [0, 1, 2, 0, 3, 0, 0, 0]].tobytes())


def write_ply(encoding, newline='\n'):
    fields = [f'property float {name}' for name in ('x', 'y', 'z', 'intensity')]
    header = newline.join(['ply', f'format {encoding} 1.0', 'element vertex 200', *fields, 'end_header', ''])
    text = ''.join(' '.join(map(str, row)) + newline for row in POINTS).encode()
    body = {'ascii': text, 'binary_little_endian': POINTS.tobytes(), 'binary_big_endian': POINTS.byteswap().tobytes()}
    return lambda path: path.write_bytes(header.encode() + body[encoding])


def write_las(path, points=POINTS):
    las = laspy.create()
    las.header.scales, las.header.offsets = np.full(3, 1e-6), points[0, :3].astype(float)
    las.x, las.y, las.z = points[:, :3].astype(float).T
    las.intensity = points[:, 3].astype(np.uint16)
    las.write(path)


WRITERS = {
    'kitti.bin': POINTS.tofile,
    'nuscenes.pcd.bin': np.column_stack([POINTS, np.arange(200) % 32]).astype('f4').tofile,
    'table.npy': lambda path: np.save(path, POINTS),
    'organized.npy': lambda path: np.save(path, POINTS.reshape(4, 50, 4)),
    'records.npy': lambda path: np.save(path, np.rec.fromarrays(POINTS.T, names='X,Y,Z,Intensity')),
    'ascii.pcd': write_pcd(Encoding.ASCII),
    'loose.pcd': write_loose_pcd,
    'padded.pcd': write_padded_pcd,
    'binary.PCD': write_pcd(Encoding.BINARY),
    'compressed.pcd': write_pcd(Encoding.BINARY_COMPRESSED),
    'ascii.ply': write_ply('ascii'),
    'windows.ply': write_ply('ascii', '\r\n'),
    'little.ply': write_ply('binary_little_endian'),
    'big.ply': write_ply('binary_big_endian'),
    'survey.las': write_las,
    'survey.laz': write_las,
}


@pytest.mark.parametrize('name', WRITERS)
def test_each_format_gives_the_points_that_were_written(tmp_path, name):
    WRITERS[name](tmp_path / name)
    cloud = read_cloud(str(tmp_path / name))
    assert_allclose(cloud.xyz, POINTS[:, :3], atol=1e-5)
    assert_array_equal(cloud.intensity, POINTS[:, 3])


@pytest.mark.parametrize('name', WRITERS)
def test_a_truncated_file_is_refused_by_name(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-301])
    with pytest.raises(InputError, match=f'{name}.*cut short'):
        read_cloud(path)


def test_map_coordinates_keep_their_precision(tmp_path):
    points = POINTS + np.array([5e5, 5.4e6, 300, 0])
    write_las(tmp_path / 'map.las', points)
    assert_allclose(read_cloud(tmp_path / 'map.las').xyz, points[:, :3], rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ('name', 'write', 'cause'),
    [
        ('gone.pcd', lambda path: None, 'does not exist'),
        ('folder', lambda path: path.mkdir(), 'is a folder'),
        ('empty.bin', lambda path: path.touch(), 'is empty'),
        ('scan.e57', POINTS.tofile, r'can be read \(.pcd'),
        ('xyz_only.bin', POINTS[:, :3].tofile, 'neither'),
        ('sideways.npy', lambda path: np.save(path, POINTS.T), r'shape \(4, 200\)'),
        ('pickle.npy', lambda path: np.save(path, np.array([{}])), 'Python objects'),
    ],
)
def test_an_unusable_file_names_the_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / name)


@pytest.mark.parametrize(
    ('name', 'rows', 'first_x', 'has_intensity'),
    [
        ('autoware_ground_segmentation_test.pcd', 65536, 0, False),
        ('g3reg_livox.pcd', 41657, 4.444587, True),
        ('hesai_qt128.pcd', 73560, 0.000425, False),
        ('hesai_xt16.pcd', 26287, 0.01862, False),
        ('laspy_extrabytes.las', 1065, 637012.24, True),
        ('laspy_simple.laz', 1065, 637012.24, True),
        ('matlab_salsanext_Input1.pcd', 118784, np.nan, True),
        ('nuscenes_sweep.pcd.bin', 34688, -3.124373, True),
        ('pcl_lamppost.pcd', 1771, -10, False),
        ('pcl_samp11-utm.pcd', 38010, 512743.625, False),
        ('rellis_ouster_os1.bin', 131072, 0, True),
        ('robosense_helios16P.pcd', 15795, 0.276527, True),
        ('velodyne_vlp16.pcd', 14831, 0.965839, True),
        ('velodyne_vls128.pcd', 208680, 8.562841, False),
    ],
)
def test_real_files(shared_data, name, rows, first_x, has_intensity):
    cloud = read_cloud(shared_data / 'files' / name)
    assert cloud.xyz.shape == (rows, 3)
    assert_allclose(cloud.xyz[0, 0], first_x, rtol=0, atol=1e-5)
    assert (cloud.intensity is not None) == has_intensity


@pytest.mark.parametrize(
    ('name', 'rows', 'step'), [('small_gicp_source.ply', 69792, 16), ('pointcloud2_step26.cdr', 64000, 26)]
)
def test_real_files_match_their_bytes(shared_data, name, rows, step):
    path = shared_data / 'files' / name
    start = path.read_bytes().index(read_cloud(path).points[0].tobytes())
    expected = np.ndarray((rows, 4), '<f4', path.read_bytes(), start, (step, 4))
    assert_array_equal(read_cloud(path).points, expected)


def test_importing_the_package_and_its_reader_loads_nothing_heavy():
    code = 'import sys; from point_perception import read_cloud; print(*sys.modules)'
    loaded = subprocess.run([sys.executable, '-c', code], capture_output=True, text=True, check=True).stdout.split()
    assert not {'torch', 'numba', 'open3d', 'rclpy'} & set(loaded)


def points_in(frames):
    return [unpack_cloud(typestore().deserialize_cdr(frame.data, POINTCLOUD2), 'frame').points for frame in frames]


def test_a_folder_plays_in_numerical_order(tmp_path):
    for count in (10, 2, 1):
        POINTS[:count].tofile(tmp_path / f'scan_{count}.bin')
    (tmp_path / 'notes.txt').touch()
    assert [len(points) for points in points_in(read_frames(tmp_path))] == [1, 2, 10]


@pytest.mark.parametrize(
    ('name', 'text', 'intensity'),
    [
        ('plain.xyz', '1.5 2 -3\n4  5\t6.25', None),
        ('colours.xyz', '1.5 2 -3 255 0 0\n4 5 6.25 0 0 255\n', None),
        ('leica.pts', '2\n1.5 2 -3 7 255 0 0\n4 5 6.25 8 0 0 255\n', [7, 8]),
        ('numpy.txt', '# x y z\n1.5e0 2 -3\n\n4 5 6.25\n', None),
        ('cloudcompare.asc', '//X,Y,Z,Intensity\n1.5,2,-3,7\n4,5,6.25,8\n', [7, 8]),
        ('pandas.csv', ',intensity,z,y,x,note\n0,7,-3,2,1.5,"a, b"\n1,8,6.25,5,4,\n', [7, 8]),
        ('excel.csv', '\ufeffScan 1, 2, 3;;\r\n;;\r\nX (m);Y (m);Z (m)\r\n1,5;2;-3\r\n4;5;6,25\r\n;;\r\n', None),
        ('paraview.csv', '"Points:0","Points:1","Points:2","elevation"\n1.5,2,-3,9\n4,5,6.25,9\n', None),
        ('survey.tsv', 'Point id\tNorthing\tEasting\tElevation\nA\t2\t1.5\t-3\nB\t5\t4\t6.25\n', None),
        ('small.csv', 'x_mm,y_mm,z_mm\n1500,2000,-3000\n4000,5000,6250\n', None),
    ],
)
def test_text_as_users_save_it(tmp_path, name, text, intensity):
    (tmp_path / name).write_bytes(text.encode())
    cloud = read_cloud(tmp_path / name)
    assert_array_equal(cloud.xyz, [[1.5, 2, -3], [4, 5, 6.25]])
    assert_array_equal(cloud.intensity, intensity)


def test_text_keeps_map_coordinates_and_rows_with_gaps(tmp_path):
    (tmp_path / 'map.csv').write_text('x,y,z\n512743.625,5403547.501,308.68\n#DIV/0!,,1\n')
    assert_array_equal(read_cloud(tmp_path / 'map.csv').xyz, [[512743.625, 5403547.501, 308.68], [np.nan, np.nan, 1]])


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('1,2,3\n4,5\n', 'line 2, has 2 values'),
        ('x,y,z\n1,5,2,5,3,5\n', 'line 2, has 6 values'),
        ('x,y,z\n1,2,three\n', "line 2: 'three'"),
        ('1,234;2,345;3\n', 'decimals or thousands'),
        ('1,5;2.5;3\n', 'decimals or thousands'),
        ('0,.5,.5,.5\n1,.5,.5,.5\n2,.5,.5,.5\n', 'Add a header'),
        ('lat,lon,alt\n48.1,11.5,500\n', 'Name three of them'),
        ('x (deg),y (deg),z\n48.1,11.5,500\n', "in 'deg'"),
        ('x,y,z\n', 'no points'),
        ('nothing here\n', 'no rows of x, y and z'),
    ],
)
def test_ambiguous_text_is_refused_with_its_line(tmp_path, text, cause):
    (tmp_path / 'cloud.csv').write_text(text)
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / 'cloud.csv')
