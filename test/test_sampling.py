"""Both forms of each sampling kernel against one plain reference."""

import numpy as np
import pytest
import torch

from point_perception.errors import InputError
from point_perception.geometry.sampling import canonical_order, farthest_points, nearest_in_ball, take_rows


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


def test_kernels_match_the_reference(device):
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
