"""Cars, trucks, buses and trailers, at real sizes."""

import numpy as np
from numpy.random import Generator

from .materials import GLASS, METAL, PAINT, REFLECTOR, RUBBER
from .shapes import Mesh, box, ellipsoid, join, pick, pooled, sheet, tube, vectors

# Length, width and height; then, as shares of the length from the tail, where the rear window starts,
# the roof starts, the roof ends and the windscreen ends.
BODIES = {
    'sedan': ((4.65, 1.8, 1.44), (0.14, 0.3, 0.57, 0.75)),
    'hatchback': ((4.05, 1.74, 1.48), (0.03, 0.16, 0.56, 0.77)),
    'city': ((3.3, 1.62, 1.52), (0.025, 0.1, 0.6, 0.83)),
    'estate': ((4.65, 1.8, 1.48), (0.025, 0.13, 0.57, 0.74)),
    'suv': ((4.65, 1.88, 1.72), (0.025, 0.11, 0.59, 0.74)),
    'van': ((5.1, 1.95, 2.1), (0.015, 0.035, 0.73, 0.87)),
    'pickup': ((5.4, 1.95, 1.85), (0.33, 0.36, 0.63, 0.75)),
}


def _wheels(axles: list[float], width: float, radius: float) -> list[Mesh]:
    return [
        tube((x, side * (width / 2 - 0.25), radius), (x, side * (width / 2 + 0.01), radius), radius, RUBBER, sides=12)
        for x in axles
        for side in (-1, 1)
    ]


def _hull(size: tuple[float, ...], cabin: tuple[float, ...], belt: float, floor: float, glazed_from: float) -> Mesh:
    """Cross-sections lofted from tail to nose, with windows between the belt line and the roof."""
    length, width, height = size
    pillars = np.linspace(cabin[1], cabin[2], max(3, int(length / 1.5)))
    along = np.unique(np.r_[0, 0.001, 0.012, cabin, pillars[:-1] + 0.02, pillars, 0.93, 0.985, 0.999, 1].round(4))
    nose = 0.8 if cabin[3] < 0.95 else 1.0
    waist = belt * np.interp(along, [0, 0.03, 0.72, 0.95, 1], [0.88, 1.03, 1, nose, 0.8 * nose])
    rise = np.interp(along, cabin, [0, 1, 1, 0])
    crown = 1 - 0.04 * ((along - pillars.mean()) / (pillars[-1] - pillars[0]) * 2).clip(-1, 1) ** 2
    roof = waist + 0.05 + rise * (height * crown - waist - 0.05)
    sill = floor + np.interp(along, [0, 0.15, 0.88, 1], [0.18, 0, 0, 0.07])
    plan = np.interp(along * length, [0, 0.1, 0.6, length - 0.8, length - 0.2, length], [0.7, 0.88, 1, 1, 0.87, 0.6])
    plan = np.maximum(plan, 0.94 if length > 6 or nose == 1 else 0)
    plan[[0, -1]] = 0
    eaves = 0.93 if height > 1.95 else 0.78
    y = vectors(0, 0.93, 1, 0.96, 0.93 - (0.93 - eaves) * rise, eaves - 0.17, 0) * plan[:, None] * width / 2
    z = vectors(sill, sill, (sill + waist) / 2, waist, roof - 0.05 - 0.05 * rise, roof - 0.01, roof)
    middle = (along[1:] + along[:-1]) / 2
    materials = np.full((len(middle), 6), PAINT)
    in_cabin = (middle > max(cabin[0], glazed_from)) & (middle < cabin[3])
    materials[in_cabin & (np.diff(along) > 0.025), 3] = GLASS
    materials[in_cabin & ((middle < cabin[1]) | (middle > cabin[2])), 5] = GLASS
    half = sheet(vectors((along[:, None] - 0.5) * length, y, z), materials)
    mirror = box(((cabin[3] - 0.55) * length, width / 2 + 0.04, belt + 0.08), (0.1, 0.18, 0.12), PAINT)
    lamp = box((0.1 - length / 2, 0.33 * width, min(0.85 * belt, 1)), (0.14, 0.2, 0.1), REFLECTOR)
    half = join([half, mirror, lamp])
    plates = [box((end * length / 2, 0, floor + 0.3), (0.03, 0.48, 0.12), REFLECTOR) for end in (-1, 1)]
    return join([half, half.moved(scale=(1, -1, 1)), *plates])


@pooled(300)
def car(rng: Generator) -> Mesh:
    kind = pick(rng, {'sedan': 3, 'hatchback': 3, 'city': 0.7, 'estate': 1.5, 'suv': 3, 'van': 1.5, 'pickup': 0.7})
    size, cabin = BODIES[kind]
    length, width, height = size * rng.uniform((0.93, 0.96, 0.95), (1.07, 1.04, 1.2 if kind == 'van' else 1.05))
    belt, radius = min(height * rng.uniform(0.6, 0.67), 1.25), min(0.215 * height, 0.38)
    glazed_from = 0.55 if kind == 'van' and rng.random() < 0.6 else 0.0
    parts = [_hull((length, width, height), cabin, belt, rng.uniform(0.5, 0.75) * radius, glazed_from)]
    parts += _wheels([-0.3 * length, 0.31 * length], width, radius)
    parts += [ellipsoid((x, y, belt), (0.12, 0.23, 0.33), RUBBER) for x in (0, -0.17 * length) for y in (-0.38, 0.38)]
    return join(parts)


@pooled(30)
def bus(rng: Generator) -> Mesh:
    length, width, height = rng.uniform((8, 2.35, 2.9), (13.5, 2.55, 3.7))
    hull = _hull((length, width, height), (0.001, 0.012, 0.985, 0.999), 0.45 * height, 0.3, 0.1)
    seats = box((0, 0, 0.42 * height), (0.92 * length, width - 0.4, 0.7), RUBBER)
    return join([hull, seats, *_wheels([-0.24 * length, 0.3 * length], width, 0.49)])


def _cargo(rng: Generator, length: float, width: float, deck: float, top: float) -> list[Mesh]:
    """A closed box or an open bed, on a chassis."""
    height = top - deck if rng.random() < 0.7 else rng.uniform(0.35, max(0.35, 0.5 * (top - deck)))
    return [
        box((0, 0, deck + height / 2), (length, width, height), METAL),
        box((0, 0, 0.75 * deck), (length, width * rng.uniform(0.45, 0.9), deck / 2), RUBBER),
        box((-length / 2, 0, 0.6 * deck), (0.05, width, 0.1), REFLECTOR),
    ]


@pooled(60)
def truck(rng: Generator) -> Mesh:
    bulk = rng.random() ** 1.5
    length, width, deck, cab = 3.6 + 9.5 * bulk, 2.1 + 0.45 * bulk, 0.9 + 0.3 * bulk, rng.uniform(1.9, 2.8)
    cabin = (0.001, 0.012, 0.85, 0.985) if cab < 2.4 else (0.001, 0.012, 0.5, 0.68)
    front = _hull((cab, width - 0.1, 2.3 + bulk), cabin, 1.35 + 0.6 * bulk, 0.4, 0.3)
    parts = [front.moved((length / 2 + cab / 2 + 0.1, 0, 0)), *_cargo(rng, length, width, deck, 2.9 + 1.1 * bulk)]
    axles = [-0.25 * length, length / 2 + cab / 2] + [1.2 - 0.25 * length, 0.36 * length] * int(bulk > 0.5)
    return join(parts + _wheels(axles, width - 0.1, 0.4 + 0.12 * bulk)).centred()


@pooled(100)
def trailer(rng: Generator) -> Mesh:
    length, width, top = rng.uniform(
        *pick(rng, {((1.6, 1.2, 0.9), (3, 1.7, 1.5)): 1, ((2, 1.4, 1.5), (8, 2.5, 3.2)): 1})
    )
    drawbar = tube((length / 2, 0, 0.45), (length / 2 + 1.1, 0, 0.45), 0.06, METAL)
    return join([*_cargo(rng, length, width, 0.55, top), drawbar, *_wheels([-0.1], width + 0.2, 0.3)]).centred()
