"""SemanticKITTI's label ids as sets of our point classes. A set is a bit mask; 0 is not scored."""

import numpy as np
from numpy.typing import NDArray

CLASS_IDS = {
    'road': (40, 44, 60),
    'sidewalk': (48, 49),
    'terrain': (72,),
    'vegetation': (70, 71),
    'structure': (50, 51, 52, 99),
    'pole': (80, 81),
    'vehicle': (10, 13, 16, 18, 20, 252, 256, 257, 258, 259),
    'two_wheeler': (11, 15, 31, 32, 253, 255),
    'person': (30, 254),
}
CLASSES = tuple(CLASS_IDS)
GROUND, ROAD_USERS = CLASSES[:3], CLASSES[6:]
DEBRIS_ID = 1003
# Ids that say only that a point is one of several classes.
PARTIAL_IDS = {1000: CLASSES[:6], 1001: ('terrain', 'vegetation'), 1002: ('structure', 'pole'), DEBRIS_ID: CLASSES[3:]}
# Trams, trailers and other vehicles may be any of the three.
OTHER_VEHICLE_IDS = (16, 20, 256, 259)
OBJECT_IDS = {
    'car': (10, 252, *OTHER_VEHICLE_IDS),
    'truck': (18, 258, *OTHER_VEHICLE_IDS),
    'bus': (13, 257, *OTHER_VEHICLE_IDS),
    'bicycle': (11, 31, 253),
    'motorcycle': (15, 32, 255),
    'pedestrian': (30, 254),
}


def class_set(*names: str) -> int:
    return sum(1 << CLASSES.index(name) for name in names)


_SETS = np.zeros(1 << 16, np.int16)
for _name, _ids in CLASS_IDS.items():
    _SETS[list(_ids)] = class_set(_name)
for _id, _names in PARTIAL_IDS.items():
    _SETS[_id] = class_set(*_names)


def class_sets(labels: NDArray[np.uint32 | np.int64]) -> NDArray[np.int16]:
    return _SETS[labels & 0xFFFF]
