"""A Scene as a picture: a view from behind and above the sensor, with a legend and object boxes."""

from collections import Counter
from itertools import product
from os import PathLike
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike, NDArray

from point_perception.formats.colors import OBJECT_COLORS, label_colors, unit_rgb
from point_perception.pipelines.scene import NO_LABEL, Scene, SceneObject

_WIDTH, _HEIGHT, _DPI = 1600, 900, 100
_FOCAL_LENGTH_PX = 1250
_BAND_PX = 56  # the strips that hold the title and the legend
_BACKGROUND, _TEXT = '#0d1017', '#e8ebf2'
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]


class _Camera:
    """Frames the labelled points, wherever their origin is and however far they reach."""

    def __init__(self, xyz: NDArray[np.float64], heading_deg: float, distance_m: float | None) -> None:
        middle = np.median(xyz, axis=0) if len(xyz) else np.zeros(3)
        reach = np.quantile(np.hypot(*(xyz - middle)[:, :2].T), 0.8) if len(xyz) else 0.0
        self.distance = distance_m or max(2.1 * float(reach), 8.0)
        heading, pitch = np.radians([heading_deg, 30])
        forward = np.array([np.cos(heading) * np.cos(pitch), np.sin(heading) * np.cos(pitch), -np.sin(pitch)])
        right = np.array([np.sin(heading), -np.cos(heading), 0])
        self._axes = np.column_stack([right, np.cross(right, forward), forward])
        self._eye = middle - self.distance * forward

    def project(self, xyz: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Pixels from the bottom left, NaN behind the camera, and depths."""
        seen = (xyz - self._eye) @ self._axes
        depth = np.where(seen[:, 2] > 1, seen[:, 2], np.nan)
        return _FOCAL_LENGTH_PX * seen[:, :2] / depth[:, None] + (_WIDTH / 2, _HEIGHT * 0.42), depth


def save_picture(
    path: str | PathLike[str],
    points: ArrayLike,
    scene: Scene,
    *,
    title: str = '',
    heading_deg: float = 20.0,
    distance_m: float | None = None,
) -> None:
    """Write a PNG of the points that `scene` describes.

    The view looks `heading_deg` to the left of x, from `distance_m` away or from where most of the cloud shows.
    """
    labeled = scene.labels != NO_LABEL
    xyz, labels = np.asarray(points)[labeled, :3].astype(np.float64), scene.labels[labeled]
    palette = np.array([unit_rgb(color) for color in label_colors(scene.class_names)])
    camera = _Camera(xyz, heading_deg, distance_m)
    named = [thing for thing in scene.objects if thing.label != 'unknown']

    figure = Figure(figsize=(_WIDTH / _DPI, _HEIGHT / _DPI), dpi=_DPI, facecolor=_BACKGROUND)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(0, _HEIGHT))
    axes.set_axis_off()
    _draw_points(axes, camera, xyz, palette[labels])
    _draw_objects(axes, camera, named)
    counts = Counter(thing.label for thing in named)
    summary = '  ·  '.join([f'{len(xyz):,} points', *(f'{label} {count}' for label, count in counts.most_common())])
    _draw_frame(axes, title, summary, dict(zip(scene.class_names, palette, strict=False)))
    figure.savefig(path, format='png')


def _draw_points(axes: Axes, camera: _Camera, xyz: NDArray[np.float64], colors: NDArray[np.float64]) -> None:
    if len(xyz) == 0:
        return
    pixels, depth = camera.project(xyz)
    visible = np.flatnonzero(((pixels > 0) & (pixels < (_WIDTH, _HEIGHT))).all(axis=1))
    far_first = visible[np.argsort(-depth[visible])]
    nearness = (camera.distance / depth[far_first]).clip(0.5, 1.6)
    # Higher is brighter and farther is dimmer, which gives relief to surfaces of one colour.
    height = ((xyz[far_first, 2] - np.quantile(xyz[:, 2], 0.1)) / 3).clip(0, 1)
    light = (0.85 + 0.3 * height) * nearness.clip(max=1) ** 0.5
    area = np.clip(250_000 / len(xyz), 1.6, 6) * nearness
    shaded = (colors[far_first] * light[:, None]).clip(0, 1)
    axes.scatter(pixels[far_first, 0], pixels[far_first, 1], s=area, c=shaded, linewidths=0)


def _draw_objects(axes: Axes, camera: _Camera, objects: list[SceneObject]) -> None:
    captions: list[Bbox] = []
    for thing in sorted(objects, key=lambda thing: -thing.score):
        cos, sin = np.cos(thing.yaw), np.sin(thing.yaw)
        turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        corners, _ = camera.project(_CORNERS * thing.size @ turn + thing.center)
        if np.isnan(corners).any():
            continue
        color = unit_rgb(OBJECT_COLORS[thing.label])
        axes.add_collection(LineCollection([corners[[a, b]] for a, b in _EDGES], colors=[color], linewidths=1.1))
        x, y = corners[:, 0].mean(), corners[:, 1].max() + 7
        space = Bbox.from_bounds(x - 4 * len(thing.label) - 5, y, 8 * len(thing.label) + 10, 20)
        # In a crowd, the surest objects keep their captions.
        if space.y0 > _BAND_PX and space.y1 < _HEIGHT - _BAND_PX and not space.count_overlaps(captions):
            captions.append(space)
            tag = {'boxstyle': 'round,pad=0.22', 'facecolor': color, 'linewidth': 0}
            axes.text(x, y, thing.label, size=9, color=_BACKGROUND, ha='center', va='bottom', bbox=tag, clip_on=True)


def _draw_frame(axes: Axes, title: str, summary: str, classes: dict[str, Any]) -> None:
    for bottom in (0, _HEIGHT - _BAND_PX):
        axes.add_patch(Rectangle((0, bottom), _WIDTH, _BAND_PX, color=_BACKGROUND, zorder=4))
    y = _HEIGHT - _BAND_PX / 2
    axes.text(24, y, title, size=15, color=_TEXT, weight='bold', va='center', zorder=5, parse_math=False)
    axes.text(_WIDTH - 24, y, summary, size=13, color=_TEXT, ha='right', va='center', zorder=5)
    axes.legend(
        [Line2D([], [], color=color, marker='o', markersize=11, linestyle='') for color in classes.values()],
        [name.replace('_', ' ') for name in classes],
        loc='lower center',
        ncols=min(len(classes), 10),
        fontsize=14,
        labelcolor=_TEXT,
        frameon=False,
        handletextpad=0.1,
        columnspacing=1.2,
        borderaxespad=0.2,
    )
