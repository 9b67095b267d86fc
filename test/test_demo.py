import re
import sys
from collections import Counter

import numpy as np
from drivers import random_points
from live import Process
from matplotlib.image import imread
from rosbags.highlevel import AnyReader


def demo(*arguments):
    with Process([sys.executable, '-m', 'point_perception', 'demo', *arguments]) as process:
        return process.wait(), process.log


def test_the_simulated_drive_gives_figures_a_picture_and_a_bag(tmp_path):
    status, log = demo('--frames', '3', '--output', tmp_path)
    assert status == 0
    labelled = int(re.search(r'3 played, (\d) labelled', log)[1])
    assert re.search(r'Latency +\d+ ms', log)
    assert re.search(r'Objects +\d+ ', log)
    assert int(re.search(r'  road +([\d,]+)', log)[1].replace(',', '')) > 10_000
    assert imread(tmp_path / 'demo.png').shape[:2] == (900, 1600)
    assert float(re.search(r'([\d.]+)% have the right sign', log)[1]) > 95
    assert (tmp_path / 'flow.png').is_file() and list((tmp_path / 'flow_bag').glob('*.mcap'))
    assert list((tmp_path / 'bag').glob('*.mcap'))
    with AnyReader([tmp_path / 'bag']) as bag:
        kinds = Counter(type(bag.deserialize(data, topic.msgtype)).__name__ for topic, _, data in bag.messages())
    assert kinds == {'sensor_msgs__msg__PointCloud2': 2 * labelled, 'visualization_msgs__msg__MarkerArray': labelled}


def test_a_users_scan_is_played(tmp_path):
    np.save(tmp_path / 'my scan.npy', random_points(1234))
    status, log = demo(tmp_path / 'my scan.npy', '--output', tmp_path / 'out')
    assert status == 0
    assert 'The last cloud: 1,234 points' in log


def test_a_node_that_fails_ends_the_demo_and_leaves_nothing(tmp_path):
    np.save(tmp_path / 'scan.npy', random_points(10))
    status, log = demo(tmp_path / 'scan.npy', '--weights', '1.5', '--output', tmp_path / 'out')
    assert status == 1
    assert re.search(r'FATAL.*1\.5.*Error: The node ended', log, re.S)
    assert not (tmp_path / 'out').exists()


def test_bad_input_is_one_line(tmp_path):
    (tmp_path / 'scan.pcd').touch()
    assert demo(tmp_path / 'scan.pcd') == (1, f'Error: {tmp_path}/scan.pcd is empty.\n')


def test_earlier_results_are_not_overwritten(tmp_path):
    (tmp_path / 'demo.png').touch()
    assert demo('--output', tmp_path) == (1, f'Error: {tmp_path} is not empty. Name a new folder.\n')
