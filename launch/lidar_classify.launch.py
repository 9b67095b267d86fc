"""Labels, obstacles and objects from a lidar topic or a bag."""

from pathlib import Path
from runpy import run_path

from launch import LaunchDescription

shared = run_path(str(Path(__file__).resolve().with_name('_shared.launch.py')))


def generate_launch_description() -> LaunchDescription:
    return shared['sensor_launch']('lidar_classify', shared['CLASSIFIED_LIDAR'])
