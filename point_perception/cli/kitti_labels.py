"""Scenes to and from SemanticKITTI's labels: a uint32 a point, with the class id low and the instance high."""

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PointPerceptionError
from point_perception.models.object_classifier import OBJECT_KINDS
from point_perception.pipelines.scene import NO_LABEL, Scene, SceneObject
from point_perception.training.classes import CLASS_IDS, CLASSES, GROUND, OBJECT_IDS, class_set, class_sets

_OBJECT_LABELS = {number: label for label, ids in reversed(OBJECT_IDS.items()) for number in ids}


def kitti_labels(scene: Scene) -> NDArray[np.uint32]:
    """Each class has its first id. Points of an object's own class get its finer id, such as bus, and an instance."""
    if unknown := [name for name in scene.class_names if name not in CLASS_IDS]:
        raise PointPerceptionError(f'SemanticKITTI has no id for {", ".join(unknown)}. Write PCD, PLY or LAS.')
    table = np.zeros((len(scene.objects) + 1, 256), np.uint32)  # instance -1 reads the last row
    table[:, : len(scene.class_names)] = [CLASS_IDS[name][0] for name in scene.class_names]
    for index, thing in enumerate(scene.objects):
        if (kind := OBJECT_KINDS.get(thing.label)) in scene.class_names:
            table[index, scene.class_names.index(kind)] = OBJECT_IDS[thing.label][0] | (index + 1) << 16
    return table[scene.instances, scene.labels]


def scene_of(labels: NDArray[np.uint32]) -> Scene:
    """As much of a Scene as the labels tell: the ground is that of the classes, and objects have no boxes."""
    sets, classes = class_sets(labels), np.full(len(labels), NO_LABEL, np.uint8)
    for number, name in enumerate(CLASSES):
        classes[sets == class_set(name)] = number
    things = np.array([label for label in np.unique(labels[labels >> 16 > 0]) if label & 0xFFFF in _OBJECT_LABELS])
    instances = np.where(np.isin(labels, things), things.searchsorted(labels), -1).astype(np.int32)
    objects = tuple(boxless_object(_OBJECT_LABELS[label & 0xFFFF]) for label in things)
    obstacle = (labels > 0) & (sets & class_set(*GROUND) == 0)
    return Scene(CLASSES, classes, np.ones(len(labels), np.float32), obstacle, instances, objects)


def boxless_object(label: str) -> SceneObject:
    return SceneObject(label, 1.0, np.zeros(3), np.zeros(3), 0.0, np.empty((0, 2)))
