"""From a world and a lidar to returns: ray casting, and the ways in which real pulses differ from rays."""

import numpy as np
from numpy.random import Generator

from .materials import GRASS, MATERIALS
from .sensors import Lidar
from .shapes import Array, Mesh
from .street import World

MAX_RANGE_M = 120.0
MAX_LAYERS = 5


class Surfaces:
    """One street's draw of each property, as an (owner, material) table."""

    def __init__(self, rng: Generator, owners: int) -> None:
        albedo, spread, dropout, porosity, roughness_m, label = np.array(MATERIALS).T
        shape = (owners, len(MATERIALS))

        def vary(scene: float, owner: float | Array) -> Array:
            return np.asarray(rng.lognormal(0, scene, shape[1]) * rng.lognormal(0, owner, shape))

        self.albedo = albedo * vary(0.22, spread)
        self.dropout = (dropout * vary(0.3, 0.6)).clip(max=0.85)
        self.porosity = porosity ** vary(0.15, 0.3)
        self.roughness_m = roughness_m * vary(0.35, 0.3)
        self.label = label.astype(np.uint32)


def trace(rng: Generator, mesh: Mesh, porosity: Array, rays: Array) -> tuple[Array, Array, Array]:
    """Range, triangle and cosine of incidence of each ray, going on through porous surfaces; a miss is at infinity."""
    import open3d as o3d

    scene = o3d.t.geometry.RaycastingScene(nthreads=1)
    tensor = o3d.core.Tensor.from_numpy
    scene.add_triangles(tensor(mesh.vertices.astype(np.float32)), tensor(mesh.triangles.astype(np.uint32)))
    ranges, triangles, cosines = np.zeros(len(rays)), np.zeros(len(rays), int), np.ones(len(rays))
    flying, rays = np.arange(len(rays)), rays.astype(np.float32)
    for _ in range(MAX_LAYERS):
        hits = {key: value.numpy() for key, value in scene.cast_rays(tensor(rays), nthreads=1).items()}
        hit = np.isfinite(hits['t_hit'])
        step = hits['t_hit'] + 1e-3
        ranges[flying] += step
        triangles[flying] = np.where(hit, hits['primitive_ids'], 0)
        cosines[flying] = np.abs(np.einsum('ij,ij->i', hits['primitive_normals'], rays[:, 3:]))
        through = hit & (rng.random(len(flying)) < porosity[triangles[flying]])
        flying, rays = flying[through], rays[through]
        if not len(flying):
            break
        rays[:, :3] += step[through, None] * rays[:, 3:]
    return ranges, triangles, cosines


def _mix_edges(rng: Generator, ranges: Array, chance: Array) -> Array:
    """A pulse that straddles an edge with something close behind it reports a range in between."""
    gap = np.roll(ranges, 1) - ranges
    mixed = (np.abs(gap) > 0.15) & (np.abs(gap) < 1.2) & (rng.random(len(gap)) < chance)
    return np.asarray(ranges + mixed * gap * rng.uniform(0, 0.5, len(gap)))


def _intensity(rng: Generator, lidar: Lidar, albedo: Array, ranges: Array, cosines: Array) -> Array:
    response = albedo * cosines.clip(0.05) ** lidar.incidence_falloff * (ranges / 12).clip(1) ** -lidar.range_falloff
    response = response * (1 + lidar.intensity_noise * rng.normal(size=len(albedo)) / lidar.gamma)
    response += rng.normal(0, 0.02, len(albedo))
    return np.asarray(np.where(response < lidar.intensity_floor, 0, response.clip(0, 1) ** lidar.gamma))


def cast(
    rng: Generator, world: World, surfaces: Surfaces, lidar: Lidar, position: Array, turn: Array
) -> tuple[Array, Array, Array]:
    """Points (x, y, z, intensity), labels and true normals in the sensor's frame, for a sensor at a pose."""
    rays, mesh = lidar.rays, world.mesh
    # Pulses leave along the true direction, but are reported along the calibrated one.
    aimed = rays.directions.copy()
    aimed[:, 2] += lidar.elevation_error
    in_world = np.hstack([rays.origins @ turn.T + position, aimed @ turn.T])
    ranges, triangles, cosines = trace(rng, mesh, surfaces.porosity[world.owners, mesh.materials], in_world)

    hit = np.flatnonzero((ranges < MAX_RANGE_M) & (ranges > lidar.blind_m))
    ranges, cosines = ranges[hit], cosines[hit]
    surface = owners, materials = world.owners[triangles[hit]], mesh.materials[triangles[hit]]
    albedo = surfaces.albedo[surface]
    grass = materials == GRASS
    # Blades stand up from the ground: they stop a grazing pulse early, and face it.
    blades = -np.abs(rng.normal(size=len(hit))) * 0.5 / cosines.clip(0.08)
    roughness = surfaces.roughness_m[surface] * np.where(grass, blades, rng.normal(size=len(hit)))
    cosines = np.where(grass, cosines.clip(0.3), cosines)
    measured = _mix_edges(rng, ranges, lidar.mixed_pixels * (cosines > 0.3)) + roughness + lidar.range_bias_m[hit]
    measured += rng.normal(0, lidar.range_noise_m, len(hit))

    echo = albedo * cosines.clip(0.01) ** 0.7 * (lidar.sensitivity_m / ranges) ** 2
    seen = rng.random(len(hit)) < (1 - surfaces.dropout[surface]) * (1 - lidar.loss[hit]) * echo**3 / (1 + echo**3)
    xyz = rays.origins[hit] + measured[:, None] * rays.directions[hit]
    intensity = _intensity(rng, lidar, albedo * lidar.gain[hit], ranges, cosines)
    labels = np.where(surfaces.label[materials], surfaces.label[materials], world.labels[owners])
    normals = (mesh.normals(triangles[hit[seen]]) @ turn).astype(np.float32)
    return np.column_stack([xyz, intensity])[seen].astype(np.float32), labels[seen], normals
