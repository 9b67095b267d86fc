"""A lens from a CameraInfo message, or from the YAML of ROS's camera_calibration or of Kalibr."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from point_perception.errors import InputError
from point_perception.pipelines.events import checked_sensor
from point_perception.pipelines.lens import Lens

CAMERA_INFO = 'sensor_msgs/msg/CameraInfo'
_MODELS = {'radtan': 'plumb_bob', 'none': 'plumb_bob', '': 'plumb_bob', 'equi': 'equidistant', 'fisheye': 'equidistant'}


def lens_of(info: Any) -> Lens | None:
    """None for a camera that says it is not calibrated."""
    matrix, coefficients = (info.k, info.d) if hasattr(info, 'k') else (info.K, info.D)  # ROS 1 has capitals
    return _lens(info.width, info.height, matrix, info.distortion_model, coefficients) if matrix[0] else None


def read_calibration(path: str | Path) -> Lens:
    try:
        camera = yaml.safe_load(Path(path).read_bytes()) or {}
        if 'cam0' not in camera:
            matrix, coefficients = camera['camera_matrix']['data'], camera['distortion_coefficients']['data']
            model = camera.get('distortion_model', 'plumb_bob')
            return _lens(camera['image_width'], camera['image_height'], matrix, model, coefficients)
        if 'cam1' in camera or camera['cam0']['camera_model'] != 'pinhole':
            raise InputError("It must hold one pinhole camera. Keep the event camera's entry, as cam0.")
        camera = camera['cam0']
        (fx, fy, cx, cy), (width, height) = camera['intrinsics'], camera['resolution']
        matrix = fx, 0, cx, 0, fy, cy, 0, 0, 1
        return _lens(width, height, matrix, camera['distortion_model'], camera['distortion_coeffs'])
    except (InputError, OSError) as error:
        raise InputError(f'The calibration {path} cannot be used: {error}') from error
    except (KeyError, TypeError, ValueError, OverflowError, yaml.YAMLError) as error:
        fault = f'It lacks {error}' if isinstance(error, KeyError) else ' '.join(str(error).split())
        raise InputError(f"{path} is not a YAML file of ROS's camera_calibration or of Kalibr. {fault}") from error


def _lens(width: int, height: int, matrix: Sequence[Any], model: str, coefficients: Sequence[Any]) -> Lens:
    fx, _, cx, _, fy, cy, _, _, _ = map(float, matrix)  # YAML takes 1e-05 for text
    sensor = checked_sensor(int(width), int(height))
    return Lens(sensor, (fx, fy), (cx, cy), _MODELS.get(model, model), tuple(map(float, coefficients)))
