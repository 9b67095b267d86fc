"""DDS settings. They are read from the environment when ROS starts, so these functions come before rclpy.init."""

import os
import secrets
import shutil
from pathlib import Path

_PROFILE_VARIABLE = 'FASTRTPS_DEFAULT_PROFILES_FILE'
_OWN_TRANSPORT_VARIABLES = (_PROFILE_VARIABLE, 'FASTDDS_DEFAULT_PROFILES_FILE', 'FASTDDS_BUILTIN_TRANSPORTS')
_SHARED_MEMORY_BYTES = 128 * 2**20  # the profile's segment, and as much again for other processes


def config_file(name: str) -> Path:
    """A file of config/, from a checkout or from any pip or colcon prefix, sourced or not."""
    package = Path(__file__).resolve().parents[1]
    folders = [package.parent / 'config', *(parent / 'share/point_perception/config' for parent in package.parents)]
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise FileNotFoundError(f'config/{name} is not installed beside {package}. Reinstall point_perception.')


def large_cloud_profile() -> Path:
    # The usual profile's UDP transport would reopen the network that Humble's ROS_LOCALHOST_ONLY closes.
    suffix = '_localhost' if os.environ.get('ROS_LOCALHOST_ONLY') == '1' else ''
    return config_file(f'fastdds_large_clouds{suffix}.xml')


def use_large_cloud_profile() -> str | None:
    """Let this process publish large clouds over Fast DDS without loss. Returns the reason if that was left undone."""
    if any(map(os.environ.get, _OWN_TRANSPORT_VARIABLES)) or Path('DEFAULT_FASTRTPS_PROFILES.xml').exists():
        return None
    if shutil.disk_usage('/dev/shm').free < _SHARED_MEMORY_BYTES:
        return (
            f'/dev/shm has under {_SHARED_MEMORY_BYTES >> 20} MB free, so best-effort subscribers may miss large '
            'clouds. In Docker, pass --ipc=host or --shm-size=1g.'
        )
    os.environ[_PROFILE_VARIABLE] = str(large_cloud_profile())
    return None


def lost_cloud_advice(rmw: str) -> str:
    """Why large best-effort clouds go missing under this middleware, and the cure."""
    if 'fastrtps' in rmw:
        return (
            'Stock Fast DDS drops best-effort messages that overflow its 0.5 MB of shared memory. Start the driver '
            f'with {_PROFILE_VARIABLE}={large_cloud_profile()}, or make it publish reliably.'
        )
    return (
        'Large best-effort messages are dropped when the socket buffer is too small. Run '
        '`sudo sysctl -w net.core.rmem_max=67108864 net.core.rmem_default=67108864`, '
        'or make the driver publish reliably.'
    )


def isolate_from_other_ros_systems() -> None:
    """Keep this process and its children on this machine and off the domain that a robot would be using."""
    taken = os.environ.get('ROS_DOMAIN_ID')
    os.environ['ROS_DOMAIN_ID'] = secrets.choice([str(domain) for domain in range(50, 102) if str(domain) != taken])
    os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
    if os.environ.get('ROS_DISTRO') == 'humble':  # which predates the setting above
        os.environ['ROS_LOCALHOST_ONLY'] = '1'
    for variable in ('ROS_STATIC_PEERS', 'ROS_DISCOVERY_SERVER', 'CYCLONEDDS_URI', *_OWN_TRANSPORT_VARIABLES):
        os.environ.pop(variable, None)
