"""The colours of classes and objects, the same in RViz and in pictures. Each is 0xRRGGBB."""

import colorsys
from functools import cache

import numpy as np
from numpy.typing import NDArray

UNLABELED_COLOR = 0x8A8F98
CLASS_COLORS = {
    'road': 0x66708F,
    'sidewalk': 0xB48EC9,
    'terrain': 0xA9C46C,
    'vegetation': 0x35A765,
    'structure': 0xD9C3A0,
    'pole': 0xFFE14D,
    'vehicle': 0x3DB2FF,
    'two_wheeler': 0xFF9430,
    'person': 0xFF4D6D,
}
OBJECT_COLORS = {
    'car': 0x7FD0FF,
    'truck': 0x8C8CFF,
    'bus': 0x45E6D2,
    'bicycle': 0xFFB866,
    'motorcycle': 0xFF8447,
    'pedestrian': 0xFF7A93,
    'unknown': UNLABELED_COLOR,
}


@cache
def label_colors(class_names: tuple[str, ...]) -> NDArray[np.uint32]:
    """A colour for each of the 256 labels. Classes of users' own weights get well-spread hues."""
    colors = np.full(256, UNLABELED_COLOR, np.uint32)
    for label, name in enumerate(class_names):
        hue = colorsys.hsv_to_rgb(label * 0.618 % 1, 0.65, 0.95)
        colors[label] = CLASS_COLORS.get(name, int.from_bytes(bytes(int(255 * part) for part in hue), 'big'))
    return colors


def unit_rgb(color: int) -> tuple[float, float, float]:
    red, green, blue = int(color).to_bytes(3, 'big')
    return red / 255, green / 255, blue / 255


def object_color(label: str) -> tuple[float, float, float]:
    return unit_rgb(OBJECT_COLORS.get(label, UNLABELED_COLOR))
