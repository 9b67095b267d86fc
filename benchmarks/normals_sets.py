"""The clouds that normals are scored on, and plain PCA to score beside them."""

from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from point_perception.training.normal_clouds import KnownCloud, read_shape, street_scan, thinned, yard_scan
from point_perception.training.scans import find_scans

NOISE = {'clean': 0, 'low': 0.00125, 'medium': 0.006, 'high': 0.012}  # sigma over the bounding box's diagonal
DENSITIES = ('stripes', 'gradient')
BEAMS = {16: 'vlp16', 32: 'hdl32', 64: 'hdl64'}
ROAD_IDS = (40, 44, 60)


def _scoring(xyz, normals, rows):
    scored = np.zeros(len(xyz), bool)
    scored[rows] = True
    return KnownCloud(xyz, normals, scored)


def _some(rng, allowed, count):
    return rng.permutation(np.flatnonzero(allowed))[:count]


def shapes(folder: Path, variant: str) -> list[KnownCloud]:
    """Each shape with PCPNet's noise, scored at its `pidx`; or thinned, and scored at as many of the points left."""
    clouds = []
    for path in sorted(folder.glob('*.npz')):
        shape, rng = read_shape(path), np.random.default_rng(0)
        with np.load(path) as file:
            diagonal, rows = file['diag'], file['pidx']
        if variant in NOISE:
            xyz = shape.xyz + rng.normal(0, NOISE[variant] * diagonal, shape.xyz.shape)
            clouds.append(_scoring(xyz, shape.normals, rows[shape.scored[rows]]))
        else:
            kept = thinned(rng, shape.xyz, variant)
            clouds.append(_scoring(shape.xyz[kept], shape.normals[kept], _some(rng, shape.scored[kept], len(rows))))
    return clouds


def simulated(scenery: str, beams: int, seeds: range, points: int = 3000) -> list[KnownCloud]:
    """'yards', or 'streets' with their foliage unscored. Training draws its streets' seeds from over 2^32."""
    clouds = []
    for seed in seeds:
        rng = np.random.default_rng([seed, beams])
        if scenery == 'yards':
            scan = yard_scan(rng, BEAMS[beams], 0.02)
        else:
            scan = street_scan(100 * seed + beams, BEAMS[beams], 0.02)
        clouds.append(_scoring(scan.xyz, scan.normals, _some(rng, scan.scored, points)))
    return clouds


def roads(folder: Path, split: str, sequence: str, margin_m: float = 0, points: int = 2000) -> list[KnownCloud]:
    """Real scans. The truth is a plane through the labelled road within 2 m, or 4 or 8 where that is only a ring.

    Points within `margin_m` of one that is not road go unscored: the faces of kerbs are often labelled road.
    """
    clouds = []
    for file in (file for file in find_scans(folder, split) if file.sequence.name.startswith(sequence)):
        scan, labels = file.read()
        xyz, is_road = scan[:, :3], np.isin(labels & 0xFFFF, ROAD_IDS)
        road, normals = xyz[is_road].astype(np.float64), np.zeros((len(xyz), 3))
        if len(road):
            tree, rows = cKDTree(road), _some(np.random.default_rng(0), is_road, points)
            for row in rows[cKDTree(xyz[~is_road]).query(xyz[rows])[0] >= margin_m]:
                for radius in (2, 4, 8):
                    near = road[tree.query_ball_point(xyz[row], radius)]
                    variances, axes = np.linalg.eigh(np.cov(near.T)) if len(near) >= 20 else (np.zeros(3), None)
                    if variances[1] > (radius / 8) ** 2:
                        normals[row] = axes[:, 0]
                        break
            clouds.append(KnownCloud(xyz, normals, normals.any(1)))
    return clouds


def pca(cloud: KnownCloud, settings: list[tuple[int, float]]) -> list[np.ndarray]:
    """For each (neighbours, radius), the scored points' normals as Open3D defines them: +z with under 3 neighbours."""
    xyz = cloud.xyz.astype(np.float64)
    distance, near = cKDTree(xyz).query(xyz[cloud.scored], min(max(k for k, _ in settings), len(xyz)))
    offsets, found = xyz[near] - xyz[cloud.scored, None], []
    for k, radius in settings:
        inside = distance[:, :k, None] < radius
        part, count = offsets[:, :k] * inside, inside.sum(1, keepdims=True)
        total = np.ones((1, part.shape[1])) @ part
        normals = np.linalg.eigh(part.transpose(0, 2, 1) @ part - total.transpose(0, 2, 1) * total / count)[1][..., 0]
        found.append(np.where(count[:, 0] < 3, (0, 0, 1), normals))
    return found


def errors_deg(cloud: KnownCloud, normals: np.ndarray) -> np.ndarray:
    """Unoriented, from the normals of the scored points. NaN counts as 90 degrees."""
    cosine = np.abs((normals * cloud.normals[cloud.scored]).sum(1))
    return np.degrees(np.arccos(np.nan_to_num(cosine).clip(0, 1)))


def rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))
