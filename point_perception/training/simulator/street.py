"""A street: its ground, the things that stand on it, and all of that as one mesh at a moment in time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .ground import Ground
from .materials import Label
from .shapes import Array, Mesh, join, vectors

SPEED_M_S = 6.0


class Thing(NamedTuple):
    mesh: Mesh
    label: Label
    s: float
    t: float
    yaw: float  # from the road's direction
    speed_m_s: float


@dataclass(frozen=True)
class World:
    mesh: Mesh
    owners: Array  # per triangle, the index of its thing or piece of ground
    labels: Array  # per owner, with the instance in the high 16 bits
    boxes: Array  # as in SimulatedScan, in world coordinates
    ego_position: Array  # on the ground
    ego_angles: tuple[float, float]  # yaw, pitch


class Street:
    def __init__(self, rng: Generator, ground: Ground, travel_m: float) -> None:
        self.ground, self.travel_m = ground, travel_m
        self.things: list[Thing] = []
        lanes = ground.lanes[ground.lanes <= 0]
        self.ego_t, self.ego_yaw = float(rng.choice(lanes)), 0.0
        if not travel_m:
            self.ego_t += rng.normal(0, 0.3)
            self.ego_yaw = rng.normal(0, 0.4 if rng.random() < 0.15 else 0.03)
        self._taken = np.array([[0, self.ego_t, 2.6, 1.2]])  # s, t and half sizes
        self._ground_meshes = ground.meshes()

    def add(self, mesh: Mesh, label: Label, s: float, t: float, yaw: float = 0.0, speed_m_s: float = 0.0) -> None:
        self.things.append(Thing(mesh, label, s, t, yaw, speed_m_s))

    def claim(self, s: float, t: float, half_length: float, half_width: float) -> None:
        self._taken = np.vstack([self._taken, (s, t, half_length, half_width)])

    def fit(self, mesh: Mesh, label: Label, s: float, t: float, yaw: float = 0.0, speed_m_s: float = 0.0) -> bool:
        """Add a thing if its place is free. Poles and plants claim only their foot."""
        length, width = (0.4, 0.4) if label in (Label.POLE, Label.VEGETATION) and mesh.size[2] > 2.5 else mesh.size[:2]
        cos, sin = abs(np.cos(yaw)), abs(np.sin(yaw))
        claim = np.array([s, t, (length * cos + width * sin) / 2, (length * sin + width * cos) / 2])
        if (np.abs(self._taken[:, :2] - claim[:2]) < self._taken[:, 2:] + claim[2:]).all(1).any():
            return False
        self.claim(*claim)
        self.add(mesh, label, s, t, yaw, speed_m_s)
        return True

    def world(self, time_s: float) -> World:
        ground = self.ground
        s, t, yaw, speed = np.array([*(thing[2:] for thing in self.things), (0, self.ego_t, self.ego_yaw, SPEED_M_S)]).T
        s = np.where(speed, (s + speed * time_s - ground.s[0]) % np.ptp(ground.s) + ground.s[0], s)
        positions = ground.to_world(s, t, ground.lift(s, t))
        cos, sin = np.cos(yaw), np.sin(yaw)
        slope_ahead = ground.elevation(s + cos / 2, t + sin / 2) - ground.elevation(s - cos / 2, t - sin / 2)
        slope_left = ground.elevation(s - sin / 2, t + cos / 2) - ground.elevation(s + sin / 2, t - cos / 2)
        yaw = yaw + ground.heading(s)
        # Sheared, not tilted: wheels meet the slope while walls and people stay upright.
        ahead, left = vectors(np.cos(yaw), np.sin(yaw), slope_ahead), vectors(-np.sin(yaw), np.cos(yaw), slope_left)
        axes = np.stack([ahead, left, np.broadcast_to((0, 0, 1), ahead.shape)], axis=1)

        meshes, labels, boxes = [], [], []
        instance = 0
        for index, (mesh, label, *_) in enumerate(self.things):
            meshes.append(Mesh(mesh.vertices @ axes[index] + positions[index], mesh.triangles, mesh.materials))
            counted = label.is_road_user or label == Label.DEBRIS
            instance += counted
            labels.append(label | counted * instance << 16)
            if label.is_road_user:
                center = np.add(positions[index], (0, 0, mesh.vertices[:, 2].max() - mesh.size[2] / 2))
                boxes.append([instance, label, *center, *mesh.size, yaw[index]])
        meshes += self._ground_meshes
        return World(
            mesh=join(meshes),
            owners=np.repeat(np.arange(len(meshes)), [len(mesh.triangles) for mesh in meshes]),
            labels=np.array(labels + [0] * len(self._ground_meshes), np.uint32),
            boxes=np.array(boxes).reshape(-1, 9),
            ego_position=positions[-1],
            ego_angles=(yaw[-1], -np.arctan(slope_ahead[-1])),
        )
