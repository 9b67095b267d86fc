"""Ground removal beside Patchwork++: python benchmarks/ground.py SCANS"""

import sys
from pathlib import Path

import numpy as np
import pypatchworkpp
import yaml

from point_perception import LidarClassifier
from point_perception.training.classes import class_sets
from point_perception.training.metrics import GroundScore
from point_perception.training.scans import find_scans


def patchwork_ground(points, scan):
    """Patchwork++ is told the true sensor height, and starts afresh for each scan."""
    frame = yaml.safe_load((scan.sequence / 'frame.yaml').read_text())
    parameters = pypatchworkpp.Parameters()
    parameters.sensor_height = frame['sensor_z'] - frame['ground_z']
    peer = pypatchworkpp.patchworkpp(parameters)
    peer.estimateGround(points - np.float32([0, 0, frame['sensor_z'], 0]))
    ground = np.zeros(len(points), bool)
    ground[peer.getGroundIndices()] = True
    return ground


def main(folder):
    classifier, scores = LidarClassifier(), {'point_perception': GroundScore(), 'Patchwork++': GroundScore()}
    for scan in find_scans(Path(folder), 'val'):
        points, labels = scan.read()
        scores['point_perception'].add(class_sets(labels), ~classifier(points).obstacle)
        scores['Patchwork++'].add(class_sets(labels), patchwork_ground(points, scan))
    for name, score in scores.items():
        print(f'{name:18} ground error {score.error():.2f}   road users removed {score.road_users_removed():.2f}%')


if __name__ == '__main__':
    main(*sys.argv[1:])
