"""Time Point Transformer's default call in eval mode: python benchmarks/point_transformer.py [--device cuda]."""

import argparse
import statistics
import time

import torch
import torch.nn.functional as F
from torch import Tensor

from point_perception.geometry.backend import choose_device
from point_perception.models.point_transformer import PointTransformerClassifier, PointTransformerSegmenter

CASES = [  # Network, preset, clouds, points
    (PointTransformerClassifier, 'released', 32, 1024),
    (PointTransformerClassifier, 'released', 1, 1024),
    (PointTransformerClassifier, 'paper', 1, 1024),
    (PointTransformerSegmenter, 'paper_segmenter', 1, 1024),
    (PointTransformerClassifier, 'narrow', 32, 1024),
    (PointTransformerClassifier, 'tiny', 150, 32),
    (PointTransformerClassifier, 'tiny', 150, 64),
]


def surface_clouds(batch: int, points: int, features: int) -> Tensor:
    """Ellipsoids in the unit sphere, with normals. Time depends on how full the balls are, so noise would not do."""
    generator = torch.Generator().manual_seed(0)
    directions = F.normalize(torch.randn(batch, points, 3, generator=generator), dim=-1)
    axes = 0.2 + torch.rand(batch, 1, 3, generator=generator)
    axes /= axes.amax(-1, keepdim=True)
    return torch.cat([directions * axes, F.normalize(directions / axes, dim=-1)], -1)[..., :features]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--device', default='auto')
    parser.add_argument('--repeats', type=int, default=5)
    parser.add_argument('--preset', help='time only this one')
    arguments = parser.parse_args()
    device = choose_device(arguments.device)
    print(f'{device}, {torch.get_num_threads()} threads, torch {torch.__version__}; medians of {arguments.repeats}\n')
    print('| Preset | Weights (M) | Clouds | Points | Wall (ms) | CPU (ms) |\n|---|---|---|---|---|---|')
    for kind, preset, batch, points in CASES:
        if arguments.preset not in (None, preset):
            continue
        network, x = kind(config=preset).eval().to(device), surface_clouds(batch, points, 6).to(device)
        times = []
        for _ in range(1 + arguments.repeats):  # The first call compiles.
            wall, cpu = time.perf_counter(), time.process_time()
            network(x).cpu()
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
        wall, cpu = (1e3 * statistics.median(column) for column in zip(*times[1:], strict=True))
        weights = sum(parameter.numel() for parameter in network.parameters()) / 1e6
        print(f'| {preset} | {weights:.2f} | {batch} | {points} | {wall:.1f} | {cpu:.1f} |')


if __name__ == '__main__':
    main()
