"""Buildings, fences, poles, street furniture and debris."""

import numpy as np
from numpy.random import Generator

from .materials import FITTING, GLASS, MARKING, MASONRY, METAL, NETTING, REFLECTOR, SIGN, WINDOW
from .shapes import Mesh, box, ellipsoid, join, lathe, lumpy, pick, pooled, sheet, tube, vectors

# Furniture on two legs: its span, the legs' height, and each panel's centre (y, z), section and material.
PANELLED: dict[str, tuple[float, float, list[tuple[tuple[float, float], tuple[float, float], int]]]] = {
    'shelter': (3.6, 2.4, [((0, 2.4), (1.5, 0.12), METAL), ((0.6, 1.3), (0.03, 2.1), GLASS)]),
    'barrier': (2.0, 1.0, [((0, z), (0.04, 0.2), REFLECTOR) for z in (0.4, 0.9)]),
    'board': (0.8, 1.4, [((0, 0.9), (0.08, 1.1), MASONRY)]),
}


def _facade(rng: Generator, length: float, storeys: int) -> Mesh:
    """A wall in the xz plane whose windows are set back towards +y."""
    bays = max(1, int(length / rng.uniform(2.4, 4.5)))
    pier, sill = rng.uniform(0.08, 0.35), rng.uniform(0.1, 0.38)
    x = np.r_[0, (np.arange(bays)[:, None] + np.array([pier, pier + 0.01, 0.99 - pier, 1 - pier])).ravel(), bays]
    z = np.r_[-1, (np.arange(storeys)[:, None] + np.array([sill, sill + 0.01, 0.8, 0.81])).ravel(), storeys]
    row, column = np.ogrid[: len(z), : len(x)]
    depth = (row % 4 >= 2) * (column % 4 >= 2) * rng.uniform(0.05, 0.35)
    materials = np.where((row[:-1] % 4 == 2) & (column[:, :-1] % 4 == 2), WINDOW, MASONRY)
    return sheet(vectors((x / bays - 0.5) * length, depth, 3 * z[:, None]), materials)


def _building(rng: Generator, length: float, depth: float, storeys: int, pitched: bool) -> Mesh:
    height = 3.0 * storeys
    front = _facade(rng, length, storeys).moved((0, -depth / 2, 0))
    gable = box((length / 2, 0, height / 2 - 1.5), (0.05, depth, height + 3), MASONRY)
    if storeys < 3 and rng.random() < 0.7:
        gable = _facade(rng, depth, storeys).moved((length / 2, 0, 0), yaw=np.pi / 2)
    back = box((0, depth / 2, height / 2 - 1.5), (length, 0.05, height + 3), MASONRY)
    ridge, eaves = (rng.uniform(0.2, 0.5) * depth, 0.5) if pitched else (0.0, rng.uniform(0, 0.4))
    along = np.array([-1, -1, 1, 1])[:, None] * (length / 2 + 0.2)
    lift = np.outer([0, 1, 1, 0], [0, ridge, 0])
    roof = sheet(vectors(along, np.array([-1, 0, 1]) * (depth / 2 + eaves), height + lift), MASONRY)
    parts = [front, back, gable, gable.moved(yaw=np.pi), roof]
    for x in rng.uniform(-0.4, 0.4, rng.integers(4)) * length:
        span, reach = rng.uniform((1.5, 0.5), (4, 2.4))
        kind = pick(rng, {'balconies': 1, 'bay': 1, 'awning': 0.6, 'steps': 0.6})
        slabs = {
            'balconies': [(3.0 * storey + 0.4, 1.1) for storey in range(1, storeys)],
            'bay': [(height / 2 - 0.5, height + 1)],
            'awning': [(2.8, 0.2)],
            'steps': [(0.0, 0.9)],
        }[kind]
        parts += [box((x, -depth / 2, z), (span, reach, thickness), MASONRY) for z, thickness in slabs]
    return join(parts)


@pooled(90)
def house(rng: Generator) -> Mesh:
    return _building(rng, rng.uniform(5, 15), rng.uniform(6, 12), int(rng.integers(1, 3)), rng.random() < 0.8)


@pooled(110)
def town_house(rng: Generator) -> Mesh:
    return _building(rng, rng.uniform(9, 28), rng.uniform(9, 16), int(rng.integers(1, 7)), rng.random() < 0.25)


def fence(rng: Generator, length: float) -> Mesh:
    height = rng.uniform(0.7, 2.2)
    kind = pick(rng, {'wall': 2, 'low wall': 1, 'boards': 1.5, 'netting': 2, 'pickets': 1.5, 'rails': 1})
    if kind.endswith('wall'):
        height *= 0.4 if kind == 'low wall' else 1
        return box((0, 0, height / 2 - 0.25), (length, rng.uniform(0.15, 0.45), height + 0.5), MASONRY)
    parts = [box((length / 2, 0, height / 2 - 0.2), (0.09, 0.09, height + 0.5), METAL)]
    parts += [box((0, 0, share * height), (length, 0.04, 0.06), METAL) for share in (0.25, 0.6, 0.95)]
    if kind == 'pickets':
        parts += [lathe([0, height], [0.04, 0.04], METAL, 3).moved((x * length, 0, 0)) for x in np.r_[-0.5:0.5:0.05]]
    elif kind != 'rails':
        parts.append(box((0, 0, height / 2), (length, 0.02, height), NETTING if kind == 'netting' else MASONRY))
    if rng.random() < 0.35:
        parts.append(box((0, 0, 0), (length, 0.25, rng.uniform(0.4, 1.2)), MASONRY))
    return join(parts)


def guard_rail(rng: Generator, length: float) -> Mesh:
    if rng.random() < 0.35:  # a concrete barrier
        across, up = np.array([-0.32, -0.14, -0.09, 0.09, 0.14, 0.32]), np.array([0, 0.3, 0.9, 0.9, 0.3, 0])
        return sheet(vectors(np.array([[-0.5], [0.5]]) * length, across, up), MASONRY)
    beam = box((0, 0, rng.uniform(0.52, 0.68)), (length, 0.1, 0.31), METAL)
    return join([beam, box((0, 0, 0.2), (0.1, 0.12, 0.9), METAL)])


def overpass(rng: Generator, span: float) -> Mesh:
    width, clearance = rng.uniform((4, 4.6), (16, 6.5))
    piers = [box((0, side * span / 2, clearance / 2 - 1), (0.8 * width, 1, clearance + 2), MASONRY) for side in (-1, 1)]
    return join([box((0, 0, clearance + 0.9), (width, span + 60, 1.8), MASONRY), *piers])


def zebra(rng: Generator, road_width: float) -> Mesh:
    length = rng.uniform(2.5, 4)
    return join(box((0, y, 0), (length, 0.5, 0.01), MARKING) for y in np.arange(0.5 - road_width / 2, road_width / 2))


@pooled(170)
def pole(rng: Generator) -> Mesh:
    """Arms reach towards -y, over the road."""
    sizes = {'light': (7, 0.09), 'sign': (2.9, 0.042), 'signal': (4.5, 0.08), 'utility': (9, 0.14), 'post': (1, 0.06)}
    kind = pick(rng, {'light': 3, 'sign': 4, 'signal': 1, 'utility': 1, 'post': 1})
    height, radius = sizes[kind] * rng.uniform(0.7, 1.3, 2)
    top, tip = (0, 0, height), (0, -rng.uniform(0.1, 2.8), height + rng.uniform(0, 0.6))
    parts = [tube((0, 0, -0.4), top, radius, METAL, 0.75, 8)]
    if kind in ('light', 'signal'):
        head = (0.3, 0.7, 0.15) if kind == 'light' else (0.3, 0.3, 0.95)
        parts += [tube(top, tip, 0.045, METAL), box(tip, head, METAL)]
    if kind == 'utility':
        parts.append(box((0, 0, height - 0.6), (0.1, 2, 0.1), METAL))
    if kind == 'sign' or (kind != 'post' and rng.random() < 0.25):
        for z in min(height, 3.2) - 0.25 - 0.7 * np.arange(rng.integers(1, 3)):
            sides, yaw = pick(rng, {3: 1, 4: 3, 12: 2}), pick(rng, {0.0: 3, 1.57: 1})
            plate = tube((radius, 0, z), (radius + 0.02, 0, z), rng.uniform(0.25, 0.5), SIGN, sides=sides)
            parts.append(plate.moved(yaw=yaw))
    if kind != 'post' and rng.random() < 0.35:  # a bin, a case or a sign at the height of a person's body
        size, z = rng.uniform((0.2, 0.25, 0.35), (0.45, 0.75, 1.1)), rng.uniform(0.7, 1.4)
        middle = radius + size[0] / 2
        fittings = [
            box((middle, 0, z), size, FITTING),
            lathe(z + size[2] * np.array([-0.5, -0.5, 0.35, 0.5]), [0, 0.17, 0.21, 0], FITTING).moved((0.22, 0, 0)),
            box((radius, 0, z), (0.06, *size[1:]), FITTING),
            tube((radius, 0, z), (radius + 0.02, 0, z), rng.uniform(0.2, 0.4), SIGN, sides=12),
        ]
        parts.append(fittings[rng.integers(len(fittings))].moved(yaw=rng.uniform(0, 7)))
    return join(parts)


@pooled(20)
def bollard(rng: Generator) -> Mesh:
    return tube((0, 0, -0.1), (0, 0, rng.uniform(0.6, 1.2)), rng.uniform(0.04, 0.11), METAL, sides=8)


@pooled(500)
def furniture(rng: Generator) -> Mesh:
    kinds = {'bin': 3, 'wheelie bin': 3, 'cabinet': 3, 'skip': 1, 'bench': 2, 'shelter': 0.7, 'cone': 1, 'barrier': 1}
    kind = pick(rng, {**kinds, 'meter': 1.5, 'board': 1, 'column': 3, 'stack': 3, 'table': 1})
    if kind == 'bin':
        mesh = lathe([0, 0.85, 1], [0.23, 0.28, 0], METAL, 10)
    elif kind == 'wheelie bin':
        mesh = lathe([0, 0.98, 0.98, 1.08], [0.32, 0.42, 0.46, 0], METAL, 4)
    elif kind in ('cabinet', 'skip'):
        size = rng.uniform((0.4, 0.3, 0.8), (1.5, 0.7, 1.9)) if kind == 'cabinet' else rng.uniform(1, (2.8, 1.6, 1.6))
        mesh = box((0, 0, size[2] / 2), size, METAL)
    elif kind == 'cone':
        mesh = lathe([0, 0.04, 0.7], [0.25, 0.14, 0.03], REFLECTOR)
    elif kind == 'column':  # hydrants, letter boxes, planters and pumps
        heights = np.r_[0, np.sort(rng.uniform(0.1, 1, 3)).repeat(2), 1, 1.05] * rng.uniform(0.7, 2.2)
        mesh = lathe(heights, np.r_[rng.uniform(0.05, 0.35, 4).repeat(2), 0], METAL, pick(rng, {4: 1, 10: 1}))
    elif kind == 'stack':
        sizes = rng.uniform((0.08, 0.08, 0.2), (0.8, 0.6, 0.75), (rng.integers(2, 4), 3))
        middles = vectors(*rng.normal(0, 0.06, (2, len(sizes))), sizes[:, 2].cumsum() - sizes[:, 2] / 2)
        mesh = join(box(middle, size, METAL) for middle, size in zip(middles, sizes, strict=True))
    elif kind in ('bench', 'table'):
        mesh = bench(rng) if kind == 'bench' else table(rng)
    elif kind == 'meter':
        mesh = join([tube((0, 0, 0), (0, 0, 1), 0.05, METAL), box((0, 0, 1.15), (0.35, 0.28, 0.55), METAL)])
    else:
        span, legs, panels = PANELLED[kind]
        parts = [box((0, y, z), (span, *section), material) for (y, z), section, material in panels]
        mesh = join(parts + [box((x * span, 0, legs / 2), (0.07, 0.2, legs), METAL) for x in (-0.47, 0.47)])
    return mesh.moved(scale=rng.uniform(0.85, 1.2, 3)).centred()


@pooled(30)
def bench(rng: Generator) -> Mesh:
    """Its sitters face +x."""
    length, top = rng.uniform(1.6, 2.4), rng.uniform(0.7, 0.95)
    slats = [box((0, 0, 0.42), (0.5, length, 0.05), METAL), box((-0.35, 0, top - 0.15), (0.05, length, 0.3), METAL)]
    return join(slats + [box((-0.08, y * length, 0.2), (0.55, 0.06, 0.4), METAL) for y in (-0.42, 0.42)])


@pooled(20)
def table(rng: Generator) -> Mesh:
    radius, parasol = rng.uniform(0.3, 0.5), [lathe([0, 2, 2, 2.5], [0.03, 0.03, 1.3, 0], METAL)] * rng.integers(2)
    return join([lathe([0, 0.7, 0.7, 0.74, 0.74], [0.05, 0.05, radius, radius, 0], METAL), *parasol])


@pooled(500)
def debris(rng: Generator) -> Mesh:
    kind = pick(rng, {'box': 3, 'pallet': 1, 'rock': 3, 'log': 1, 'heap': 2, 'sacks': 4})
    size = np.exp(rng.uniform(np.log((0.3, 0.25, 0.14)), np.log((1.5, 1.0, 0.7))))
    if kind == 'box':
        mesh = box((0, 0, size[2] / 2), size, MASONRY).moved(roll=rng.normal(0, 0.08))
    elif kind == 'pallet':
        parts = [box((0, y, 0.14), (1.2, 0.13, 0.03), MASONRY) for y in np.linspace(-0.35, 0.35, 5)]
        mesh = join(parts + [box((x, 0, 0.06), (0.1, 0.8, 0.13), MASONRY) for x in (-0.55, 0, 0.55)])
    elif kind == 'rock':  # or a bag
        rock = ellipsoid((0, 0, 0.4 * size[2]), size * (0.5, 0.5, 0.6), METAL)
        mesh = lumpy(rng, rock, 0.1 * size.min(), size.mean())
    elif kind == 'sacks':  # low and round, and so the most like ground
        radii = rng.uniform((0.12, 0.1, 0.07), (0.55, 0.3, 0.18), (rng.integers(1, 5), 3))
        sacks = (ellipsoid((*rng.normal(0, (0.3, 0.2)), r[2]), r, MASONRY).moved(yaw=rng.normal(0, 0.7)) for r in radii)
        mesh = join(sacks)
    elif kind == 'log':
        radius = rng.uniform(0.07, 0.22)
        mesh = tube((0, 0, radius), (rng.uniform(0.7, 2.8), 0, radius), radius, MASONRY, 0.85, 8)
    else:
        piece = box((0, 0, 0.35 * size[2]), 0.7 * size, METAL)
        mesh = join(
            piece.moved(size * rng.uniform(-0.4, 0.4, 3) * (1, 1, 0), 1, *rng.normal(0, (2, 0.4))) for _ in range(3)
        )
    return mesh.centred()
