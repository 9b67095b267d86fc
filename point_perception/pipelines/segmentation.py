"""The segmenter's verdict on a levelled scan."""

from typing import NamedTuple

import torch
from torch import Tensor

from point_perception.geometry.heights import opened, summed_around
from point_perception.models.scan_segmenter import ScanSegmenter, VoxelScan, voxelize

_BUMP_COLUMNS = 2  # anything under 2.5 m wide is a bump on the ground, not a step in it
_ROAD_CLEARANCE, _AMID = 0.5, 0.6  # roads are smooth, so half the clearance already marks a thing on them
_LEAST_VOXELS = 100  # fewer show no surface, and say nothing about where the ground is
_PLANT_DISCOUNT = 0.8  # doubt between lawn and weeds says little about whether there is an obstacle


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
    on_road = _amid(scan, summed(probabilities, config.classes, ('road',)), ground)
    clearance_m = torch.where(on_road, _ROAD_CLEARANCE * ground_clearance_m, ground_clearance_m)
    ground &= _height_above_ground(scan, xyz[:, 2], ground) <= clearance_m
    ground &= len(scan.xyz) >= _LEAST_VOXELS
    return Segmentation(scan, config.classes, probabilities, votes, ~ground)


def summed(probabilities: Tensor, classes: tuple[str, ...], names: tuple[str, ...]) -> Tensor:
    """The probability of any of the named classes. Users' weights may lack some."""
    total = torch.zeros_like(probabilities[0])
    for name, row in zip(classes, probabilities, strict=True):
        if name in names:
            total += row
    return total


def _height_above_ground(scan: VoxelScan, z: Tensor, ground: Tensor) -> Tensor:
    """Each ground point's height over the surface that the ground points around it form."""
    columns = scan.columns.of_rows(scan.voxels.parent)
    return z - columns.at_points(opened(columns.mean(z, ground), _BUMP_COLUMNS))


def _amid(scan: VoxelScan, probability: Tensor, ground: Tensor) -> Tensor:
    """The points around which most of the ground that was seen is of one class."""
    columns = scan.columns.of_rows(scan.voxels.parent)
    lead = (columns.mean(probability, ground) - _AMID).nan_to_num_(posinf=0)
    return columns.at_points(summed_around(lead, _BUMP_COLUMNS)) > 0
