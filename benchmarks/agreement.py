"""How many labels survive a change of intensity or frame: python benchmarks/agreement.py SCANS"""

import sys
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from point_perception import LidarClassifier
from point_perception.training.scans import find_scans


def moved(points, shift=(0, 0, 0), degrees=(0, 0, 0)):
    turned = Rotation.from_euler('xyz', degrees, degrees=True).apply(points[:, :3].astype(float))
    return np.c_[turned + shift, points[:, 3:]]


CHANGES = {
    'Intensity times 255': lambda points: points * np.float32([1, 1, 1, 255]),
    'Intensity removed': lambda points: points[:, :3],
    'Moved by 2 m, turned by 90 and tilted by 2 degrees': lambda points: moved(points, (0.9, 0, 1.8), (1, -2, 90)),
    'Map coordinates': lambda points: moved(points, (4e5, 5e6, 300), (0, 0, 37)),
}


def main(folder):
    classifier, shares = LidarClassifier(), []
    for scan in find_scans(Path(folder), 'val'):
        points = scan.read()[0]
        labels = classifier(points).labels
        shares.append([100 * np.mean(classifier(change(points)).labels == labels) for change in CHANGES.values()])
    for name, column in zip(CHANGES, np.transpose(shares), strict=True):
        print(f'| {name} | {column.mean():.1f} | {column.min():.1f} |')


if __name__ == '__main__':
    main(*sys.argv[1:])
