"""What the object classifier adds over a vote of the point labels: python benchmarks/objects.py SCANS"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from point_perception import LidarClassifier
from point_perception.training.classes import ROAD_USERS
from point_perception.training.object_metrics import ObjectScore
from point_perception.training.scans import find_scans

NAMES = {'vehicle': 'car', 'two_wheeler': 'bicycle', 'person': 'pedestrian'}


def voted(scene):
    """The same clusters, each named after the commonest class of its points."""
    classes = (np.bincount(scene.labels[scene.instances == number]).argmax() for number in range(len(scene.objects)))
    labels = (NAMES.get(scene.class_names[number], 'unknown') for number in classes)
    return replace(
        scene, objects=[replace(found, label=label) for found, label in zip(scene.objects, labels, strict=True)]
    )


def main(folder):
    classifier, scores = LidarClassifier(), {'Classifier': ObjectScore(), 'Vote': ObjectScore()}
    for scan in find_scans(Path(folder), 'val'):
        points, labels = scan.read()
        scene = classifier(points)
        for score, result in zip(scores.values(), (scene, voted(scene)), strict=True):
            score.add(points[:, :3], labels, scan.boxes(), result)
    for name, score in scores.items():
        for kind in ROAD_USERS:
            print(
                f'{name:10} {kind:12} F1 {score.f1(kind):.1f}, where labelled {score.f1(kind, True):.1f}: '
                f'{score.found[kind]} of {score.true[kind]} found, {score.false[kind]} false'
            )


if __name__ == '__main__':
    main(*sys.argv[1:])
