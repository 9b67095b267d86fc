"""Scores the flow on clips with a known optical flow: python benchmarks/flow_accuracy.py FOLDER [WEIGHTS]

Each .npz holds t (us), x, y, p, width, height, flow (px/s) and, if only some events count, valid.
"""

import sys
from pathlib import Path

import numpy as np

from point_perception.pipelines.flow import FlowEstimator
from point_perception.training.flow_metrics import score_flow

# The lower median PEE of two peers: the VecKM authors' real-time network and a 7 x 7 plane fit.
BETTER_PEER = {
    'davis346_aprilgrid_bag': 17,
    'ecd_boxes_13s': 224,
    'ecd_boxes_49s': 203,
    'ecd_dynamic_17s': 55,
    'ecd_poster_51s': 1150,
    'ecd_shapes_00s': 13,
    'ecd_shapes_02s': 17,
    'ecd_shapes_43s': 41,
    'mvsec_indoor_flying1_24s': 46,
    'prophesee_spinner': 2014,
}


def main(folder: str, weights: str = 'default') -> None:
    print('| Clip | Speed | PEE mean | PEE median | Better peer | Ratio | Right sign | Kept | Full flow | Its error |')
    print('|---' * 10 + '|')
    ratios, signs = [], []
    for path in sorted(Path(folder).glob('*.npz')):
        clip = np.load(path)
        result = FlowEstimator(clip['width'], clip['height'], weights)(clip['t'], clip['x'], clip['y'], clip['p'])
        valid = clip.get('valid', slice(None))
        score, peer = score_flow(result.take(valid), clip['flow'][valid]), BETTER_PEER.get(path.stem, np.nan)
        ratios.append(score.median_pee / peer)
        signs.append(score.right_sign)
        print(
            f'| {path.stem} | {score.speed:.0f} | {score.mean_pee:.1f} | {score.median_pee:.1f} | {peer} '
            f'| {ratios[-1]:.2f} | {signs[-1]:.1%} | {score.kept:.0%} | {score.full:.0%} | {score.full_error:.0%} |'
        )
    print(f'| Mean | | | | | {np.mean(ratios):.2f} | {np.mean(signs):.1%} | | | |')


if __name__ == '__main__':
    main(*sys.argv[1:])
