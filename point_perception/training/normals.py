"""The recipe for the normal network. Its inputs have no weights in them, so they are worked out once, beforehand."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from tqdm import tqdm

from point_perception.geometry.surroundings import CURVATURE_ROW, Surroundings
from point_perception.models.normals import NormalConfig, NormalNetwork
from point_perception.models.weights import load_weights, save_weights
from point_perception.training.job import Job
from point_perception.training.loop import fit
from point_perception.training.normal_clouds import KnownCloud, read_shape, sampled_object, street_scan, yard_scan
from point_perception.training.simulator import SENSORS
from point_perception.training.solids import any_rotation

_STEPS, _LEARNING_RATE, _WEIGHT_DECAY, _BATCH = 14_000, 4e-3, 0.05, 4096
# A round is a street scan, two yard scans and four objects, with so many points drawn from each.
_STREET_DRAWS, _YARD_DRAWS, _OBJECT_DRAWS = 24_000, 12_000, 20_000
_FULL_ROUNDS = 160  # more rounds draw less from each cloud, which holds the samples to about 6 GB
_SHARD_ROUNDS = 20


class Samples(NamedTuple):
    features: Tensor  # (n, COLUMNS) bfloat16
    truth: Tensor  # (n, 3) in the local frames
    weight: Tensor  # (n,)


def train(job: Job) -> None:
    """Train on generated objects, simulated scans and any shapes in `job.data`. Each street scan adds a round."""
    torch.manual_seed(job.seed)
    network, earlier = NormalNetwork(NormalConfig()), None
    if job.start_from:
        network, earlier = load_weights(job.start_from, 'normals', NormalNetwork, NormalConfig)
    paths = sorted((job.data / 'train' if (job.data / 'train').is_dir() else job.data).glob('[!.]*.npz'))
    rounds = max(job.simulated_scans, 1)
    shards = _shards(np.random.default_rng(job.seed), [read_shape(path) for path in paths], rounds, network.frequencies)
    shards = [Samples(*(field.to(job.device) for field in shard)) for shard in shards]
    sizes, chooser = [len(shard.weight) for shard in shards], random.Random(job.seed)
    shapes = f' or sampled from {", ".join(path.stem for path in paths)}' if paths else ''
    data = f'{3 * rounds} simulated scans and {4 * rounds} objects, generated{shapes}'
    provenance = job.provenance([], earlier)._replace(
        training_data=f'{earlier.training_data}; then {data}' if earlier else data
    )
    fit(
        network.to(job.device),
        lambda: batch_loss(network, chooser.choices(shards, sizes)[0]),
        replace(job.schedule(_STEPS, _LEARNING_RATE), weight_decay=_WEIGHT_DECAY),
        lambda averaged: save_weights(job.output, 'normals', averaged, provenance),
    )


def _shards(rng: Generator, shapes: list[KnownCloud], rounds: int, frequencies: Tensor) -> list[Samples]:
    """In several tensors, since joining them all would hold the samples twice."""
    shards, parts, share = [], [], min(1, _FULL_ROUNDS / rounds)
    for done in tqdm(range(1, rounds + 1), 'Describing'):
        parts += [_draw(rng, cloud, int(share * draws) + 1, frequencies) for cloud, draws in _round(rng, shapes)]
        if done % _SHARD_ROUNDS == 0 or done == rounds:
            shards.append(Samples(*map(torch.cat, zip(*parts, strict=True))))
            parts.clear()
    return shards


def _round(rng: Generator, shapes: list[KnownCloud]) -> Iterator[tuple[KnownCloud, int]]:
    # Seeds under 2^32 are kept for scoring.
    yield _as_delivered(rng, street_scan(int(rng.integers(1 << 32, 1 << 62)))), _STREET_DRAWS
    for _ in range(2):
        yield _as_delivered(rng, yard_scan(rng, str(rng.choice([*SENSORS])), rng.uniform(0.003, 0.035))), _YARD_DRAWS
    for _ in range(4):
        yield sampled_object(rng, shapes), _OBJECT_DRAWS


def _as_delivered(rng: Generator, scan: KnownCloud) -> KnownCloud:
    """Sometimes rounded to centimetres, and sometimes with z not up, so that the network learns when to trust it."""
    turn = any_rotation(rng) if rng.random() < 0.15 else np.eye(3)
    xyz = scan.xyz @ turn
    return replace(scan, xyz=xyz.round(2) if rng.random() < 0.2 else xyz, normals=scan.normals @ turn)


def _draw(rng: Generator, cloud: KnownCloud, draws: int, frequencies: Tensor) -> Samples:
    """Of `draws` random points, all the hard ones and some of the easy ones, which are weighted to make up for it."""
    surroundings = Surroundings(torch.from_numpy(cloud.xyz.T.copy()))
    drawn = torch.from_numpy(rng.permutation(len(surroundings.rows))[:draws])
    sites, order = surroundings.site_of_row[drawn].sort()
    rows = surroundings.rows[drawn[order]].numpy()
    features, frames, _ = surroundings.describe(sites, frequencies, torch.bfloat16)
    truth = (frames[:9].view(3, 3, -1) * torch.from_numpy(cloud.normals[rows].T).float()).sum(1)
    weight = torch.from_numpy((cloud.scored if cloud.weight is None else cloud.weight)[rows]).float()
    first_guess_error = truth[2].abs().clamp_max(1).acos()
    chance = ((first_guess_error / 0.15).clamp(0.2, 1) * weight.sqrt()).clamp_max(1)
    kept = (torch.from_numpy(rng.random(len(rows))) < chance) & frames[CURVATURE_ROW].isfinite() & truth.any(0)
    return Samples(features[: len(rows)][kept], truth.T[kept], (weight / chance)[kept])


def angle_between(normals: Tensor, truth: Tensor) -> Tensor:
    """Of (3, n) vectors of any length and either sign, in radians. Unlike acos, it is smooth at zero."""
    sine = torch.linalg.cross(normals, truth, dim=0).square().sum(0).add(1e-8).sqrt()
    return torch.atan2(sine, (normals * truth).sum(0).abs())


def batch_loss(network: NormalNetwork, samples: Samples) -> Tensor:
    rows = torch.randint(len(samples.weight), (_BATCH,), device=samples.weight.device)
    features, truth, weight = (field.index_select(0, rows) for field in samples)
    normals, log_error = network(features if torch.is_autocast_enabled(rows.device.type) else features.float())
    angle = angle_between(normals, truth.T.contiguous())
    # Hopeless points would drown the rest in noise. This weight depends on the input alone, so it moves no optimum.
    focus = 0.2 / (log_error.detach().exp() + 0.1)
    calibration = (angle.detach() + 0.002) * (-log_error).exp() + log_error  # least at the log of the mean angle
    return ((angle * (angle + 0.05) * focus + 0.002 * calibration) * weight).sum() / weight.sum()
