"""Prints the accuracy tables of docs/normals.md.

python benchmarks/normals_accuracy.py SHAPES SCANS [--weights FILE] [--scenes 6]

SHAPES is a folder of .npz shapes. SCANS has a val/ folder of labelled scans in the SemanticKITTI layout.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import open3d as o3d
from normals_sets import BEAMS, DENSITIES, NOISE, errors_deg, pca, rms, roads, shapes, simulated
from scipy.stats import spearmanr

from point_perception.pipelines.normals import NormalEstimator

SHAPE_NEIGHBOURS = (18, 50, 100, 130, 160, 200, 250, 320, 450)
LIDAR_SETTINGS = [(k, radius) for k in (15, 30, 60, 100, 300) for radius in (np.inf, 2, 1, 0.5)]
RANGES_M = (0, 10, 20, 40, 200)
FIRST_SCENE = 1000  # lower seeds were looked at while the network was designed


def row(*cells):
    print('|', ' | '.join(f'{cell:.2f}' if isinstance(cell, float) else str(cell) for cell in cells), '|', flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*['---'] * len(cells))


def score_shapes(estimator, folder):
    ours, plain, pairs = {}, {}, []
    for variant in (*NOISE, *DENSITIES):
        clouds = shapes(folder, variant)
        results = [estimator(cloud.xyz) for cloud in clouds]
        errors = [errors_deg(c, r.normals[c.scored]) for c, r in zip(clouds, results, strict=True)]
        ours[variant] = float(np.mean([rms(e) for e in errors]))
        pairs += [(r.confidence[c.scored], e) for c, r, e in zip(clouds, results, errors, strict=True)]
        settings = [(k, np.inf) for k in SHAPE_NEIGHBOURS]
        plain[variant] = np.mean([[rms(errors_deg(c, normals)) for normals in pca(c, settings)] for c in clouds], 0)
    ours['mean'], plain['mean'] = (np.mean([table[level] for level in NOISE], 0) for table in (ours, plain))
    best, columns = plain['mean'].argmin(), (*NOISE, 'mean', *DENSITIES)
    heading('RMS angle', *columns)
    row('NormalEstimator', *(ours[column] for column in columns))
    row(f'PCA, best single k ({SHAPE_NEIGHBOURS[best]})', *(plain[column][best] for column in columns))
    row('Ratio', *(f'{ours[column] / plain[column][best]:.3f}' for column in columns))
    row('PCA, best k for each column', *(plain[column].min() for column in columns))
    report_confidence(*map(np.concatenate, zip(*pairs, strict=True)))


def report_confidence(confidence, errors):
    fifths = ', '.join(f'{part.mean():.1f}' for part in np.array_split(errors[np.argsort(-confidence)], 5))
    print(f'\nConfidence: rank correlation {spearmanr(confidence, errors)[0]:.2f}; mean angle by fifths {fifths}')


def open3d_normals(cloud, neighbours, radius):
    points = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(cloud.xyz.astype(np.float64)))
    points.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(min(radius, 1e6), neighbours))
    return np.asarray(points.normals)[cloud.scored]


def score_scans(estimator, name, clouds):
    """Each measure is set beside the setting that is best by that measure on these very points."""
    results = [estimator(cloud.xyz) for cloud in clouds]
    ours = np.concatenate([errors_deg(c, r.normals[c.scored]) for c, r in zip(clouds, results, strict=True)])
    plain = np.concatenate([[errors_deg(c, normals) for normals in pca(c, LIDAR_SETTINGS)] for c in clouds], 1)
    ranges = np.concatenate([np.linalg.norm(cloud.xyz[cloud.scored], axis=1) for cloud in clouds])
    best = np.square(plain).mean(1).argmin()
    cells = []
    for measure in (rms, np.mean, np.median):
        mine, theirs = measure(ours), min(map(measure, plain))
        cells.append(f'{mine:.1f} / {theirs:.1f} ({mine / theirs:.2f})')
    for near, far in pairwise(RANGES_M):
        within = (near <= ranges) & (ranges < far)
        cells.append(f'{rms(ours[within]):.1f} / {rms(plain[best, within]):.1f}' if within.sum() >= 30 else '')
    neighbours, radius = LIDAR_SETTINGS[best]
    row(name, *cells, f'{neighbours}' + (f' within {radius} m' if radius < np.inf else ''))
    return np.concatenate([r.confidence[c.scored] for c, r in zip(clouds, results, strict=True)]), ours


def check_against_open3d(cloud):
    """`pca` visits only the scored points, which makes twenty settings affordable. It must be what Open3D computes."""
    for setting in ((30, np.inf), (60, 0.5)):
        cosines = np.abs((pca(cloud, [setting])[0] * open3d_normals(cloud, *setting)).sum(1))
        if (cosines < 0.9999).mean() > 0.01:
            raise RuntimeError(f'PCA and Open3D disagree at {setting}.')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('shapes', type=Path)
    parser.add_argument('scans', type=Path)
    parser.add_argument('--weights', default='default')
    parser.add_argument('--scenes', type=int, default=6, help='simulated scans for each row')
    options = parser.parse_args()
    estimator, seeds = NormalEstimator(options.weights), range(FIRST_SCENE, FIRST_SCENE + options.scenes)
    score_shapes(estimator, options.shapes)
    check_against_open3d(simulated('yards', 16, seeds[:1])[0])
    ranges = (f'RMS, {near} to {far} m' for near, far in pairwise(RANGES_M))
    heading('Ours / Open3D', 'RMS', 'Mean', 'Median', *ranges, 'Neighbours for best RMS')
    scored = [
        score_scans(estimator, f'{scenery.title()}, {beams} beams', simulated(scenery, beams, seeds))
        for scenery in ('yards', 'streets')
        for beams in BEAMS
    ]
    for name, sequence in (('KITTI road, 64 beams', 'kitti_0'), ('nuScenes road, 32 beams', 'nuscenes')):
        scored.append(score_scans(estimator, name, roads(options.scans, 'val', sequence)))
    score_scans(estimator, 'KITTI road, 0.3 m from its edges', roads(options.scans, 'val', 'kitti_0', 0.3))
    report_confidence(*map(np.concatenate, zip(*scored, strict=True)))


if __name__ == '__main__':
    main()
