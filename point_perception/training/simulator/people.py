"""Articulated people, and the two-wheelers that they ride or park."""

import numpy as np
from numpy.random import Generator

from .materials import METAL, PAINT, REFLECTOR, RUBBER, SHIRT, SKIN, SPOKES, TROUSERS, TUBING
from .shapes import Array, Mesh, box, either_sign, ellipsoid, join, lathe, pick, pooled, tube, vectors

Limb = tuple[Array, Array]  # the middle joint and the end
SIDES = (-1, 1)
TORSO_M = 0.55


def _swing(angle: float, length: float, sideways: float = 0.0) -> Array:
    return np.array([length * np.sin(angle), sideways, -length * np.cos(angle)])


def _body(rng: Generator, hip: Array, lean: float, legs: list[Limb], arms: list[Limb]) -> Mesh:
    """A clothed adult of 1.75 m around its joints."""
    girth = rng.uniform(0.88, 1.3)
    neck = hip - _swing(-lean, TORSO_M)
    hem, flare = (rng.uniform(-0.5, -0.2), rng.uniform(0.19, 0.25)) if rng.random() < 0.25 else (-0.1, 0.18)
    torso = lathe([hem, 0.15, 0.38, 0.5, 0.58], [flare, 0.17, 0.2, 0.19, 0.05], SHIRT)
    parts = [
        torso.moved(scale=(girth, 0.7 * girth**1.5, 1)).moved(hip, yaw=np.pi / 2, roll=lean),
        ellipsoid(np.add(neck, (0.03, 0, 0.15)), np.multiply((0.1, 0.085, 0.125), rng.uniform(0.95, 1.25)), SKIN),
    ]
    for side, (knee, foot), (elbow, hand) in zip(SIDES, legs, arms, strict=True):
        parts += [
            tube(np.add(hip, (0, 0.09 * side, 0)), knee, 0.1 * girth, TROUSERS, 0.72),
            tube(knee, foot, 0.072 * girth, TROUSERS, 0.72),
            box(np.add(foot, (0.05, 0, -0.02)), (0.26, 0.1, 0.09), TROUSERS),
            tube(np.add(neck, (0, 0.19 * side, -0.07)), elbow, 0.06 * girth, SHIRT, 0.85),
            tube(elbow, hand, 0.05 * girth, SHIRT, 0.75),
        ]
    if rng.random() < 0.25:
        backpack = 0.4 * hip + 0.6 * neck + (-0.19, 0, 0)
        parts.append(ellipsoid(backpack, rng.uniform((0.09, 0.14, 0.18), (0.15, 0.18, 0.28)), TROUSERS))
    return join(parts)


@pooled(900)
def person(rng: Generator) -> Mesh:
    return _posed(rng, pick(rng, {'walk': 0.5, 'stand': 0.32, 'sit': 0.05, 'crouch': 0.08, 'floor': 0.05}))


@pooled(250)
def seated(rng: Generator) -> Mesh:
    return _posed(rng, 'sit')


def _chair(rng: Generator) -> Mesh:
    """Around a hip at the origin. Labelled scans count an occupied seat as part of its person."""
    width, back = rng.uniform(0.45, 0.7), rng.uniform(0.2, 0.55)
    parts = [
        box((0.1, 0, -0.12), (0.5, width, 0.04), TUBING),
        box((-0.2, 0, back / 2 - 0.1), (0.04, width, back), TUBING),
    ]
    return join(parts + [box((x, y * width / 2, -0.3), (0.04, 0.04, 0.4), TUBING) for x in (-0.15, 0.3) for y in SIDES])


def _posed(rng: Generator, pose: str) -> Mesh:
    stride = rng.uniform(-0.45, 0.45) if pose == 'walk' else rng.normal(0, 0.05)
    lean = (
        rng.uniform(0.3, 0.8)
        if pose == 'crouch' or rng.random() < (0.4 if pose == 'sit' else 0.06)
        else rng.normal(0.04, 0.05)
    )
    bends = {'sit': (1.5, 1.4), 'crouch': (1.5, 2.3), 'floor': (2.2, 1.4), 'walk': (0.08, 0.1), 'stand': (0.0, 0.0)}
    thigh, bend = bends[pose]
    legs, arms = [], []
    for side in SIDES:
        swing = thigh + side * stride
        knee = _swing(swing, 0.43, side * rng.uniform(0.08, 0.13))
        shin = swing - bend - rng.uniform(0, 0.6 if pose == 'walk' else 0.1)
        legs.append((knee, knee + _swing(shin, 0.42, side * rng.uniform(-0.02, 0.04))))
        elbow = _swing(-side * stride, 0.35, side * rng.uniform(0.22, 0.3)) - _swing(-lean, TORSO_M)
        forearm = rng.uniform(1.2, 2.7) if rng.random() < 0.25 else 0.25 - side * stride
        arms.append((elbow, elbow + _swing(forearm, 0.34, -side * rng.uniform(-0.03, 0.1))))
    parts = [_body(rng, np.zeros(3), lean, legs, arms)]
    if rng.random() < 0.2:
        parts.append(box(arms[0][1] - (0, 0.04, 0.17), rng.uniform((0.2, 0.08, 0.2), (0.45, 0.18, 0.4)), TROUSERS))
    if pose == 'sit' and rng.random() < 0.7:
        parts.append(_chair(rng))
    figure = join(parts)
    stature = (rng.uniform(1.0, 1.5) if rng.random() < 0.1 else rng.normal(1.71, 0.09)) / 1.75
    return figure.moved((0, 0, -figure.vertices[:, 2].min())).moved(scale=stature).centred()


def _rider(rng: Generator, seat: Array, grip: Array, feet: list[Array], lean: float) -> Mesh:
    hip = np.add(seat, (0, 0, 0.08))
    neck = hip - _swing(-lean, TORSO_M)
    legs, arms = [], []
    for side, foot in zip(SIDES, feet, strict=True):
        reach = foot - hip
        distance = float(np.linalg.norm(reach))
        forward = np.array([-reach[2], 0, reach[0]]) / distance * np.sqrt(max(0.44**2 - distance**2 / 4, 0))
        legs.append((hip + reach / 2 + forward + (0, 0.1 * side, 0), foot))
        hand = np.add(grip, (0, 0.27 * side, 0))
        arms.append(((neck + hand) / 2 + (-0.03, 0.13 * side, -0.1), hand))
    return _body(rng, hip, lean, legs, arms)


def _wheel(x: float, radius: float, tyre: float, hub: int) -> Mesh:
    radii = [0, radius - 2 * tyre, radius - tyre, radius, radius - tyre, radius - 2 * tyre]
    materials = np.array([hub, RUBBER, RUBBER, RUBBER, RUBBER])[:, None]
    return lathe([0, 0, -tyre, 0, tyre, 0], radii, materials, 12).moved((x, 0, radius), roll=np.pi / 2)


def _bicycle(rng: Generator, ridden: bool) -> Mesh:
    # Tubes are thicker than life: a beam is wider than a ray, and answers to a graze.
    radius, axle, gauge = rng.uniform(0.29, 0.36), rng.uniform(0.5, 0.58), rng.uniform(0.022, 0.036)
    rear, front, crank = (-axle, 0, radius), (axle, 0, radius), np.array([-0.1, 0, 0.29])
    seat, grip = vectors(-0.28, 0, rng.uniform(0.82, 1.0)), vectors(axle - 0.2, 0, rng.uniform(0.92, 1.15))
    head, post = (axle - 0.16, 0, 0.8), (-0.23, 0, rng.uniform(0.55, 0.8))
    frame = [(rear, crank), (rear, post), (crank, seat), (crank, head), (post, head), (front, grip)]
    parts = [tube(np.array(start), np.array(end), gauge, TUBING) for start, end in frame]
    parts += [_wheel(side * axle, radius, gauge, SPOKES) for side in SIDES]
    parts += [box(grip, (0.05, rng.uniform(0.45, 0.68), 0.05), TUBING), box(seat, (0.26, 0.15, 0.07), RUBBER)]
    for x, z in ((-axle, 0.78), (axle, 0.88), (-axle, 0.55)):  # baskets and panniers
        if rng.random() < 0.25:
            parts.append(box((x, 0, z), rng.uniform((0.25, 0.15, 0.05), (0.42, 0.4, 0.3)), TUBING))
    if ridden:
        pedal = _swing(rng.uniform(0, 7), 0.17, 0.14)
        parts.append(_rider(rng, seat, grip, [crank - pedal, crank + pedal], rng.uniform(0.1, 0.85)))
    return join(parts)


def _motorcycle(rng: Generator, ridden: bool) -> Mesh:
    scooter = rng.random() < 0.5
    radius, axle = (0.24, rng.uniform(0.6, 0.72)) if scooter else (0.31, rng.uniform(0.68, 0.8))
    seat, grip = vectors(-0.25, 0, rng.uniform(0.74, 0.85)), vectors(axle - 0.3, 0, rng.uniform(0.98, 1.12))
    parts = [_wheel(side * axle, radius, 0.065, METAL) for side in SIDES]
    parts += [
        tube((axle, 0, radius), grip, 0.08, TUBING),
        box(grip, (0.07, 0.72, 0.06), TUBING),
        ellipsoid(seat - (0.15, 0, 0.06), (0.5, 0.18, 0.11), RUBBER),
        ellipsoid((-0.42, 0, 0.52), (0.45, rng.uniform(0.15, 0.25), 0.22), PAINT),
        box((-axle - 0.25, 0, 0.6), (0.02, 0.17, 0.15), REFLECTOR),
    ]
    if scooter:
        parts += [box((0.1, 0, 0.24), (0.7, 0.4, 0.13), RUBBER)]
        parts += [ellipsoid((axle - 0.17, 0, 0.65), (0.19, 0.25, 0.42), PAINT)]
    else:
        parts += [box((0.05, 0, 0.42), (0.6, 0.38, 0.45), TUBING), ellipsoid((0.15, 0, 0.8), (0.33, 0.2, 0.17), PAINT)]
        parts += [ellipsoid((axle - 0.15, 0, 0.88), rng.uniform(0.1, (0.28, 0.28, 0.38)), PAINT)]
    if rng.random() < 0.35:
        parts.append(ellipsoid((-axle - 0.1, 0, 1.0), (0.23, 0.25, 0.18), PAINT))
    if ridden:
        feet = [vectors(0.15 if scooter else -0.1, 0.22 * side, 0.34) for side in SIDES]
        parts.append(_rider(rng, seat, grip, feet, rng.uniform(0, 0.2 if scooter else 0.6)))
    return join(parts)


def _on_its_stand(rng: Generator, machine: Mesh) -> Mesh:
    return machine.moved(roll=either_sign(rng) * rng.uniform(0, 0.2)).centred()


@pooled(150)
def bicycle(rng: Generator) -> Mesh:
    return _on_its_stand(rng, _bicycle(rng, ridden=False))


@pooled(120)
def motorcycle(rng: Generator) -> Mesh:
    return _on_its_stand(rng, _motorcycle(rng, ridden=False))


@pooled(160)
def bicyclist(rng: Generator) -> Mesh:
    return _bicycle(rng, ridden=True).centred()


@pooled(100)
def motorcyclist(rng: Generator) -> Mesh:
    return _motorcycle(rng, ridden=True).centred()
