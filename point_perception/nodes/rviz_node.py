"""Becomes RViz2, with the frame of the first labelled cloud as its fixed frame.

RViz shows nothing until its fixed frame fits the data, and no config file can know the frame of a user's lidar.
"""

import os
import shutil
import sys

import rclpy
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from sensor_msgs.msg import PointCloud2

from point_perception.formats.outputs import LABELED
from point_perception.nodes.dds import config_file
from point_perception.nodes.runner import POLL_S


def first_frame_id() -> str:
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node('wait_for_frame')
    cloud = Future()
    subscription = node.create_subscription(PointCloud2, f'lidar_classify/output/{LABELED.topic}', cloud.set_result, 1)
    node.get_logger().info(f'RViz opens with the first cloud on {subscription.topic_name}')
    while not cloud.done():
        rclpy.spin_once(node, timeout_sec=POLL_S)
    frame_id = str(cloud.result().header.frame_id)
    if not frame_id:
        node.get_logger().warning('The clouds have no frame_id, so RViz cannot show them. Set one in the driver.')
    node.destroy_node()
    rclpy.shutdown()
    return frame_id


if __name__ == '__main__':
    rviz = shutil.which('rviz2')
    if rviz is None:
        sys.exit(f'RViz2 is not installed (sudo apt install ros-{os.environ.get("ROS_DISTRO", "jazzy")}-rviz2).')
    config = config_file('lidar_classify.rviz')
    os.execv(rviz, [rviz, '-d', str(config), f'--fixed-frame={first_frame_id()}', *sys.argv[1:]])
