"""The ground plan: a road, its side streets, and the raised blocks between them.

All is laid out straight, in street coordinates (s along the road, t to its left), and then bent and draped over hills.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .materials import ASPHALT, GRASS, MARKING, PARKING, PAVING
from .shapes import Array, Mesh, pick, sheet, vectors

REACH_M = 100.0
STEP_M = 2.0


@dataclass(frozen=True)
class Setting:
    """Chances and densities that tell one kind of place from another."""

    lanes: tuple[int, int]
    sidewalk: float
    parking: float
    median: float
    block_m: float
    relief_m: float
    built_up: float
    setback_m: tuple[float, float]
    trees: float


SETTINGS = {
    'urban': Setting((2, 5), 0.97, 0.6, 0.3, 75, 0.08, 0.9, (0, 3), 0.3),
    'residential': Setting((1, 2), 0.8, 0.4, 0.05, 85, 0.25, 0.8, (2, 10), 0.8),
    'rural': Setting((1, 2), 0.2, 0.05, 0.03, 260, 0.9, 0.12, (5, 25), 1.4),
    'highway': Setting((4, 6), 0.0, 0.0, 0.85, 2000, 1.0, 0.04, (15, 40), 1.2),
}


class Waves:
    """A smooth random field over the plane, of about unit size."""

    def __init__(self, rng: Generator, wavelength_m: float) -> None:
        self.frequencies = rng.normal(0, 2 * np.pi / wavelength_m / 1.4, (2, 4))
        self.phases = rng.uniform(0, 2 * np.pi, 4)

    def __call__(self, s: ArrayLike, t: ArrayLike) -> Array:
        return np.asarray(np.sin(vectors(s, t) @ self.frequencies + self.phases).sum(-1) / 2)


class Block:
    """A raised, rounded rectangle. Inwards from its edge come a curb, a verge, a sidewalk and a yard."""

    def __init__(
        self, rng: Generator, setting: Setting, s: tuple[float, float], side: int, t: tuple[float, float]
    ) -> None:
        self.s, self.side, self.t = s, side, t  # t counts away from the road, on this side
        self.depth = min(s[1] - s[0], t[1] - t[0]) / 2
        paved = rng.random() < setting.sidewalk
        self.curb = rng.uniform(0.04, 0.18) if paved or rng.random() < 0.25 else rng.uniform(0.005, 0.05)
        self.verge = rng.uniform(0.7, 3) if paved and rng.random() < 0.3 else 0.0
        widest = 6 if setting.setback_m[0] == 0 else 3
        self.yard = self.verge + rng.uniform(1.2, widest) if paved else rng.uniform(0.4, 2)
        self.walk_material = PAVING if paved else GRASS
        self.yard_material = PAVING if paved and setting.setback_m[0] == 0 and rng.random() < 0.55 else GRASS
        self.corner = min(rng.uniform(2, 7), self.depth)
        self.relief = setting.relief_m * rng.uniform(0.2, 1.3) * (self.yard_material == GRASS)
        self.bank, self.ditch = rng.normal(0.3, 2.2) * self.relief, rng.uniform(0, 0.9) * self.relief
        self.lawn = rng.uniform(-0.01, 0.07) * (self.yard_material == GRASS)
        self.mounds, self.bumps = Waves(rng, 30), Waves(rng, 4)
        count = int((s[1] - s[0]) / 30 * rng.uniform(0, 2) * setting.built_up * (self.depth > 10))
        self.driveways = rng.uniform(*s, count)
        self.driveway_material = pick(rng, {PAVING: 2, PARKING: 1})

    def _from_driveway(self, s: Array) -> Array:
        return np.asarray(np.abs(s[..., None] - self.driveways).min(-1, initial=np.inf))

    def inset(self, s: Array, t: Array) -> Array:
        """Distance from the edge, negative outside."""
        half = np.array([self.s[1] - self.s[0], self.t[1] - self.t[0]]) / 2
        beyond = np.abs(vectors(s - np.mean(self.s), self.side * t - np.mean(self.t))) - half + self.corner
        return np.asarray(self.corner - np.linalg.norm(beyond.clip(0), axis=-1) - beyond.max(-1).clip(max=0))

    def height(self, s: Array, t: Array, inset: Array) -> Array:
        ramp = np.interp(self._from_driveway(s), [1.5, 2.8], [0, 1])
        curb = self.curb * np.maximum(ramp, np.interp(inset, [0, 1.5], [0.25, 1]))
        into = inset - self.yard
        land = np.interp(into, [1.5, 9], [0, 1]) * (self.bank + self.relief * self.mounds(s, t))
        land += ramp * (
            np.interp(into, [0, 0.1], [0, self.lawn]) - np.interp(into, [0.1, 1.6, 3.5], [0, self.ditch, 0])
        )
        wild = (into > 0.01) | (self.walk_material == GRASS)
        land += wild * ramp * min(0.05, 0.2 * self.relief) * self.bumps(s, t) * np.interp(inset, [0, 1], [0.2, 1])
        return np.asarray(curb + 0.015 * np.minimum(inset, self.yard) + land)

    def mesh(self) -> Mesh:
        """Rings that shrink from the edge to the middle."""
        yard = self.yard + np.array([0, 0.1, 0.8, 1.6, 2.5, 3.5, 5, 7, 9, 12, 16, 22, 30, 42, 60])
        insets = np.unique(np.r_[0, 0.03, 0.16, max(self.verge, 0.16), yard].clip(max=self.depth))[:, None]
        radius = (self.corner - insets).clip(0)
        s0, s1 = self.s[0] + insets + radius, self.s[1] - insets - radius
        t0, t1 = self.t[0] + insets + radius, self.t[1] - insets - radius
        along = np.linspace(*self.s, int((self.s[1] - self.s[0]) / 1.2) + 2)
        away = self.t[0] + (self.t[1] - self.t[0]) * np.linspace(0, 1, 26 if self.depth > 10 else 2) ** 2
        arc = np.linspace(0, np.pi / 2, 6)
        back = along[::-1] if self.depth < 10 else along[::-8]
        edges = [
            (along.clip(s0, s1), t0 - radius),
            (s1 + radius * np.sin(arc), t0 - radius * np.cos(arc)),
            (s1 + radius, away.clip(t0, t1)),
            (s1 + radius * np.cos(arc), t1 + radius * np.sin(arc)),
            (back.clip(s0, s1), t1 + radius),
            (s0 - radius * np.sin(arc), t1 + radius * np.cos(arc)),
            (s0 - radius, away[::-1].clip(t0, t1)),
            (s0 - radius * np.cos(arc), t0 - radius * np.sin(arc)),
        ]
        rings = np.concatenate([vectors(*edge) for edge in edges], axis=1)
        s, t = rings[..., 0], self.side * rings[..., 1]
        z = self.height(s, t, insets)
        z[0] = -0.05
        middle = (insets[1:] + insets[:-1]) / 2
        zones = [middle < 0.16, middle < self.verge, middle < self.yard]
        materials = np.select(zones, [self.walk_material, GRASS, self.walk_material], self.yard_material)
        driveway = (self._from_driveway((s[1:, 1:] + s[1:, :-1]) / 2) < 1.7) & (middle < self.yard + 9)
        materials = np.where(driveway & (materials == GRASS), self.driveway_material, materials)
        return sheet(vectors(s, t, z), materials)


class Ground:
    def __init__(self, rng: Generator, setting: Setting, travel_m: float) -> None:
        self.s = (-REACH_M, REACH_M + travel_m)
        count = int(rng.integers(setting.lanes[0], setting.lanes[1] + 1))
        count = 2 if count == 1 and (travel_m > 0 or rng.random() < 0.5) else count
        self.lane_width = rng.uniform(2.7, 3.7) + (count == 1)
        median = rng.uniform(1.2, 6) if count % 2 == 0 and rng.random() < setting.median else 0.0
        lanes = (np.arange(count) - (count - 1) / 2) * self.lane_width
        self.lanes = lanes + np.sign(lanes) * median / 2
        self.half_width = (count * self.lane_width + median) / 2
        self.parking = {side: bool(rng.random() < setting.parking) for side in (-1, 1)}
        self.edge = {side: self.half_width + 2.0 * self.parking[side] + rng.uniform(0.1, 0.7) for side in (-1, 1)}
        self.camber = rng.uniform(0, 0.03)
        self.grade = rng.normal(0, (0.018, 0.008))
        self.hills, self.hill_m = Waves(rng, 190), rng.exponential(0.45)
        self.swell, self.swell_m = Waves(rng, 25), rng.uniform(0, 0.025)
        self.bend_m, self.bend_phase = rng.uniform(25, 80), rng.uniform(0, 2 * np.pi)
        self.bend_slope = rng.uniform(0, 0.5) * (rng.random() < 0.55)
        self.dash = int(rng.integers(3, 7)) * (rng.random() < 0.75)

        self.blocks: list[Block] = []
        self.side_streets: list[tuple[int, float, float]] = []  # side, from s, to s
        junctions = self._junctions(rng, setting)
        for side in (-1, 1):
            junctions = junctions if rng.random() < 0.5 else self._junctions(rng, setting)
            self.side_streets += [(side, *junction) for junction in junctions]
            t = (self.edge[side], self.edge[side] + 120)
            self.blocks += [Block(rng, setting, s, side, t) for s in self._between(junctions)]
        t = (-median / 2 + 0.2, median / 2 - 0.2)
        level = replace(setting, relief_m=0.0)  # the road runs on under an island, and would show in a ditch
        self.islands = [Block(rng, level, s, 1, t) for s in self._between(junctions) if median]

    def _junctions(self, rng: Generator, setting: Setting) -> list[tuple[float, float]]:
        """Side streets; the wide ones are parking lots."""
        junctions, s = [], self.s[0] + 25 + rng.uniform(0, 1.5) * setting.block_m
        while s < self.s[1] - 60:
            width = rng.uniform(17, 35) if rng.random() < 0.2 else rng.uniform(5, 13)
            junctions.append((s, s + width))
            s += width + rng.uniform(0.4, 1.5) * setting.block_m
        return junctions

    def _between(self, junctions: list[tuple[float, float]]) -> list[tuple[float, float]]:
        return list(pairwise([self.s[0], *np.ravel(junctions), self.s[1]]))[::2]

    def heading(self, s: Array) -> Array:
        return np.asarray(np.arctan(self.bend_slope * np.cos(s / self.bend_m + self.bend_phase)))

    def elevation(self, s: Array, t: Array) -> Array:
        """Of the road surface, continued under the blocks."""
        crown = -self.camber * np.hypot(np.minimum(np.abs(t), self.half_width), 1)
        land = self.grade[0] * s + self.grade[1] * t + self.hill_m * self.hills(s, t)
        return np.asarray(crown + land + self.swell_m * self.swell(s, t))

    def lift(self, s: Array, t: Array) -> Array:
        """Height of the ground above `elevation`."""
        lift = np.zeros(len(s))
        for block in self.blocks + self.islands:
            inset = block.inset(s, t)
            inside = inset > 0
            lift[inside] = block.height(s[inside], t[inside], inset[inside])
        return lift

    def to_world(self, s: Array, t: Array, lift: ArrayLike) -> Array:
        # Only the land near the road turns with it; the far land would fold over itself.
        heading, near = self.heading(s), 25 * np.tanh(t / 25)
        centre_line = self.bend_slope * self.bend_m * np.sin(s / self.bend_m + self.bend_phase)
        y = centre_line + t + near * (np.cos(heading) - 1)
        return vectors(s - near * np.sin(heading), y, self.elevation(s, t) + lift)

    def meshes(self) -> list[Mesh]:
        """In world coordinates."""
        flat = [self._road(), *(block.mesh() for block in self.blocks + self.islands)]
        for side, start, end in self.side_streets:
            # Wide enough to fill the blocks' rounded corners at its mouth.
            away = np.r_[0:8:1.0, 8:30:STEP_M, 30:121:5.0]
            flare = np.interp(away, [0, 1, 3, 7], [7, 3.8, 1.6, 0.3])
            s = np.linspace(start - flare, end + flare, 12)
            flat.append(sheet(vectors(s, side * (self.edge[side] + away), 0), PARKING if end - start > 15 else ASPHALT))
        return [Mesh(self.to_world(*mesh.vertices.T), mesh.triangles, mesh.materials) for mesh in flat]

    def _road(self) -> Mesh:
        lines = np.unique(np.r_[self.lanes - self.lane_width / 2, self.lanes + self.lane_width / 2].round(3))
        t = np.unique(np.r_[-self.edge[-1] - 0.05, lines - 0.07, lines + 0.07, self.lanes, self.edge[1] + 0.05])
        s = np.arange(self.s[0], self.s[1] + STEP_M, STEP_M)[:, None]
        middle = (t[1:] + t[:-1]) / 2
        bays = np.where(middle > 0, self.parking[1], self.parking[-1]) & (np.abs(middle) > self.half_width)
        materials = np.where(bays, PARKING, ASPHALT)
        if self.dash:
            drawn = (np.arange(len(s) - 1)[:, None] % self.dash < 2) | (np.abs(middle) > self.half_width - 0.1)
            materials = np.where(drawn & (np.abs(middle[:, None] - lines).min(1) < 0.01), MARKING, materials)
        return sheet(vectors(s, t, 0), materials)
