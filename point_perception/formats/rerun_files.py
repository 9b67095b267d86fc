"""Shots as a Rerun recording."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import rerun as rr
from numpy.typing import NDArray

from point_perception.formats.cloud import Cloud
from point_perception.formats.colors import object_color
from point_perception.formats.shots import CloudShot, PixelShot, Shot

_MOST_NORMALS = 5000
_NORMAL_LENGTH = 0.04  # in median distances from the middle


def save_recording(path: Path, shots: Iterable[Shot], title: str) -> None:
    with rr.RecordingStream('point_perception') as recording:
        recording.save(path)
        recording.send_recording_name(title)
        origin = None
        for number, shot in enumerate(shots):
            recording.set_time('frame', sequence=number)
            recording.set_time('stamp', timestamp=np.datetime64(shot.time_ns, 'ns'))
            if isinstance(shot, PixelShot):
                recording.log('camera', rr.Image(shot.pixels))
                continue
            if origin is None and len(shot.xyz):
                # Rerun keeps float32, in which map coordinates are half a metre apart.
                origin = (
                    np.median(shot.xyz, axis=0).round()
                    if Cloud(shot.xyz[:: 1 + len(shot.xyz) // 99]).needs_float64
                    else np.zeros(3)
                )
                recording.log('cloud', rr.ViewCoordinates.RIGHT_HAND_Z_UP, rr.AnyValues(origin=origin), static=True)
            _log_cloud(recording, shot, np.zeros(3) if origin is None else origin)
        recording.flush()  # raises if the disk is full
        recording.disconnect()


def _log_cloud(recording: rr.RecordingStream, shot: CloudShot, origin: NDArray[np.float64]) -> None:
    xyz, colors = shot.xyz - origin, (255 * shot.colors).round().astype(np.uint8)
    recording.log('cloud/points', rr.Points3D(xyz, colors=colors, radii=rr.Radius.ui_points(1)))
    if shot.normals is not None and len(xyz):
        rows = slice(None, None, len(xyz) // _MOST_NORMALS | 1)
        length = _NORMAL_LENGTH * np.median(np.abs(xyz[rows] - np.median(xyz[rows], axis=0)).max(1))
        arrows = rr.Arrows3D(origins=xyz[rows], vectors=length * shot.normals[rows], colors=colors[rows])
        recording.log('cloud/normals', arrows)
    named = [thing for thing in shot.objects if thing.label != 'unknown']
    boxes = rr.Boxes3D(
        centers=np.reshape([thing.center - origin for thing in named], (-1, 3)),
        sizes=np.reshape([thing.size for thing in named], (-1, 3)),
        quaternions=np.reshape([(0, 0, np.sin(thing.yaw / 2), np.cos(thing.yaw / 2)) for thing in named], (-1, 4)),
        colors=np.reshape([object_color(thing.label) for thing in named], (-1, 3)),
        labels=[thing.label for thing in named],
    )
    recording.log('cloud/objects', boxes)  # even if there are none, which clears those of the last cloud
