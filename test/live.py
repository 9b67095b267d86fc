"""Real node processes, and a stock DDS peer that talks to them. Every wait is on a condition."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy

ROOT = Path(__file__).resolve().parents[1]
DEADLINE_S = 300  # a first start compiles kernels, maybe on a busy machine
RELIABLE = QoSProfile(depth=10)
BEST_EFFORT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)


def environment(**changes):
    """Children import the checkout, as the tests do, and so share its compiled kernels."""
    variables = {**os.environ, **changes}
    return {**variables, 'PYTHONPATH': os.pathsep.join(filter(None, [str(ROOT), variables.get('PYTHONPATH')]))}


class Process:
    def __init__(self, command, **variables):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, 'log')
        with self._log.open('wb') as log:
            self.popen = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                cwd=self._folder.name,
                env=environment(ROS_LOG_DIR=self._folder.name, PYTHONUNBUFFERED='1', **variables),
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait(self):
        return self.popen.wait(DEADLINE_S)

    def interrupt(self):
        self.popen.send_signal(signal.SIGINT)
        return self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.interrupt()
        finally:
            self.popen.kill()
            print(self.log)
            self._folder.cleanup()


class Peer:
    """A node with a namespace of its own, which the processes that it starts share."""

    def __init__(self):
        self.namespace = f'/test_{secrets.token_hex(4)}'
        self.node = rclpy.create_node('peer', namespace=self.namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._watched = []
        self.statuses = []
        self.node.create_subscription(DiagnosticArray, '/diagnostics', self._on_diagnostics, 10)

    def _on_diagnostics(self, report):
        for status in report.status:
            if status.name.startswith(self.namespace[1:]):
                values = {item.key: item.value for item in status.values}
                self.statuses.append({'level': status.level, 'message': status.message, **values})

    def start(self, executable, *arguments, through=(), **variables):
        script = ROOT / 'scripts' / executable
        command = [sys.executable, *through, script, '--ros-args', '-r', f'__ns:={self.namespace}', *arguments]
        return Process(command, **variables)

    def watch(self, process):
        """From now on, a wait fails as soon as this process ends."""
        self._watched.append(process)

    def until(self, condition, meanwhile=lambda: None):
        """Spin until the condition gives something true, and return that. `meanwhile` runs ten times a second."""
        deadline, due = time.monotonic() + DEADLINE_S, 0
        while not (result := condition()):
            assert time.monotonic() < deadline, f'timed out; the last status was {self.statuses[-1:]}'
            assert all(process.popen.poll() is None for process in self._watched), 'a process ended'
            if time.monotonic() > due:
                meanwhile()
                due = time.monotonic() + 0.1
            self._executor.spin_once(0.02)
        return result

    def status(self, condition=bool, meanwhile=lambda: None):
        """The first report from now on that meets the condition."""
        start = len(self.statuses)
        return self.until(lambda: next(filter(condition, self.statuses[start:]), None), meanwhile)

    @contextmanager
    def listening(self, kind, topic, qos=RELIABLE):
        messages = []
        subscription = self.node.create_subscription(kind, topic, messages.append, qos)
        try:
            yield messages
        finally:
            self.node.destroy_subscription(subscription)

    @contextmanager
    def publishing(self, kind, topic, qos=RELIABLE):
        publisher = self.node.create_publisher(kind, topic, qos)
        try:
            self.until(publisher.get_subscription_count)
            yield publisher
        finally:
            self.node.destroy_publisher(publisher)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._executor.shutdown()
        self.node.destroy_node()
