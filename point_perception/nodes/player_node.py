"""Plays the clouds or events of a bag or of files, and a bag's transforms, with no need for rosbag2."""

import heapq
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock

from point_perception.errors import InputError
from point_perception.formats.bags import (
    BagMessage,
    find_topic,
    is_static,
    read_transforms,
    topic_types,
    transform_topics,
)
from point_perception.formats.event_messages import EVENT_PACKET
from point_perception.formats.event_recordings import read_event_frames
from point_perception.formats.layouts import is_bag
from point_perception.formats.messages import time_message
from point_perception.formats.pointcloud2 import POINTCLOUD2
from point_perception.formats.recordings import SCAN_PERIOD_NS, read_frames
from point_perception.formats.transforms import TF_MESSAGE
from point_perception.nodes.messages import install_advice, is_installed, message_class, new_ros_message
from point_perception.nodes.parameters import declare
from point_perception.nodes.playback import Tick, paced, with_ticks
from point_perception.nodes.runner import POLL_S, WorkerNode, run

_CONNECT_S = 0.5  # the subscriber may learn of the match later than the publisher does
_TICK_S = 0.025  # of real time, as in `ros2 bag play`
_TF_DEPTH = 100
# For each kind of data: its reader, its type, its topic and the publisher's depth.
_KINDS = {
    'clouds': (read_frames, POINTCLOUD2, '~/output/pointcloud', 5),
    'events': (read_event_frames, EVENT_PACKET, '~/output/events', 1000),
}


class PlayerNode(WorkerNode):
    def __init__(self) -> None:
        super().__init__('player')
        path = declare(self, 'path', '', 'A bag, a scan, or a folder of scans.')
        if not path:
            raise InputError("Parameter 'path' must name a bag, a scan, or a folder of scans.")
        self._path = Path(path).expanduser()
        self._topic = declare(self, 'topic', '', 'Which topic to play, if the bag has several of the kind.')
        self._rate = declare(self, 'rate', 1.0, 'How many times as fast as recorded.', limits=(0.001, 1000))
        self._loop = declare(self, 'loop', False, 'Whether to start again at the end.')
        publish_clock = declare(self, 'publish_clock', False, 'Whether to publish the time of recording on /clock.')
        self._kind = declare(self, 'kind', 'clouds', 'What to play.', choices=tuple(_KINDS))
        self._read, type_name, topic, depth = _KINDS[self._kind]
        if not is_installed(type_name):
            raise InputError(f'Playing {self._kind} needs {install_advice(type_name)}.')
        self._publisher = self.create_publisher(message_class(type_name), topic, depth)
        self._clock_ticks = self.create_publisher(Clock, '/clock', 1) if publish_clock else None

    def work(self) -> None:
        self._choose_topic()
        self._advertise_transforms()
        self._play()
        while self._loop and not self.stopping.wait(SCAN_PERIOD_NS / 1e9):
            self._play()
        if not self.stopping.is_set():
            self._publisher.wait_for_all_acked(Duration(seconds=5))
            self.get_logger().info(f'Finished {self._path}')

    def _choose_topic(self) -> None:
        """The launch files pass their input topic, on which a bag's only topic is to play, whatever it was called."""
        types = topic_types(self._path) if is_bag(self._path) else {}
        if self._topic and not find_topic(types, self._topic):
            if types:
                self.get_logger().warning(f'{self._path} has no {self._topic}. Its only topic of {self._kind} is used.')
            self._topic = ''

    def _advertise_transforms(self) -> None:
        self._transforms, topics = {}, transform_topics(self._path)
        if topics and not is_installed(TF_MESSAGE):
            self.get_logger().warning(f"The bag's TF is not played: it needs {install_advice(TF_MESSAGE)}")
            return
        for topic in topics:
            durability = DurabilityPolicy.TRANSIENT_LOCAL if is_static(topic) else DurabilityPolicy.VOLATILE
            qos = QoSProfile(depth=_TF_DEPTH, durability=durability)
            self._transforms[topic] = self.create_publisher(message_class(TF_MESSAGE), topic, qos)

    def _play(self) -> None:
        frames = self._read(self._path, self._topic)
        first = next(frames, None)  # before the wait, so that a bad path fails at once
        if first is None:
            raise InputError(f'{self._path} holds no {self._kind}.')
        self._wait_for_subscriber()
        transforms = read_transforms(self._path) if self._transforms else ()
        messages: Any = heapq.merge(transforms, chain([first], frames), key=attrgetter('time_ns'))
        if self._clock_ticks:
            messages = with_ticks(messages, round(1e9 * _TICK_S * self._rate))
        for message in paced(messages, self.stopping, self._rate):
            if isinstance(message, Tick) and self._clock_ticks:
                self._clock_ticks.publish(Clock(clock=time_message(new_ros_message, message.time_ns)))
            elif isinstance(message, BagMessage):
                self._transforms[message.topic].publish(message.for_ros2())
            else:
                self._publisher.publish(message.data)

    def _wait_for_subscriber(self) -> None:
        """A short recording would be over before a node has warmed up."""
        if self._publisher.get_subscription_count():
            return
        self.get_logger().info(f'Playing {self._path} as soon as something subscribes to {self._publisher.topic_name}')
        while not self._publisher.get_subscription_count() and not self.stopping.wait(POLL_S):
            pass
        self.stopping.wait(_CONNECT_S)


if __name__ == '__main__':
    run(PlayerNode)
