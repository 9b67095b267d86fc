import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
import torch
from click.testing import CliRunner
from drivers import driver_cloud, random_points
from event_drivers import edge_events, evt3
from live import BEST_EFFORT, Peer, environment
from sensor_msgs.msg import LaserScan, PointCloud2

from point_perception.cli.doctor import doctor
from point_perception.cli.doctor_machine import OK, WARN, check_gpu, check_shared_memory, check_socket_buffers
from point_perception.formats.bags import new_bag_message, serialize, write_bag
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import POINTCLOUD2
from point_perception.nodes.messages import new_ros_message

POINTS = random_points(64)


@pytest.fixture(autouse=True)
def keep_the_dds_profile_out_of_other_tests(monkeypatch):
    monkeypatch.setenv('FASTRTPS_DEFAULT_PROFILES_FILE', '')


def examine(*arguments):
    result = CliRunner().invoke(doctor, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def bag_of(path, tenths, points=POINTS, layout='velodyne', frame='top'):
    with write_bag(path, {'/points': POINTCLOUD2}) as write:
        for number, tenth in enumerate(tenths):
            cloud = driver_cloud(new_bag_message, points, layout, header=Header(tenth * 10**8, frame), height=16)
            write('/points', number * 10**8, serialize(cloud, POINTCLOUD2))
    return path


def test_a_healthy_machine_and_bag(tmp_path):
    status, report = examine(bag_of(tmp_path / 'bag', range(10)))
    assert status == 0
    assert re.findall(r'^ok +Weights +(\w+)', report, re.M) == ['lidar', 'normals', 'flow']
    for fact in (torch.__version__, 'with rmw_', '10 messages at 10.0 Hz', '4 x 16 points of 22 bytes', 'ring:u2@16'):
        assert fact in report
    assert '64 of 64 points are returns' in report and not re.search('^warn +Input', report, re.M)


@pytest.mark.parametrize(
    ('bag', 'finding'),
    [
        ({'tenths': [1, 2, 3, 6, 7]}, 'warn.*2 clouds of 10.0 Hz are missing'),
        ({'tenths': [0, 0, 0]}, 'warn.*stamps stand still'),
        ({'frame': ''}, 'warn.*no frame'),
        ({'layout': 'isaac'}, 'warn.*no intensity'),
        ({'points': POINTS * 0}, 'FAIL.*0 of 64 points are returns'),
        ({'points': random_points(320) * 1000}, 'FAIL.*not in metres'),
    ],
)
def test_each_fault_of_a_recording_is_named(tmp_path, bag, finding):
    status, report = examine(bag_of(tmp_path / 'bag', **{'tenths': [1, 2], **bag}))
    assert re.search(finding, report) and status == finding.startswith('FAIL')


def test_a_recording_of_events(tmp_path):
    (tmp_path / 'a.raw').write_bytes(b'% format EVT3;height=64;width=96\n% end\n' + evt3(edge_events()))
    assert re.search(r'messages at 25\d.\d Hz.*96 x 64 pixels', examine(tmp_path / 'a.raw')[1], re.S)


def test_one_failure_does_not_hide_the_others():
    status, report = examine('--device', 'cuda:99', '--weights', 'gone.safetensors')
    assert status == 1
    assert re.search(r'FAIL +GPU.*cuda:99.*FAIL +Weights.*gone.safetensors.*ok +Weights +flow.*/dev/shm', report, re.S)


@pytest.mark.parametrize(
    ('absent', 'status', 'expected'),
    [
        ('rclpy', 0, r'warn +ROS +Not found.*Fix: .*rmem_max.*64 of 64 points'),
        ('torch', 1, r'FAIL +torch .* cannot import torch.*Fix: .*Shared memory'),
    ],
)
def test_it_works_without_ros_and_even_without_torch(tmp_path, absent, status, expected):
    POINTS.tofile(tmp_path / 'scan.bin')
    code = f'import sys; sys.modules[{absent!r}] = None; from point_perception.cli.main import main; main()'
    command = [sys.executable, '-c', code, 'doctor', tmp_path / 'scan.bin']
    result = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert result.returncode == status and re.search(expected, result.stdout, re.S), result.stdout + result.stderr


@pytest.mark.parametrize(('size', 'level'), [(212992, WARN), (67108864, OK)])
def test_socket_buffers_are_well_once_the_advice_is_taken(tmp_path, size, level):
    for name in ('rmem_max', 'rmem_default'):
        (tmp_path / name).write_text(f'{size}\n')
    (finding,) = check_socket_buffers(tmp_path)
    assert finding.level == level and ('rmem_max=67108864' in finding.cure) == (level == WARN)


def test_dockers_small_shared_memory_is_named(monkeypatch):
    usage = shutil.disk_usage('/dev/shm')._replace(free=64 << 20)
    monkeypatch.setattr(shutil, 'disk_usage', lambda _: usage)
    (finding,) = check_shared_memory()
    assert finding.level == WARN and '64 MB' in finding.text and '--shm-size' in finding.cure


@pytest.mark.skipif(torch.cuda.is_available(), reason='torch sees a GPU')
def test_a_driver_that_torch_does_not_use_is_named(tmp_path, monkeypatch):
    (tmp_path / 'nvidia-smi').touch(0o755)
    monkeypatch.setenv('PATH', str(tmp_path))
    (finding,) = check_gpu('auto')
    assert finding.level == WARN and 'NVIDIA driver' in finding.text and 'CUDA' in finding.cure


def test_a_live_topic_shows_its_qos_rate_and_layout(ros):
    done, tenths = threading.Event(), count()

    def drive():
        while not done.wait(0.02):
            header = Header(next(tenths) * 10**8, 'top')
            publisher.publish(driver_cloud(new_ros_message, POINTS, 'ouster', header=header))

    with Peer() as peer, ThreadPoolExecutor(1) as pool:
        publisher = peer.node.create_publisher(PointCloud2, 'points', BEST_EFFORT)
        pool.submit(drive)
        try:
            status, report = examine('--topic', publisher.topic_name, '--seconds', 1)
        finally:
            done.set()
    assert status == 0, report
    assert re.search(
        r'peer publishes .*: best_effort, volatile.*messages at \d+.*64 x 1 points of 48 bytes', report, re.S
    )


def test_a_live_topic_of_another_type_is_named(ros):
    with Peer() as peer:
        status, report = examine(
            '--topic', peer.node.create_publisher(LaserScan, 'scan', 1).topic_name, '--seconds', 0.1
        )
    assert status == 1 and re.search('FAIL.*Nothing came.*It carries sensor_msgs/msg/LaserScan', report)
