"""Boxes and footprints for named clusters."""

import numpy as np

from point_perception.geometry.cpu.arrays import Array
from point_perception.geometry.cpu.outlines import extents, grouped, hulls
from point_perception.pipelines.clusters import Clusters
from point_perception.pipelines.scene import SceneObject

# A lidar sees two sides of a vehicle at most, so its box grows away from the sensor to this length and width.
_LEAST_SIZE_M = {'car': (3.8, 1.65), 'truck': (5.0, 2.0), 'bus': (9.0, 2.5)}
_THINNEST_M = 0.1
_WIDEST_M = {'car': 2.1, 'truck': 2.9, 'bus': 2.9}
_MOST_CLEARANCE_M = 0.5  # how far a box reaches down for the ground


def fit_objects(
    xyz: Array, centre: Array, clusters: Clusters, labels: list[str], scores: list[float]
) -> tuple[SceneObject, ...]:
    """From (n, 3) points measured from `centre`, along the input's own axes."""
    order, starts = grouped(clusters.of_point, len(labels))
    low, high = extents(xyz, order, starts, clusters.yaws)
    seen, middle = high - low, (low + high) / 2
    crosswise = seen[:, 1] > seen[:, 0]
    # A vehicle that shows no more than its width is seen end on, and runs along the line of sight.
    end_on = seen[:, :2].max(1) < [_WIDEST_M.get(label, 0) for label in labels]
    crosswise = np.where(end_on, np.abs(middle[:, 1]) > np.abs(middle[:, 0]), crosswise)
    least = np.array([(*_LEAST_SIZE_M.get(label, (0, 0)), 0) for label in labels]).clip(_THINNEST_M)
    size = np.maximum(seen, np.where(crosswise[:, None], least[:, [1, 0, 2]], least))
    # With the sensor between a box's two faces, neither is the hidden one.
    middle[:, :2] += ((size - seen) / 2 * (np.sign(low) + np.sign(high)) / 2)[:, :2]
    reach = clusters.base_m.clip(0, _MOST_CLEARANCE_M)
    size[:, 2], middle[:, 2] = size[:, 2] + reach, middle[:, 2] - reach / 2
    turn = np.exp(1j * clusters.yaws)
    middle_xy = (middle[:, 0] + 1j * middle[:, 1]) * turn
    centres = np.c_[middle_xy.real, middle_xy.imag, middle[:, 2]] + centre
    yaws = (clusters.yaws + np.pi / 2 * crosswise + np.pi / 2) % np.pi - np.pi / 2
    size = np.where(crosswise[:, None], size[:, [1, 0, 2]], size)
    footprints = [_widened(hull) + centre[:2] for hull in _hulls(xyz, order, starts)]
    return tuple(map(SceneObject, labels, scores, centres, size, yaws.tolist(), footprints))


def _hulls(xyz: Array, order: Array, starts: Array) -> list[Array]:
    corners, sizes = hulls(xyz, order, starts)
    return [corners[start : start + size] for start, size in zip(starts.tolist(), sizes.tolist(), strict=False)]


def _widened(hull: Array) -> Array:
    """A hull with no area, of points in a line or on one spot, becomes a thin rectangle."""
    if len(hull) >= 3:
        return hull
    first, last = complex(*hull[0]), complex(*hull[-1])
    along = np.exp(1j * np.angle(last - first)) * _THINNEST_M / 2
    corners = np.array([first, last, last, first]) + along * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    return np.c_[corners.real, corners.imag]
