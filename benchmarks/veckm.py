"""VecKM's time and memory against the number of points: python benchmarks/veckm.py SCAN [FORM]"""

import sys

import torch
from timing import median_ms, peak_mb

from point_perception import read_cloud
from point_perception.geometry.backend import choose_device
from point_perception.models import VecKM


def main(path, form='ball'):
    device = choose_device('auto')
    scan, encoder = torch.from_numpy(read_cloud(path).xyz).to(device), VecKM(256, 0.5, form).to(device)
    encoder(scan[:100])
    before = peak_mb(device)
    print(f'{device}, {form}\n| Points | ms | Added peak (MB) |')
    for copies in (1, 3, 10):  # side by side, so that the density stays the scan's
        xyz = torch.cat([scan + scan.new_tensor([200 * copy, 0, 0]) for copy in range(copies)])
        ms = median_ms(encoder, [xyz], repeats=3)
        print(f'| {len(xyz):,} | {ms:.1f} | {peak_mb(device) - before:.0f} |')


if __name__ == '__main__':
    main(*sys.argv[1:])
