"""The recipe for the scan segmenter."""

import torch
from torch import Tensor

from point_perception.models.scan_segmenter import ScanSegmenter, voxelize
from point_perception.training.scan_samples import MosaicSampler

_SCORED_POINTS = 30_000


def set_loss(logits: Tensor, sets: Tensor) -> Tensor:
    """-log of the probability of each point's set of classes, plus a soft IoU that makes rare classes count."""
    p = logits.T.to(torch.float32, memory_format=torch.contiguous_format).softmax(0)
    bits = 1 << torch.arange(len(p), device=p.device)[:, None]
    may, must = (sets & bits > 0).float(), (sets == bits).float()
    hits, false, size = (p * must).sum(1), (p * (1 - may)).sum(1), must.sum(1)
    soft_iou = (hits + 5) / (size + false + 5)
    return -(p * may).sum(0).add(1e-7).log().mean() + (1 - soft_iou).mean()


def segmentation_loss(network: ScanSegmenter, sampler: MosaicSampler) -> Tensor:
    device = network.frequencies.device
    xyzi, sets = (torch.from_numpy(array).to(device) for array in sampler())
    scan = voxelize(xyzi[:, :3].contiguous(), xyzi[:, 3].contiguous(), network.config.voxel_m)
    rows = ((sets > 0) & (torch.rand(len(sets), device=device) < _SCORED_POINTS / len(sets))).nonzero()[:, 0]
    return set_loss(network(scan, rows), sets[rows])
