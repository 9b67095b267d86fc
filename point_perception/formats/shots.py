"""Things to look at: coloured points, or pixels."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray

from point_perception.formats.cloud import Cloud
from point_perception.formats.colors import label_colors, unit_rgb
from point_perception.formats.scene_objects import CUBE
from point_perception.pipelines.scene import NO_LABEL, SceneObject

Legend = Mapping[str, Any]  # what each colour, RGB from 0 to 1, stands for
_NORMAL_FIELDS = (('normal_x', 'normal_y', 'normal_z'), ('nx', 'ny', 'nz'))
_FARTHEST = 1e12  # a viewer that framed a point beyond it would show nothing else


@dataclass(frozen=True, eq=False)
class CloudShot:
    time_ns: int
    xyz: NDArray[np.float64]  # (n, 3), returns only
    colors: NDArray[np.float64]  # (n, 3) RGB from 0 to 1
    legend: Legend
    normals: NDArray[np.float64] | None = None  # (n, 3); zero where there is none
    objects: tuple[SceneObject, ...] = ()


@dataclass(frozen=True, eq=False)
class PixelShot:
    time_ns: int
    pixels: NDArray[np.uint8]  # (height, width, 3)
    legend: Legend
    events: int


Shot = CloudShot | PixelShot


def cloud_shot(
    time_ns: int, cloud: Cloud, fields: Mapping[str, NDArray[Any]], class_names: Callable[[], tuple[str, ...]]
) -> CloudShot:
    """Coloured by our labels, by normals or else by height. `fields` has a row for each point."""
    size = np.abs(cloud.xyz).max(1)
    real = (size > 0) & (size < _FARTHEST)
    xyz = cloud.xyz[real].astype(np.float64)
    if {'label', 'probability'} <= fields.keys():  # a label alone is someone else's
        return labeled_shot(time_ns, xyz, fields['label'][real].clip(0, NO_LABEL).astype(np.uint8), class_names())
    for names in _NORMAL_FIELDS:
        if set(names) <= fields.keys():
            normals = np.nan_to_num(np.column_stack([fields[name][real] for name in names]).astype(float)).clip(-1, 1)
            axes = {
                f'{sign}{axis}': 0.5 + 0.5 * k * row
                for axis, row in zip('xyz', np.eye(3), strict=True)
                for sign, k in (('+', 1), ('-', -1))
            }
            legend = {f'facing {name}': color for name, color in axes.items()} | {'no normal': (0.5, 0.5, 0.5)}
            return CloudShot(time_ns, xyz, 0.5 + 0.5 * normals, legend, normals)
    low, high = np.quantile(xyz[:, 2], [0.02, 0.98]) if len(xyz) else (0, 0)
    heights = np.linspace(low, high, 5)
    ramp = colormaps['turbo'](np.linspace(0.12, 0.88, 5))[:, :3]
    colors = np.column_stack([np.interp(xyz[:, 2], heights, channel) for channel in ramp.T])
    return CloudShot(time_ns, xyz, colors, {f'z = {z:.2f}': color for z, color in zip(heights, ramp, strict=True)})


def labeled_shot(
    time_ns: int, xyz: NDArray[np.float64], labels: NDArray[np.uint8], class_names: tuple[str, ...]
) -> CloudShot:
    palette = np.array([unit_rgb(color) for color in label_colors(class_names)])
    legend = {name.replace('_', ' '): color for name, color in zip(class_names, palette, strict=False)}
    return CloudShot(time_ns, xyz, palette[labels], legend)


def marker_objects(markers: Any) -> tuple[SceneObject, ...]:
    """As much of the objects as RViz is sent: no scores or hulls."""
    return tuple(
        SceneObject(
            label=box.ns,
            score=1.0,
            center=np.array([box.pose.position.x, box.pose.position.y, box.pose.position.z]),
            size=np.array([box.scale.x, box.scale.y, box.scale.z]),
            yaw=2 * math.atan2(box.pose.orientation.z, box.pose.orientation.w),
            footprint=np.empty((0, 2)),
        )
        for box in markers.markers
        if box.type == CUBE
    )
