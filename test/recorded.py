"""Bags of clouds and transforms, in every form that users have them."""

import numpy as np
from click.testing import CliRunner
from drivers import driver_cloud
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.convert import convert

from point_perception.cli.main import main
from point_perception.formats.bags import new_bag_message, read_bag, serialize, typestore
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import POINTCLOUD2, view_records
from point_perception.formats.transforms import TF_MESSAGE

START_NS, PERIOD_NS, DELAY_NS = 1_700_000_000_123_456_789, 10**8, 7_000_000
LABELED = '/lidar_classify/output/pointcloud/labeled'
MCAP, SQLITE = rosbag2.StoragePlugin.MCAP, rosbag2.StoragePlugin.SQLITE3


def command(*arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def transform(parent, child, stamp_ns, x=0.0, turn=(0.0, 0.0, 0.0, 1.0)):
    new = new_bag_message
    pose = new(
        'geometry_msgs/msg/Transform',
        translation=new('geometry_msgs/msg/Vector3', x=x),
        rotation=new('geometry_msgs/msg/Quaternion', **dict(zip('xyzw', turn, strict=True))),
    )
    header = Header(stamp_ns, parent).message(new)
    stamped = new('geometry_msgs/msg/TransformStamped', header=header, child_frame_id=child, transform=pose)
    return serialize(new(TF_MESSAGE, transforms=[stamped]), TF_MESSAGE)


def record(path, scans, topics=('/lidar',), storage=MCAP, compression='NONE'):
    """The lidar hangs upside down on a vehicle that moves 1 m a scan. A scan given as bytes is written as it is."""
    writer = rosbag2.Writer(path, version=8, storage_plugin=storage)
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        moving, static = (writer.add_connection(t, TF_MESSAGE, typestore=typestore()) for t in ('/tf', '/tf_static'))
        lidars = [writer.add_connection(topic, POINTCLOUD2, typestore=typestore()) for topic in topics]
        writer.write(static, START_NS, transform('base_link', 'lidar_top', 0, turn=(1.0, 0.0, 0.0, 0.0)))
        for number, scan in enumerate(scans):
            header = Header(START_NS + number * PERIOD_NS, 'lidar_top')
            for skipped, lidar in enumerate(lidars):
                data = scan
                if not isinstance(scan, bytes):
                    data = serialize(driver_cloud(new_bag_message, scan[skipped:], 'hesai', header=header), POINTCLOUD2)
                writer.write(lidar, header.stamp_ns + DELAY_NS, data)
            writer.write(
                moving, header.stamp_ns + 2 * DELAY_NS, transform('odom', 'base_link', header.stamp_ns, number)
            )
    return path


def as_ros1(bag, path, compression=None):
    convert([bag], path, 'sqlite3', 8, compression, 'file', None, None, (), (), (), ())
    return path


def as_ros1_mcap(bag, path, **options):
    """As `mcap convert` writes it."""
    with rosbag1.Reader(as_ros1(bag, path.with_suffix('.bag'))) as reader, path.open('wb') as file:
        writer, channels = McapWriter(file, chunk_size=50_000, compression=CompressionType.LZ4, **options), {}
        writer.start('ros1')
        for link in reader.connections:
            schema = writer.register_schema(link.msgtype.replace('/msg', ''), 'ros1msg', link.msgdef.data.encode())
            channels[link.id] = writer.register_channel(link.topic, 'ros1', schema)
        for link, time_ns, data in reader.messages():
            writer.add_message(channels[link.id], time_ns, data, time_ns)
        writer.finish()
    return path


def clouds_in(bag, topic=LABELED):
    return [np.ravel(view_records(message.deserialized(), topic)) for message in read_bag(bag, topic)]
