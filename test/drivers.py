"""Clouds laid out as real drivers lay them out, and hand-made results."""

import numpy as np
from scipy.spatial.transform import Rotation

from point_perception.formats.messages import Header, xyz_message
from point_perception.formats.pointcloud2 import POINTCLOUD2
from point_perception.pipelines.scene import NO_LABEL, Scene, SceneObject

HEADER = Header(1_700_000_000_123_456_789, 'lidar_top')
DATATYPES = {'i1': 1, 'u1': 2, 'i2': 3, 'u2': 4, 'i4': 5, 'u4': 6, 'f4': 7, 'f8': 8}
XYZ = 'x:f4@0 y:f4@4 z:f4@8 '

# name: (point_step, fields)
LAYOUTS = {
    'velodyne': (22, XYZ + 'intensity:f4@12 ring:u2@16 time:f4@18'),
    'ouster': (48, XYZ + 'intensity:f4@16 t:u4@20 reflectivity:u2@24 ring:u2@26 ambient:u2@28 range:u4@32'),
    'hesai': (26, XYZ + 'intensity:f4@12 ring:u2@16 timestamp:f8@18'),
    'livox': (26, XYZ + 'intensity:f4@12 tag:u1@16 line:u1@17 timestamp:f8@18'),
    'robosense': (16, XYZ + 'intensity:f4@12'),
    'robosense_xyzirtf': (27, XYZ + 'intensity:f4@12 ring:u2@16 timestamp:f8@18 feature:u1@26'),
    'nebula': (
        32,
        XYZ + 'intensity:u1@12 return_type:u1@13 channel:u2@14 azimuth:f4@16 elevation:f4@20 distance:f4@24 '
        'time_stamp:u4@28',
    ),
    'nebula_xyzir': (32, XYZ + 'intensity:f4@16 ring:u2@20'),
    'nebula_xyziradt': (
        48,
        XYZ + 'intensity:f4@16 ring:u2@20 azimuth:f4@24 distance:f4@28 return_type:u1@32 time_stamp:f8@40',
    ),
    'gazebo_8': (32, XYZ + 'intensity:f4@16 ring:u2@24'),
    'gazebo': (18, XYZ + 'intensity:f4@12 ring:u2@16'),
    'carla_semantic': (24, XYZ + 'CosAngle:f4@12 ObjIdx:u4@16 ObjTag:u4@20'),
    'realsense': (20, XYZ + 'rgb:f4@16'),
    'isaac': (12, XYZ),
    'out_of_order': (20, 'intensity:u2@16 z:f4@0 x:f4@8 y:f4@4'),
    'float64': (32, 'x:f8@0 y:f8@8 z:f8@16 intensity:f4@24'),
}


def driver_cloud(new, points, layout='robosense', *, header=HEADER, height=1, order='<', row_padding=0):
    """Fields other than xyz and intensity count up, and all padding is 0xAB."""
    step, description = LAYOUTS[layout]
    width = len(points) // height
    data = np.full((len(points), step), 0xAB, np.uint8)
    known = dict(zip(('x', 'y', 'z', 'intensity'), points.T, strict=False))
    fields = []
    for entry in description.split():
        name, code, offset = entry.replace('@', ':').split(':')
        values = known.get(name, np.arange(len(points)) % 64).astype(order + code)
        data[:, int(offset) : int(offset) + values.itemsize] = values.view(np.uint8).reshape(-1, values.itemsize)
        fields.append(
            new('sensor_msgs/msg/PointField', name=name, offset=int(offset), datatype=DATATYPES[code], count=1)
        )
    rows = np.pad(data.reshape(height, width * step), [(0, 0), (0, row_padding)])
    return new(
        POINTCLOUD2,
        header=header.message(new),
        height=height,
        width=width,
        fields=fields,
        is_bigendian=order == '>',
        point_step=step,
        row_step=rows.shape[1],
        data=rows.ravel(),
        is_dense=True,
    )


def random_points(count):
    points = np.random.default_rng(0).uniform([-20, -20, -2, 0], [20, 20, 2, 255], (count, 4)).astype(np.float32)
    points[:, 3] = points[:, 3].round()
    return points


def scene_object(label, center, size=(4.5, 1.8, 1.5), yaw=0.5, score=0.9):
    footprint = np.array([[0.0, 0], [1, 0], [0, 1]]) + center[:2]
    return SceneObject(label, score, np.array(center, float), np.array(size, float), yaw, footprint)


def scene_for(points, objects=()):
    """Road below the sensor and vehicle above it."""
    real = np.isfinite(points[:, :3]).all(axis=1) & points[:, :3].any(axis=1)
    high = real & (points[:, 2] > 0)
    labels = np.where(real, high, NO_LABEL).astype(np.uint8)
    instances = np.where(high & bool(objects), 0, -1).astype(np.int32)
    return Scene(('road', 'vehicle'), labels, np.float32(0.75) * real, high, instances, tuple(objects))


def tf_message(new, parent, child, xyz, degrees=(0, 0, 0), stamp_ns=0):
    """`degrees` are roll, pitch and yaw."""
    x, y, z, w = Rotation.from_euler('xyz', degrees, degrees=True).as_quat().tolist()
    rotation = new('geometry_msgs/msg/Quaternion', x=x, y=y, z=z, w=w)
    transform = new('geometry_msgs/msg/Transform', translation=xyz_message(new, 'Vector3', xyz), rotation=rotation)
    header = Header(stamp_ns, parent).message(new)
    stamped = new('geometry_msgs/msg/TransformStamped', header=header, child_frame_id=child, transform=transform)
    return new('tf2_msgs/msg/TFMessage', transforms=[stamped])
