"""The doctor's checks of the installation. Each imports what it checks, so that it can report the failure."""

import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from point_perception.errors import WeightsError
from point_perception.nodes.dds import lost_cloud_advice, use_large_cloud_profile
from point_perception.nodes.messages import install_advice, message_class

OK, WARN, FAIL = 'ok', 'warn', 'FAIL'
_LEAST_SOCKET_BUFFER = 2**24  # holds the cloud of a 128-beam lidar twice over
# A message of each package, how bad it is to lack it, and what needs it.
_MESSAGES = {
    'sensor_msgs/msg/PointCloud2': (FAIL, 'every node'),
    'diagnostic_msgs/msg/DiagnosticArray': (FAIL, 'every node'),
    'visualization_msgs/msg/MarkerArray': (WARN, 'the markers'),
    'vision_msgs/msg/Detection3DArray': (WARN, 'the detections'),
    'autoware_perception_msgs/msg/DetectedObjects': (WARN, "Autoware's objects"),
    'autoware_internal_debug_msgs/msg/Float64Stamped': (WARN, "Autoware's processing times"),
    'tf2_msgs/msg/TFMessage': (WARN, 'target_frame'),
    'event_camera_msgs/msg/EventPacket': (WARN, 'live event packets'),
}


class Finding(NamedTuple):
    level: str
    text: str
    cure: str = ''


Check = Callable[[], Iterator[Finding]]


def check_torch() -> Iterator[Finding]:
    import numba
    import numpy as np
    import torch

    torch.zeros(1).numpy()  # fails in a torch that was built for another NumPy
    versions = f'{torch.__version__}, NumPy {np.__version__}, numba {numba.__version__}'
    yield Finding(OK, f'{versions}, Python {platform.python_version()}, CPU threads: {torch.get_num_threads()}')


def check_gpu(name: str) -> Iterator[Finding]:
    import torch

    from point_perception.geometry.backend import choose_device, uses_triton

    device = choose_device(name)
    if device.type == 'cuda':
        free, total = torch.cuda.mem_get_info(device.index)
        yield Finding(OK, f'{torch.cuda.get_device_name(device)}, {free >> 20:,} of {total >> 20:,} MB free')
        if uses_triton(torch.zeros(1, device=device)):
            yield Finding(OK, 'Triton compiles and runs a kernel')
        else:
            cure = 'Install the triton that this torch asks for, and `sudo apt install gcc python3-dev`.'
            yield Finding(WARN, 'Triton cannot run, so the geometry is done on the CPU.', cure)
    elif name == 'cpu' or not (shutil.which('nvidia-smi') or Path('/etc/nv_tegra_release').exists()):
        yield Finding(OK, 'None in use. Everything runs on the CPU, which needs no Triton')
    elif torch.version.cuda is None:
        yield Finding(WARN, 'There is an NVIDIA driver, but this torch has no CUDA.', 'Install a CUDA build of torch.')
    else:
        cure = 'Check CUDA_VISIBLE_DEVICES, and that nvidia-smi shows at least that CUDA. In Docker, pass --gpus all.'
        yield Finding(WARN, f'There is an NVIDIA driver, but torch (CUDA {torch.version.cuda}) sees no GPU.', cure)


def check_weights(lidar_weights: str) -> Iterator[Finding]:
    from point_perception import FlowEstimator, LidarClassifier, NormalEstimator

    licences: dict[str, Callable[[], str]] = {
        'lidar': lambda: LidarClassifier(lidar_weights, 'cpu').licence,
        'normals': lambda: NormalEstimator(device='cpu').licence,
        'flow': lambda: FlowEstimator(1, 1, device='cpu').licence,
    }
    for name, load in licences.items():
        try:
            yield Finding(OK, f'{name}: {load()}')
        except WeightsError as error:
            is_shipped = name != 'lidar' or lidar_weights == 'default'
            yield Finding(FAIL, f'{name}: {error}', 'Reinstall point_perception.' if is_shipped else '')


def check_ros() -> Iterator[Finding]:
    if find_spec('rclpy') is None:
        setups = sorted(Path('/opt/ros').glob('*/setup.bash'))
        cure = f'source {setups[-1]}' if setups else 'Install ROS 2 Humble or Jazzy, or run `make setup`.'
        yield Finding(WARN, 'Not found. Nodes need it; the library and the commands on files and bags do not.', cure)
        return
    try:
        from point_perception.nodes.listener import middleware
    except ImportError as error:
        cure = (
            "Source ROS 2, and make the environment from ROS's Python: /usr/bin/python3 -m venv --system-site-packages"
        )
        yield Finding(FAIL, f'rclpy does not load in {sys.executable}: {error}', cure)
        return
    distro, domain = os.environ.get('ROS_DISTRO', 'rclpy'), os.environ.get('ROS_DOMAIN_ID', '0')
    yield Finding(OK, f'{distro} with {middleware()}, on domain {domain}')


def check_messages() -> Iterator[Finding]:
    if find_spec('rclpy') is None:
        return
    found = []
    for type_name, (level, use) in _MESSAGES.items():
        package = type_name.partition('/')[0]
        try:
            message_class(type_name)
            found.append(package)
        except ModuleNotFoundError:
            yield Finding(level, f'No {package}, which is for {use}.', f'Install {install_advice(type_name)}.')
    if found:
        yield Finding(OK, ', '.join(found))


def check_socket_buffers(settings: Path = Path('/proc/sys/net/core')) -> Iterator[Finding]:
    try:
        most, usual = (int((settings / name).read_text()) for name in ('rmem_max', 'rmem_default'))
    except OSError:
        yield Finding(WARN, f'{settings} does not show them, as in some containers.', 'Check them on the host.')
        return
    sizes = f'rmem_max is {most / 2**20:.1f} MB and rmem_default {usual / 2**20:.1f} MB'
    if min(most, usual) >= _LEAST_SOCKET_BUFFER:
        yield Finding(OK, sizes)
    else:
        yield Finding(WARN, f'{sizes}: small for Cyclone DDS, or between machines.', lost_cloud_advice('cyclonedds'))


def check_shared_memory() -> Iterator[Finding]:
    obstacle = use_large_cloud_profile()  # a topic is then heard just as a node hears it
    free = f'/dev/shm has {shutil.disk_usage("/dev/shm").free >> 20:,} MB free'
    yield Finding(WARN, f'{free}.', obstacle) if obstacle else Finding(OK, free)
