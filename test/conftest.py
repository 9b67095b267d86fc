import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ.setdefault('TRITON_INTERPRET', '1')  # read once, when Triton is imported


@pytest.fixture
def triton_device(monkeypatch):
    """Where the GPU form of the kernels runs from now on: on the GPU or, without one, in Triton's interpreter."""
    gpu = torch.cuda.is_available()
    pytest.importorskip('triton', minversion=None if gpu else '3.7')
    monkeypatch.setenv('POINT_PERCEPTION_KERNELS', 'triton')
    return 'cuda' if gpu else 'cpu'


@pytest.fixture(params=['numba', 'triton'])
def device(request):
    """Runs a test on each form of the kernels."""
    return 'cpu' if request.param == 'numba' else request.getfixturevalue('triton_device')


@pytest.fixture(scope='session')
def classifier():
    from point_perception import LidarClassifier

    return LidarClassifier()


@pytest.fixture(scope='session')
def shared_data():
    """The public data sets, which lie beside the checkout because their licences keep them out of it."""
    path = Path(__file__).resolve().parents[2] / 'shared' / 'data'
    if not path.is_dir():
        pytest.skip(f'needs the real recordings in {path}')
    return path


@pytest.fixture(scope='session')
def val_scans(shared_data, tmp_path_factory):
    from point_perception.training.scans import find_scans

    folder, unpack = tmp_path_factory.mktemp('val'), shared_data.parent / 'tools' / 'unpack_scans.py'
    subprocess.run([sys.executable, unpack, shared_data / 'scans' / 'val', folder], check=True)
    return find_scans(folder, 'val')


@pytest.fixture(scope='session')
def real_scan(val_scans):
    return next(scan for scan in val_scans if scan.sequence.name == 'kitti_08').read()[0]


@pytest.fixture(scope='session')
def ros():
    """rclpy with stock DDS settings, on a domain of its own that does not leave this machine."""
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from point_perception.nodes.dds import isolate_from_other_ros_systems

    isolate_from_other_ros_systems()
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture(scope='module')
def extra_messages():
    """Autoware's, TF's, the vision and the event messages, for a module's tests and the processes that they start."""
    from message_packages import message_packages

    with message_packages():
        yield


@pytest.fixture(scope='module')
def peer(ros):
    from live import Peer

    with Peer() as peer:
        yield peer
