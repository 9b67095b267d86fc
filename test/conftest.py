from pathlib import Path

import pytest


@pytest.fixture(scope='session')
def shared_data():
    """The public data sets, which lie beside the checkout because their licences keep them out of it."""
    path = Path(__file__).resolve().parents[2] / 'shared' / 'data'
    if not path.is_dir():
        pytest.skip(f'needs the real recordings in {path}')
    return path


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
