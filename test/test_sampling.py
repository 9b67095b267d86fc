"""Both forms of each sampling kernel against one plain reference."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from point_perception.errors import InputError
from point_perception.geometry.sampling import canonical_order, farthest_points, nearest_in_ball, take_rows

needs_triton = pytest.mark.skipif(find_spec('triton') is None, reason='needs Triton')


def squared_distances(xyz, centre):
    dx, dy, dz = (xyz - centre).T
    return dx * dx + dy * dy + dz * dz


def plain_farthest(xyz, count):
    rows = [0]
    while len(rows) < count:
        rows.append(np.min([squared_distances(xyz, xyz[row]) for row in rows], 0).argmax())
    return rows


def plain_nearest(xyz, centre, radius, count):
    squared = squared_distances(xyz, centre)
    rows = [row for row in np.argsort(squared, kind='stable') if squared[row] <= np.float32(radius**2)][:count]
    spare = count - len(rows)
    return rows + [-1] * spare, [*squared[rows], *[np.inf] * spare]


def check_kernels(device):
    """Scattered clouds and lattices full of ties and duplicates, from one point to more than a Triton tile."""
    random = np.random.default_rng(0)
    for n in (1, 5, 70, 1100):
        points = np.stack([random.normal(size=(n, 4)), random.integers(-2, 3, (n, 4)) / 2]).astype(np.float32)
        xyz = points[..., :3]
        centres = np.concatenate([xyz[:, -2:], np.full((2, 1, 3), 9, np.float32)], 1)
        on_device, centres_on_device = torch.from_numpy(points).to(device), torch.from_numpy(centres).to(device)

        ordered = on_device[:, :300]
        assert canonical_order(ordered).tolist() == [np.lexsort(cloud[:300].T[::-1]).tolist() for cloud in points]
        assert farthest_points(on_device[..., :3], 12).tolist() == [plain_farthest(cloud, 12) for cloud in xyz]
        for radius in (0.5, np.inf):
            rows, squared = nearest_in_ball(on_device[..., :3], centres_on_device, radius, 9)
            for cloud, centre in np.ndindex(centres.shape[:2]):
                expected = plain_nearest(xyz[cloud], centres[cloud, centre], radius, 9)
                assert (rows[cloud, centre].tolist(), squared[cloud, centre].tolist()) == expected


def compile_for_hopper():
    import triton
    from triton.backends.compiler import GPUTarget

    from point_perception.geometry.cuda import sampling

    types = dict.fromkeys(['points', 'xyz', 'centres', 'streamed_gaps'], '*fp32') | {'squared_radius': 'fp32'}
    types |= dict.fromkeys(['order', 'chosen', 'nearest'], '*i64')
    for kernel in (sampling.rank_kernel, sampling.farthest_kernel, sampling.nearest_kernel):
        constants = {name: getattr(sampling, name) for name in kernel.arg_names if name.isupper()}
        signature = {name: 'constexpr' if name in constants else types.get(name, 'i32') for name in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, target=GPUTarget('cuda', 90, 32)).asm['cubin']


def run_apart(call, **environment):
    """Triton reads TRITON_INTERPRET once, on import."""
    here = Path(__file__)
    script = f'import runpy; runpy.run_path({str(here)!r}){call}'
    subprocess.run([sys.executable, '-c', script], env=os.environ | environment, cwd=here.parents[1], check=True)


def test_cpu_kernels_match_the_reference():
    check_kernels('cpu')


@needs_triton
def test_interpreted_triton_kernels_match_the_reference():
    run_apart("['check_kernels']('cpu')", TRITON_INTERPRET='1', POINT_PERCEPTION_KERNELS='triton')


@needs_triton
def test_triton_kernels_compile_for_an_h100():
    run_apart("['compile_for_hopper']()", TRITON_INTERPRET='0')


@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
def test_gpu_kernels_match_the_reference():
    check_kernels('cuda')


def test_take_rows_stays_within_each_cloud():
    values = torch.arange(12.0).view(2, 3, 2)
    assert take_rows(values, torch.tensor([[[2, 0]], [[1, 1]]])).tolist() == [[[[4, 5], [0, 1]]], [[[8, 9], [8, 9]]]]


@pytest.mark.parametrize(
    ('call', 'cause'),
    [
        (lambda: canonical_order(torch.zeros(4, 3)), r'not \(4, 3\)'),
        (lambda: farthest_points(torch.zeros(1, 0, 3), 2), 'at least one point'),
        (lambda: farthest_points(torch.zeros(1, 4, 2), 2), r'\(batch, points, 3\)'),
        (lambda: farthest_points(torch.zeros(1, 4, 3), 0), 'count must be positive'),
        (lambda: nearest_in_ball(torch.zeros(1, 4, 3), torch.zeros(1, 4, 3), np.nan, 2), 'radius must be positive'),
        (lambda: nearest_in_ball(torch.zeros(1, 4, 3), torch.zeros(2, 4, 3), 1, 2), 'centres holds 2'),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
