"""Normal and optical flow from an event camera's topic or a recording."""

from pathlib import Path
from runpy import run_path

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

shared = run_path(str(Path(__file__).resolve().with_name('_shared.launch.py')))
argument, text, SWITCH = shared['argument'], shared['text'], shared['SWITCH']


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            argument('input', '/event_camera/events', 'The EventPacket or EventArray topic of the camera.'),
            argument('camera_info', '/event_camera/camera_info', 'Its CameraInfo topic, if it has one.'),
            argument('namespace', '', 'The namespace of the nodes and their outputs.'),
            argument('params_file', shared['config']('event_flow.param.yaml'), 'Parameters of the node.'),
            argument('calibration', '', 'A YAML file of ROS or Kalibr. Empty leaves it to params_file.'),
            argument('weights', '', 'A weight file. Empty leaves it to params_file.'),
            argument('device', '', 'auto, cpu, cuda or cuda:N. Empty leaves it to params_file.'),
            argument('use_sim_time', 'false', 'Follow /clock, which `bag` then publishes.', SWITCH),
            argument('rviz', 'false', 'Show the results in RViz2.', SWITCH),
            argument('bag', '', 'A bag, a .raw or an .npz file to play on `input`.'),
            argument('loop', LaunchConfiguration('rviz'), 'Play `bag` again and again.', SWITCH),
            OpaqueFunction(function=nodes),
        ]
    )


def nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    is_on = {key: given[key].lower() == 'true' for key in ('use_sim_time', 'rviz', 'loop')}
    clock = {'use_sim_time': is_on['use_sim_time']}
    if not (params_file := Path(given['params_file']).expanduser()).is_file():  # launch_ros would only warn
        raise FileNotFoundError(f'params_file {params_file} does not exist.')
    common = {'package': shared['PACKAGE'], 'namespace': given['namespace'], 'output': 'screen'}
    on_exit = shared['fail_with_node'] if given['bag'] or is_on['rviz'] else None

    overrides = {key: text(given[key]) for key in ('weights', 'device', 'calibration') if given[key]}
    inputs = [('~/input/events', given['input']), ('~/input/camera_info', given['camera_info'])]
    parameters = [params_file, overrides | clock]
    started = [Node(executable='event_flow_node', parameters=parameters, remappings=inputs, on_exit=on_exit, **common)]
    if given['bag']:
        playing = {'kind': 'events', 'path': text(given['bag']), 'topic': text(given['input']), 'loop': is_on['loop']}
        player = {'executable': 'player_node', 'name': 'event_player', 'on_exit': on_exit, **common}
        parameters = [playing | {'publish_clock': is_on['use_sim_time']}]
        started.append(Node(parameters=parameters, remappings=[('~/output/events', given['input'])], **player))
    if is_on['rviz']:
        started.append(Node(executable='rviz_node', parameters=[{'config': 'event_flow.rviz'} | clock], **common))
    return started
