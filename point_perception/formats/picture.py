"""Shots as a PNG or a GIF. A cloud is seen from behind and above the sensor, with a legend and object boxes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from os import PathLike

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from point_perception.formats.colors import object_color
from point_perception.formats.shots import Legend, PixelShot, Shot, labeled_shot
from point_perception.pipelines.scene import NO_LABEL, Scene, SceneObject

_WIDTH, _HEIGHT, _DPI = 1600, 900, 100
_GIF_DPI = 60
_FOCAL_LENGTH_PX = 1250
_BAND_PX = 56  # the strips that hold the title and the legend
_BACKGROUND, _TEXT = '#0d1017', '#e8ebf2'
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]


class _Camera:
    """Frames the points, wherever their origin is and however far they reach."""

    def __init__(self, xyz: NDArray[np.float64], heading_deg: float, distance_m: float | None) -> None:
        middle = np.median(xyz, axis=0)
        most, all_but_strays = np.quantile(np.linalg.norm(xyz - middle, axis=1), [0.8, 0.99])
        # A scan thins out with distance, and is cropped. A single thing or a map has an end, and is shown whole.
        is_compact = all_but_strays < 1.7 * most
        self.distance = distance_m or float(3.4 * all_but_strays if is_compact else 2.1 * most) or 8.0
        self._centre_px = (_WIDTH / 2, _HEIGHT * (0.5 if is_compact else 0.42))
        heading, pitch = np.radians([heading_deg, 30])
        forward = np.array([np.cos(heading) * np.cos(pitch), np.sin(heading) * np.cos(pitch), -np.sin(pitch)])
        right = np.array([np.sin(heading), -np.cos(heading), 0])
        self._axes = np.column_stack([right, np.cross(right, forward), forward])
        self._eye = middle - self.distance * forward

    def project(self, xyz: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Pixels from the bottom left, NaN behind the camera, and depths."""
        seen = (xyz - self._eye) @ self._axes
        depth = np.where(seen[:, 2] > self.distance / 30, seen[:, 2], np.nan)
        return _FOCAL_LENGTH_PX * seen[:, :2] / depth[:, None] + self._centre_px, depth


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
    shot = labeled_shot(0, np.asarray(points)[labeled, :3].astype(np.float64), scene.labels[labeled], scene.class_names)
    save_png(path, replace(shot, objects=scene.objects), title, heading_deg, distance_m)


def save_png(path: str | PathLike[str], shot: Shot, title: str, heading_deg: float, distance_m: float | None) -> None:
    next(_images([shot], title, heading_deg, distance_m, _DPI)).save(path, 'png')


def save_gif(
    path: str | PathLike[str], shots: Iterable[Shot], title: str, heading_deg: float, distance_m: float | None
) -> None:
    """Ten pictures a second, for ever. There must be a shot."""
    images = (
        image.quantize(method=Image.Quantize.FASTOCTREE)
        for image in _images(shots, title, heading_deg, distance_m, _GIF_DPI)
    )
    next(images).save(path, 'gif', save_all=True, append_images=images, duration=100, loop=0)


def _images(
    shots: Iterable[Shot], title: str, heading_deg: float, distance_m: float | None, dpi: int
) -> Iterator[Image.Image]:
    """The camera stays where the first points put it."""
    camera = None
    for shot in shots:
        figure = Figure(figsize=(_WIDTH / _DPI, _HEIGHT / _DPI), dpi=dpi, facecolor=_BACKGROUND)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(0, _HEIGHT))
        axes.set_axis_off()
        if isinstance(shot, PixelShot):
            _draw_pixels(axes, shot.pixels)
            summary = [f'{shot.events:,} events']
        else:
            named = [thing for thing in shot.objects if thing.label != 'unknown']
            if len(shot.xyz):
                camera = camera or _Camera(shot.xyz, heading_deg, distance_m)
                _draw_points(axes, camera, shot.xyz, shot.colors)
                _draw_objects(axes, camera, named)
            counts = Counter(thing.label for thing in named).most_common()
            summary = [f'{len(shot.xyz):,} points', *(f'{label} {count}' for label, count in counts)]
        _draw_frame(axes, title, '  ·  '.join(summary), shot.legend)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])


def _draw_pixels(axes: Axes, pixels: NDArray[np.uint8]) -> None:
    height, width, _ = pixels.shape
    half = min(_WIDTH / width, (_HEIGHT - 2 * _BAND_PX) / height) / 2
    x, y = _WIDTH / 2, _HEIGHT / 2
    axes.imshow(pixels, extent=(x - half * width, x + half * width, y - half * height, y + half * height))


def _draw_points(axes: Axes, camera: _Camera, xyz: NDArray[np.float64], colors: NDArray[np.float64]) -> None:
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
        color = object_color(thing.label)
        axes.add_collection(LineCollection([corners[[a, b]] for a, b in _EDGES], colors=[color], linewidths=1.1))
        x, y = corners[:, 0].mean(), corners[:, 1].max() + 7
        space = Bbox.from_bounds(x - 4 * len(thing.label) - 5, y, 8 * len(thing.label) + 10, 20)
        # In a crowd, the surest objects keep their captions.
        if space.y0 > _BAND_PX and space.y1 < _HEIGHT - _BAND_PX and not space.count_overlaps(captions):
            captions.append(space)
            tag = {'boxstyle': 'round,pad=0.22', 'facecolor': color, 'linewidth': 0}
            axes.text(x, y, thing.label, size=9, color=_BACKGROUND, ha='center', va='bottom', bbox=tag, clip_on=True)


def _draw_frame(axes: Axes, title: str, summary: str, legend: Legend) -> None:
    for bottom in (0, _HEIGHT - _BAND_PX):
        axes.add_patch(Rectangle((0, bottom), _WIDTH, _BAND_PX, color=_BACKGROUND, zorder=4))
    y = _HEIGHT - _BAND_PX / 2
    axes.text(24, y, title, size=15, color=_TEXT, weight='bold', va='center', zorder=5, parse_math=False)
    axes.text(_WIDTH - 24, y, summary, size=13, color=_TEXT, ha='right', va='center', zorder=5)
    axes.legend(
        [Line2D([], [], color=color, marker='o', markersize=11, linestyle='') for color in legend.values()],
        list(legend),
        loc='lower center',
        ncols=min(len(legend), 10),
        fontsize=14,
        labelcolor=_TEXT,
        frameon=False,
        handletextpad=0.1,
        columnspacing=1.2,
        borderaxespad=0.2,
    )
