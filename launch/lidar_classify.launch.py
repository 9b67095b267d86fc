"""Labels, obstacles and objects from a lidar topic or a bag."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.events.process import ProcessExited
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

PACKAGE = 'point_perception'
SWITCH = ['true', 'false', 'True', 'False']


def generate_launch_description() -> LaunchDescription:
    params_file = PathJoinSubstitution([FindPackageShare(PACKAGE), 'config', 'lidar_classify.param.yaml'])
    return LaunchDescription(
        [
            argument('input', '/points', 'The PointCloud2 topic of the lidar.'),
            argument('namespace', '', 'The namespace of the nodes and their outputs.'),
            argument('params_file', params_file, 'Parameters of the node.'),
            argument('weights', '', 'A weight file. Empty leaves it to params_file.'),
            argument('device', '', 'auto, cpu, cuda or cuda:N. Empty leaves it to params_file.'),
            argument('use_sim_time', 'false', 'Follow /clock, which `bag` then publishes.', SWITCH),
            argument('rviz', 'false', 'Show the results in RViz2.', SWITCH),
            argument('bag', '', 'A bag, a scan or a folder of scans to play on `input`.'),
            # A short bag would be over before RViz2 has opened.
            argument('loop', LaunchConfiguration('rviz'), 'Play `bag` again and again.', SWITCH),
            OpaqueFunction(function=nodes),
        ]
    )


def argument(name: str, default: object, description: str, choices: list[str] | None = None) -> DeclareLaunchArgument:
    return DeclareLaunchArgument(name, default_value=default, description=description, choices=choices)


def nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    use_sim_time, rviz, loop = (given[name].lower() == 'true' for name in ('use_sim_time', 'rviz', 'loop'))
    params_file = Path(given['params_file']).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and run on with other settings than were meant
        raise FileNotFoundError(f'params_file {params_file} does not exist.')

    def node(executable: str, **options: object) -> Node:
        return Node(package=PACKAGE, executable=executable, namespace=given['namespace'], output='screen', **options)

    overrides = {name: text(given[name]) for name in ('weights', 'device') if given[name]}
    started = [
        node(
            'lidar_classify_node',
            parameters=[params_file, {**overrides, 'use_sim_time': use_sim_time}],
            remappings=[('~/input/pointcloud', given['input'])],
            # On its own it may be included in a larger system, which its failure must not take down.
            on_exit=fail_with_node if given['bag'] or rviz else None,
        )
    ]
    if given['bag']:
        playing = {'path': text(given['bag']), 'topic': text(given['input']), 'loop': loop}
        started.append(
            node(
                'player_node',
                parameters=[{**playing, 'publish_clock': use_sim_time}],
                remappings=[('~/output/pointcloud', given['input'])],
                on_exit=fail_with_node,
            )
        )
    if rviz:
        started.append(node('rviz_node', parameters=[{'use_sim_time': use_sim_time}]))
    return started


def text(value: str) -> ParameterValue:
    """Otherwise the value is read as YAML, and a bag called 2024 becomes a number."""
    return ParameterValue(value, value_type=str)


def fail_with_node(event: ProcessExited, context: LaunchContext) -> None:
    """End the launch with a failure, so that the node's error is not buried under others waiting for it."""
    if event.returncode > 0 and not context.is_shutdown:
        raise RuntimeError(f'{event.process_name} failed. Its log, above, says why.')
