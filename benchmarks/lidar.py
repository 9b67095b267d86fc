"""LidarClassifier from array to arrays, beside Open3D's normals: python benchmarks/lidar.py SCAN..."""

import sys

import numpy as np
from timing import median_ms, peak_mb

from point_perception import LidarClassifier, LidarSettings, read_cloud


def open3d_normals(points):
    import open3d

    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points[:, :3].astype(float)))
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(30))


def merged(points, copies):
    """As several lidars on one vehicle would see the street."""
    shifts = np.zeros((copies, 1, points.shape[1]), points.dtype)
    shifts[1:, 0, :2] = np.random.default_rng(0).uniform(-2, 2, (copies - 1, 2))
    return np.concatenate(points + shifts)


def main(paths):
    scans = [read_cloud(path).points for path in paths]
    whole, labels = LidarClassifier(), LidarClassifier(settings=LidarSettings(objects=False))
    print(f'{whole.device}\n| Points | Labels (ms) | With objects (ms) | Peak (MB) | Open3D normals (ms) |')
    rows = []
    for clouds in ([scan[::8] for scan in scans], scans, [merged(scans[0], 7)], [merged(scans[0], 10)]):
        # The two take turns, so that a shared machine's drift falls on both.
        turns = [[median_ms(classifier, clouds, repeats=2) for classifier in (labels, whole)] for _ in range(3)]
        rows.append((clouds, *np.median(turns, 0), peak_mb(whole.device)))
    for clouds, *figures in rows:  # Open3D comes last, so that it adds nothing to the peak
        figures.append(median_ms(open3d_normals, clouds, repeats=2))
        print(f'| {len(clouds[0]):,} |', *(f'{figure:.0f} |' for figure in figures))


if __name__ == '__main__':
    main(sys.argv[1:])
