"""The segmenter's verdict on a levelled scan."""

from typing import NamedTuple

import torch
from torch import Tensor

from point_perception.geometry.heights import opened, summed_around
from point_perception.models.scan_segmenter import ScanSegmenter, VoxelScan, voxelize

_BUMP_COLUMNS = 2  # anything under 2.5 m wide is a bump on the ground, not a step in it
_AMID = 0.7  # the mean probability of road around a place that puts it on the road
_ROAD_CLEARANCE, _ROAD_BUMP_COLUMNS = 0.5, 3  # roads are smooth, so lower and wider bumps are things on them
_LEAST_VOXELS = 100  # fewer show no surface, and say nothing about where the ground is
_PLANT_DISCOUNT = 0.9  # doubt between lawn and weeds says little about whether there is an obstacle


class Segmentation(NamedTuple):
    scan: VoxelScan
    classes: tuple[str, ...]
    probabilities: Tensor  # (classes, points)
    votes: Tensor  # (voxels, 2) where each takes the middle of its road user to be
    obstacle: Tensor  # (points,)


def segment(
    network: ScanSegmenter, xyz: Tensor, ranks: Tensor | None, ground_probability: float, ground_clearance_m: float
) -> Segmentation:
    """Ground is removed only where the network and the geometry agree."""
    config = network.config
    scan = voxelize(xyz, ranks, config.voxel_m)
    logits, votes = network(scan)
    probabilities = logits.T.to(torch.float32, memory_format=torch.contiguous_format).softmax(0)
    against = 1 - _PLANT_DISCOUNT * summed(probabilities, config.classes, ('vegetation',))
    ground = summed(probabilities, config.classes, config.ground_classes) > ground_probability * against
    ground &= _is_flush(scan, xyz[:, 2], ground, summed(probabilities, config.classes, ('road',)), ground_clearance_m)
    ground &= len(scan.xyz) >= _LEAST_VOXELS
    return Segmentation(scan, config.classes, probabilities, votes, ~ground)


def summed(probabilities: Tensor, classes: tuple[str, ...], names: tuple[str, ...]) -> Tensor:
    """The probability of any of the named classes. Users' weights may lack some."""
    total = torch.zeros_like(probabilities[0])
    for name, row in zip(classes, probabilities, strict=True):
        if name in names:
            total += row
    return total


def _is_flush(scan: VoxelScan, z: Tensor, ground: Tensor, road: Tensor, clearance_m: float) -> Tensor:
    """The points within the clearance of the surface that the ground points around them form."""
    columns = scan.columns.of_rows(scan.voxels.parent)
    surface = columns.mean(z, ground)
    on_road = summed_around((columns.mean(road, ground) - _AMID).nan_to_num_(posinf=0), _BUMP_COLUMNS) > 0
    road_limit = opened(surface, _ROAD_BUMP_COLUMNS) + _ROAD_CLEARANCE * clearance_m
    return z <= columns.at_points(road_limit.where(on_road, opened(surface, _BUMP_COLUMNS) + clearance_m))
