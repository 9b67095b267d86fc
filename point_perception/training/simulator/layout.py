"""Where things go: buildings, fences and plants along the blocks, then traffic, people and clutter."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.random import Generator

from . import people, structures, vegetation, vehicles
from .ground import SETTINGS, Block, Ground, Setting
from .materials import GRASS, Label
from .shapes import Mesh, either_sign, pick
from .street import SPEED_M_S, Street

PANEL_M = 3.0
ROAD_USERS = {
    Label.CAR: vehicles.car,
    Label.BUS: vehicles.bus,
    Label.TRUCK: vehicles.truck,
    Label.TRAILER: vehicles.trailer,
    Label.BICYCLE: people.bicycle,
    Label.MOTORCYCLE: people.motorcycle,
    Label.BICYCLIST: people.bicyclist,
    Label.MOTORCYCLIST: people.motorcyclist,
}


def lay_out(rng: Generator, travel_m: float = 0.0) -> Street:
    """Any street; or, for a drive of `travel_m`, a lively town street whose lanes hold only moving traffic."""
    kind = 'urban' if travel_m else pick(rng, {'urban': 0.38, 'residential': 0.38, 'rural': 0.16, 'highway': 0.08})
    setting = SETTINGS[kind]
    street = Street(rng, Ground(rng, setting, travel_m), travel_m)
    ground = street.ground
    bustle = 1 + travel_m / 50 if travel_m or rng.random() < (0.9 if setting.sidewalk > 0.5 else 0.45) else 0.06
    for block in ground.blocks:
        _buildings(rng, street, block, setting)
        _boundaries(rng, street, block, setting)
        _curbside(rng, street, block)
        _plants(rng, street, block, setting)
    for island in ground.islands:
        _median(rng, street, island, barrier=kind == 'highway')
    if rng.random() < (0.25 if kind == 'highway' else 0.04) and not travel_m:
        street.add(structures.overpass(rng, 2 * max(ground.edge.values()) + 5), Label.BUILDING, rng.normal(0, 30), 0)
    if ground.side_streets and not ground.islands and rng.random() < 0.4:
        street.add(structures.zebra(rng, 2 * ground.half_width), Label.ROAD, ground.side_streets[0][1] - 5, 0)
    _two_wheelers(rng, street, int(bustle * rng.integers(8, 17)))
    _traffic(rng, street, min(bustle, 1) ** 0.5)
    _people(rng, street, int(bustle * rng.integers(15, 41)))
    _seats(rng, street, int(min(bustle, 1) * rng.integers(1, 7)))
    _clutter(rng, street)
    return street


def _stations(rng: Generator, span: tuple[float, float], spacing_m: float) -> Iterator[float]:
    """Nearly even places along a span."""
    for s in np.arange(span[0] + rng.uniform(0, spacing_m), span[1], spacing_m):
        yield s + rng.normal(0, 0.08 * spacing_m)


def _inner_span(block: Block) -> tuple[float, float]:
    margin = max(block.yard, 0.7 * block.corner) + 0.5
    return block.s[0] + margin, block.s[1] - margin


def _across(block: Block, inset: float) -> float:
    return block.side * (block.t[0] + inset)


def _facing_road(block: Block) -> float:
    return 0.0 if block.side > 0 else np.pi


def _any_yaw(rng: Generator) -> float:
    return rng.uniform(-np.pi, np.pi)


def _buildings(rng: Generator, street: Street, block: Block, setting: Setting) -> None:
    dense = setting.setback_m[0] == 0
    setback = block.yard + rng.uniform(*setting.setback_m) * (1 if block.yard_material == GRASS else 0.2)
    setback += dense * (block.yard_material == GRASS) * rng.uniform(0, 8)
    for row in (0, 22):
        s, end = _inner_span(block)
        while s < end:
            mesh = (structures.town_house if rng.random() < (0.9 if dense else 0.15) else structures.house)(rng)
            length, depth = mesh.size[:2]
            if s + length < end and rng.random() < setting.built_up * (0.5 if row else 1):
                t = _across(block, setback + row + depth / 2 + rng.uniform(0, 0.6 if dense else 3))
                street.fit(mesh, Label.BUILDING, s + length / 2, t, _facing_road(block))
            s += length + (0.01 if dense and rng.random() < 0.7 else rng.uniform(2, 9))


def _boundaries(rng: Generator, street: Street, block: Block, setting: Setting) -> None:
    """Runs of fence or hedge behind the sidewalk, some of which turn into the yard."""
    s, end = _inner_span(block)
    country = setting.sidewalk < 0.5
    odds = {structures.fence: 3 - 2 * country, vegetation.hedge: 2 - country, structures.guard_rail: 0.1 + 2 * country}
    coverage = rng.uniform(0.1, 1) * (1 if block.yard_material == GRASS else 0.3)
    while s < end:
        stations = np.arange(s, min(s + rng.uniform(8, 70 if country else 28), end), PANEL_M)
        s = stations[-1] + PANEL_M
        if rng.random() > coverage:
            continue
        model = pick(rng, odds)
        panel, label = model(rng, PANEL_M), Label.VEGETATION if model is vegetation.hedge else Label.FENCE
        inset = block.yard + panel.size[1] / 2 + rng.exponential(0.25)
        closed = [station for station in stations if not (np.abs(station - block.driveways) < 2.5).any()]
        _row(street, panel, label, closed, _across(block, inset))
        if rng.random() < 0.4 and not country:
            for depth in inset + PANEL_M * (np.arange(rng.integers(1, 5)) + 0.5):
                street.add(panel, label, s - PANEL_M / 2, _across(block, depth), np.pi / 2)


def _curbside(rng: Generator, street: Street, block: Block) -> None:
    span, inset = _inner_span(block), max(block.verge / 2, rng.uniform(0.35, 0.8))
    for s in _stations(rng, span, rng.uniform(8, 28)):
        t = _across(block, inset if rng.random() < 0.7 else block.yard)
        street.fit(structures.pole(rng), Label.POLE, s, t, _facing_road(block))
    if rng.random() < (0.8 if block.verge else 0.4 * (block.yard > 2.5)):
        model = pick(rng, {vegetation.tree: 3, vegetation.sapling: 1})
        for s in _stations(rng, span, rng.uniform(7, 16)):
            street.fit(model(rng), Label.VEGETATION, s, _across(block, inset + 0.2), _any_yaw(rng))
    if rng.random() < 0.25:
        bollard, start = structures.bollard(rng), rng.uniform(block.s[0], block.s[1])
        for s in np.arange(start, min(start + 20, span[1]), rng.uniform(1.3, 3)):
            street.fit(bollard, Label.POLE, s, _across(block, 0.35))


def _plants(rng: Generator, street: Street, block: Block, setting: Setting) -> None:
    start, end = _inner_span(block)
    density = setting.trees * rng.uniform(0.15, 1.5) * (1 if block.yard_material == GRASS else 0.3)
    for _ in range(int(max(end - start, 0) * density * 0.5)):
        s = rng.uniform(start, end)
        if rng.random() > 45 / max(-s, s - street.travel_m, 1):  # far plants cost as much and are seldom hit
            continue
        model = pick(rng, {vegetation.tree: 4, vegetation.bush: 5, vegetation.sapling: 0.7, vegetation.weeds: 1})
        mesh, is_tree = model(rng), model is vegetation.tree
        if model is vegetation.bush and rng.random() < 0.3:
            mesh = mesh.moved(scale=rng.uniform(1.3, 2.5))
        inset = block.yard + (0.6 + rng.exponential(10) if is_tree else 0.45 * mesh.size[1] + rng.exponential(3.5))
        (street.fit if is_tree else street.add)(mesh, Label.VEGETATION, s, _across(block, inset), _any_yaw(rng))


def _median(rng: Generator, street: Street, island: Block, barrier: bool) -> None:
    span = _inner_span(island)
    if barrier or rng.random() < 0.2:
        _row(street, structures.guard_rail(rng, PANEL_M), Label.FENCE, np.arange(*span, PANEL_M), 0)
    elif rng.random() < 0.25 and island.depth > 0.9:
        _row(street, vegetation.hedge(rng, PANEL_M), Label.VEGETATION, np.arange(*span, PANEL_M), 0)
    for s in _stations(rng, span, rng.uniform(9, 30)):
        model, label = pick(rng, {(structures.pole, Label.POLE): 1, (vegetation.tree, Label.VEGETATION): 1})
        street.fit(model(rng), label, s, 0)


def _row(street: Street, panel: Mesh, label: Label, stations: Iterable[float], t: float) -> None:
    for s in stations:
        street.add(panel, label, s, t)
        street.claim(s, t, PANEL_M / 2, panel.size[1] / 2)


def _near_s(rng: Generator, street: Street) -> float:
    return float(np.clip(rng.normal(0, 13 if rng.random() < 0.8 else 32), -90, 90) + rng.random() * street.travel_m)


def _spot(rng: Generator, street: Street, on_road: float, by_wall: float = 0.2) -> tuple[float, float]:
    """A place near the ego: on the road, the sidewalk, its inner edge or the yard."""
    ground, s, side = street.ground, _near_s(rng, street), either_sign(rng)
    if rng.random() < on_road and not street.travel_m:
        return s, side * rng.uniform(0, ground.edge[side])
    yard = next((block.yard for block in ground.blocks if block.side == side and block.s[0] < s < block.s[1]), 8.0)
    places = {rng.uniform(0.4, max(yard - 0.3, 0.5)): 0.65, yard - 0.35: by_wall, yard + rng.exponential(4): 0.2}
    return s, side * (ground.edge[side] + max(pick(rng, places), 0.4))


def _drive(rng: Generator, street: Street, label: Label, s: float, lane: float, offset: float) -> bool:
    direction = 1 if lane <= 0 else -1
    yaw = (direction < 0) * np.pi + rng.normal(0, 0.025)
    if not street.travel_m and rng.random() < (0.25 if label > Label.PERSON else 0.04):
        yaw = _any_yaw(rng)
    return street.fit(ROAD_USERS[label](rng), label, s, lane + offset, yaw, direction * SPEED_M_S)


def _traffic(rng: Generator, street: Street, density: float) -> None:
    ground = street.ground
    for lane in ground.lanes:
        for s in _stations(rng, ground.s, rng.uniform(14, 70) / density):
            label = pick(rng, {Label.CAR: 0.83, Label.TRUCK: 0.11, Label.BUS: 0.06})
            _drive(rng, street, label, s, lane, rng.normal(0, 0.12))

    def park(s: float, t: float, yaw: float, occupancy: float) -> None:
        if rng.random() < occupancy * density:
            label = pick(rng, {Label.CAR: 0.88, Label.TRUCK: 0.05, Label.TRAILER: 0.07})
            street.fit(ROAD_USERS[label](rng), label, s, t, yaw + rng.normal(0, 0.03) + np.pi * rng.integers(2))

    for block in ground.blocks:
        occupancy = rng.uniform(0.2, 0.95)
        if ground.parking[block.side] or (rng.random() < 0.15 and not street.travel_m):
            inset = -1.05 if ground.parking[block.side] else rng.uniform(-0.8, 0.6)
            for s in _stations(rng, _inner_span(block), rng.uniform(5.6, 7)):
                park(s, _across(block, inset + rng.normal(0, 0.08)), 0, occupancy)
        for s in block.driveways:
            park(s, _across(block, block.yard + rng.uniform(2.8, 5)), np.pi / 2, 0.5)
    for side, start, end in ground.side_streets:
        lot, occupancy = end - start > 15, rng.uniform(0.15, 0.75)
        for s in (start + 2.8, end - 2.8) if lot else (start + 1.3, end - 1.3):
            for away in np.arange(5, 42, 2.7 if lot else 6.5):
                park(s, side * (ground.edge[side] + away), 0 if lot else np.pi / 2, occupancy)


def _two_wheelers(rng: Generator, street: Street, count: int) -> None:
    ground = street.ground
    for _ in range(count):
        label = pick(rng, {Label.BICYCLIST: 3, Label.MOTORCYCLIST: 1.5, Label.BICYCLE: 3, Label.MOTORCYCLE: 2})
        if label > Label.PERSON and (street.travel_m or rng.random() < 0.85):
            lane = rng.choice(ground.lanes)
            offset = np.sign(lane) * rng.uniform(-0.1, 0.35) * ground.lane_width
            _drive(rng, street, label, _near_s(rng, street), lane, offset)
            continue
        s, t = _spot(rng, street, on_road=0.08, by_wall=0.5)
        in_row = label < Label.PERSON and rng.random() < 0.25
        yaw = np.pi / 2 if in_row else pick(rng, {0.0: 2, np.pi: 2, _any_yaw(rng): 1.5})
        for _ in range(rng.integers(2, 7) if in_row else 1):
            street.fit(ROAD_USERS[label](rng), label, s, t, yaw + rng.normal(0, 0.07))
            s += rng.uniform(0.75, 1.1)


def _people(rng: Generator, street: Street, count: int) -> None:
    for _ in range(3 * count):
        if count <= 0:
            break
        s, t = _spot(rng, street, on_road=0.2)
        yaw = pick(rng, {0.0: 1, np.pi: 1, _any_yaw(rng): 1.5})
        for _ in range(pick(rng, {1: 6, 2: 2.5, 3: 0.8, 5: 0.3})):
            count -= street.fit(people.person(rng), Label.PERSON, s, t, yaw + rng.normal(0, 0.2))
            s, t = s + rng.normal(0, 0.45), t + np.sign(t) * rng.uniform(0.55, 0.8)


def _seats(rng: Generator, street: Street, count: int) -> None:
    """Benches and cafe tables, with some of their places taken."""
    for _ in range(count):
        (s, t), yaw = _spot(rng, street, on_road=0.0), _any_yaw(rng)
        if rng.random() < 0.5:
            mesh, places = structures.bench(rng), [(0.1 + 0.6j * k, 0.0) for k in (-1, 0, 1)]
        else:
            mesh, places = structures.table(rng), [(-0.7 * 1j**k, k * np.pi / 2) for k in range(4)]
        if street.fit(mesh, Label.FURNITURE, s, t, yaw):
            for offset, turn in places:
                if rng.random() < 0.55:
                    spot = complex(s, t) + offset * np.exp(1j * yaw)
                    street.add(people.seated(rng), Label.PERSON, spot.real, spot.imag, yaw + turn + rng.normal(0, 0.2))


def _clutter(rng: Generator, street: Street) -> None:
    """Things of a person's size that are not one, in the places where people are; and debris."""
    lookalikes = {
        (structures.furniture, Label.FURNITURE): 5.0,
        (structures.bollard, Label.POLE): 0.7,
        (structures.pole, Label.POLE): 2.0,
        (vegetation.sapling, Label.VEGETATION): 0.8,
        (vegetation.bush, Label.VEGETATION): 0.8,
    }
    for _ in range(rng.integers(10, 40)):
        model, label = pick(rng, lookalikes)
        yaw = pick(rng, {0.0: 1, np.pi: 1, _any_yaw(rng): 0.7})
        street.fit(model(rng), label, *_spot(rng, street, on_road=0.04, by_wall=0.6), yaw)
    for _ in range(rng.integers(0, 3 if street.travel_m else 20)):
        street.fit(structures.debris(rng), Label.DEBRIS, *_spot(rng, street, on_road=0.65), _any_yaw(rng))
