"""Normal and optical flow from an event camera's topic or a recording."""

from pathlib import Path
from runpy import run_path

from launch import LaunchDescription

shared = run_path(str(Path(__file__).resolve().with_name('_shared.launch.py')))


def generate_launch_description() -> LaunchDescription:
    camera = shared['Sensor'](
        inputs={
            'input': ('events', '/event_camera/events', 'The EventPacket or EventArray topic of the camera.'),
            'camera_info': ('camera_info', '/event_camera/camera_info', 'Its CameraInfo topic, if it has one.'),
        },
        recordings='A bag, a .raw or an .npz file',
        files={'calibration': 'A YAML file of ROS or Kalibr.'},
        player_name='event_player',
        player_parameters=(('kind', 'events'),),
    )
    return shared['sensor_launch']('event_flow', camera)
