"""What things are (labels) and how their surfaces answer a laser pulse (materials)."""

from enum import IntEnum
from typing import NamedTuple


class Label(IntEnum):
    """SemanticKITTI's ids, and one for "anything but ground"."""

    CAR = 10
    BICYCLE = 11
    BUS = 13
    MOTORCYCLE = 15
    TRUCK = 18
    TRAILER = 20
    PERSON = 30
    BICYCLIST = 31
    MOTORCYCLIST = 32
    ROAD = 40
    PARKING = 44
    SIDEWALK = 48
    BUILDING = 50
    FENCE = 51
    VEGETATION = 70
    TRUNK = 71
    TERRAIN = 72
    POLE = 80
    SIGN = 81
    FURNITURE = 99
    DEBRIS = 1003

    @property
    def is_road_user(self) -> bool:
        return self < Label.ROAD


class Material(NamedTuple):
    """Typical values: each scene and each object draws its own around them."""

    albedo: float  # on the intensity scale of SemanticKITTI
    spread: float  # log-normal sigma of the albedo between objects
    dropout: float = 0.0  # share of the pulses that it swallows
    porosity: float = 0.0  # share of the pulses that pass through
    roughness_m: float = 0.0  # range noise that stands for detail finer than the mesh
    label: int = 0  # overrides the object's label


MATERIALS: list[Material] = []


def _register(material: Material) -> int:
    MATERIALS.append(material)
    return len(MATERIALS) - 1


ASPHALT = _register(Material(0.23, 0.1, 0.01, label=Label.ROAD))
MARKING = _register(Material(0.5, 0.25, label=Label.ROAD))
PARKING = _register(Material(0.27, 0.2, 0.01, roughness_m=0.003, label=Label.PARKING))
PAVING = _register(Material(0.3, 0.15, roughness_m=0.004, label=Label.SIDEWALK))
GRASS = _register(Material(0.36, 0.15, 0.02, roughness_m=0.05, label=Label.TERRAIN))
LEAF = _register(Material(0.33, 0.2, 0.05, 0.3, 0.1))
THICKET = _register(Material(0.34, 0.2, 0.03, 0.1, 0.08))
BARK = _register(Material(0.31, 0.25, roughness_m=0.012, label=Label.TRUNK))
MASONRY = _register(Material(0.36, 0.35, roughness_m=0.004))
WINDOW = _register(Material(0.12, 0.7, 0.65, roughness_m=0.04))
NETTING = _register(Material(0.18, 0.6, 0.05, 0.62, 0.01))
METAL = _register(Material(0.25, 0.55, 0.04))
FITTING = _register(Material(0.25, 0.55, 0.04, label=Label.FURNITURE))
SIGN = _register(Material(0.65, 0.5, label=Label.SIGN))
REFLECTOR = _register(Material(0.85, 0.3))
PAINT = _register(Material(0.1, 1.0, 0.14, roughness_m=0.006))
GLASS = _register(Material(0.04, 0.8, 0.55, 0.55))
RUBBER = _register(Material(0.07, 0.6, 0.12, roughness_m=0.01))
TUBING = _register(Material(0.17, 0.7, 0.15, roughness_m=0.015))
SPOKES = _register(Material(0.1, 0.6, 0.1, 0.85, 0.02))
SHIRT = _register(Material(0.27, 0.6, 0.04, roughness_m=0.012))
TROUSERS = _register(Material(0.22, 0.6, 0.06, roughness_m=0.012))
SKIN = _register(Material(0.25, 0.4, 0.1, roughness_m=0.008))
