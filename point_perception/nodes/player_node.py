"""Plays the clouds or events of a bag or of files, with no need for rosbag2."""

from itertools import chain
from pathlib import Path

from rclpy.duration import Duration
from rosgraph_msgs.msg import Clock

from point_perception.errors import InputError
from point_perception.formats.event_messages import EVENT_PACKET
from point_perception.formats.event_recordings import read_event_frames
from point_perception.formats.messages import time_message
from point_perception.formats.pointcloud2 import POINTCLOUD2
from point_perception.formats.recordings import SCAN_PERIOD_NS, read_frames
from point_perception.nodes.messages import install_advice, is_installed, message_class, new_ros_message
from point_perception.nodes.parameters import declare
from point_perception.nodes.playback import paced
from point_perception.nodes.runner import POLL_S, WorkerNode, run

_CONNECT_S = 0.5  # the subscriber may learn of the match later than the publisher does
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
        self._loop = declare(self, 'loop', False, 'Whether to start again at the end.')
        publish_clock = declare(self, 'publish_clock', False, 'Whether to publish the time of each message on /clock.')
        self._kind = declare(self, 'kind', 'clouds', 'What to play.', choices=tuple(_KINDS))
        self._read, type_name, topic, depth = _KINDS[self._kind]
        if not is_installed(type_name):
            raise InputError(f'Playing {self._kind} needs {install_advice(type_name)}.')
        self._publisher = self.create_publisher(message_class(type_name), topic, depth)
        self._clock_ticks = self.create_publisher(Clock, '/clock', 1) if publish_clock else None

    def work(self) -> None:
        self._play()
        while self._loop and not self.stopping.wait(SCAN_PERIOD_NS / 1e9):
            self._play()
        if not self.stopping.is_set():
            self._publisher.wait_for_all_acked(Duration(seconds=5))
            self.get_logger().info(f'Finished {self._path}')

    def _play(self) -> None:
        frames = self._read(self._path, self._topic)
        first = next(frames, None)  # before the wait, so that a bad path fails at once
        if first is None:
            raise InputError(f'{self._path} holds no {self._kind}.')
        self._wait_for_subscriber()
        for frame in paced(chain([first], frames), self.stopping):
            if self._clock_ticks is not None:
                self._clock_ticks.publish(Clock(clock=time_message(new_ros_message, frame.time_ns)))
            self._publisher.publish(frame.data)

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
