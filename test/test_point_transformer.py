"""Point Transformer: its sizes, its invariances, its options, and that it learns."""

import json
from dataclasses import asdict

import pytest
import torch
import torch.nn.functional as F

from point_perception.errors import InputError
from point_perception.geometry.backend import fast_dtype
from point_perception.models import point_transformer, set_abstraction
from point_perception.models.attention import Attention
from point_perception.models.layers import for_inference
from point_perception.models.point_transformer import PointTransformerClassifier, PointTransformerSegmenter
from point_perception.models.point_transformer_config import PRESETS, PointTransformerConfig
from point_perception.models.set_abstraction import BallGrouping
from point_perception.models.sortnet import SortNet

OPTIONS = [
    {},
    {'selection': 'fps'},
    {'selection': 'random'},
    {'global_sampling': 'fps'},
    {'global_sampling': 'all'},
    {'global_sampling': 'off'},
    {'grouping': 'veckm'},
    {'grouping': 'veckm', 'global_sampling': 'fps'},
    {'sortnets': 3, 'top_k': 7, 'score_widths': (8, 4), 'width': 32, 'head_widths': ()},
]
both_networks = pytest.mark.parametrize('kind', [PointTransformerClassifier, PointTransformerSegmenter])
every_option = pytest.mark.parametrize('options', OPTIONS, ids=lambda options: '-'.join(map(str, options.values())))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tiny(kind=PointTransformerClassifier, **options):
    return kind(config=PointTransformerConfig.preset('tiny', **options))


def awkward_clouds(n):
    """Scattered points, a lattice of tied distances, duplicates, and near twins whose scores differ in the last bit."""
    scattered = torch.rand(n, 6) * 2 - 1
    lattice = torch.randint(-2, 3, (n, 6)) / 4
    duplicates = scattered[torch.randint(n // 4 + 1, (n,))]
    return torch.stack([scattered, lattice, duplicates, duplicates + 1e-7 * torch.randn(n, 6)])


def shuffled(x):
    rows = torch.rand(x.shape[:2]).argsort()
    return x[torch.arange(len(x))[:, None], rows], rows


@torch.no_grad()
def assert_invariant(network, x):
    logits = network.eval()(x)
    assert logits.isfinite().all() and (logits[0] - logits[1]).abs().max() > 1e-3
    other, rows = shuffled(x)
    expected = logits if logits.ndim == 2 else logits[torch.arange(len(x))[:, None], rows]
    torch.testing.assert_close(network(other), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(torch.cat([network(cloud[None]) for cloud in other]), expected, atol=1e-4, rtol=0)


def generated_shapes(count, n=32):
    """Spheres, cubes and discs of varied size."""
    labels, directions = torch.arange(count) % 3, F.normalize(torch.randn(count, n, 3), dim=-1)
    cubes = directions / directions.abs().amax(-1, keepdim=True)
    shapes = torch.stack([directions, cubes, directions * torch.tensor([1, 1, 0.1])])[labels, torch.arange(count)]
    return shapes * (0.5 + 0.1 * torch.rand(count, 1, 1)), labels


def fit(network, make_batch, steps):
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(steps):
        *inputs, labels = make_batch()
        optimizer.zero_grad()
        F.cross_entropy(network(*inputs).flatten(0, -2), labels.flatten()).backward()
        optimizer.step()
    *inputs, labels = make_batch()
    return (network.eval()(*inputs).argmax(-1) == labels).float().mean()


def test_default_classifier_has_the_released_sizes_and_is_invariant():
    network = PointTransformerClassifier()
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(17.46e6, rel=2e-3)
    assert network.head.layers[0].linear.weight.shape == (512, 16384)
    assert_invariant(network, awkward_clouds(1024)[1:])


@pytest.mark.parametrize('name', PRESETS)
def test_presets_survive_json_and_build(name):
    config = PointTransformerConfig(**json.loads(json.dumps(asdict(PRESETS[name]))))
    assert config == PRESETS[name]
    with torch.device('meta'):
        assert PointTransformerClassifier(config=config).classify.out_features == 40
        assert PointTransformerSegmenter(config=config).classify.out_features == 50


@both_networks
@every_option
def test_logits_depend_on_neither_order_nor_batch(kind, options):
    network = tiny(kind, **options)
    for n in (1, 3, 50):
        assert_invariant(network, awkward_clouds(n))


@pytest.mark.parametrize(('preset', 'n'), [('tiny', 37), ('tiny', 64), ('narrow', 301)])
@torch.no_grad()
def test_scores_are_the_same_to_the_last_bit_anywhere_in_any_batch(preset, n):
    selection, x = PointTransformerClassifier(config=preset).eval().local.selection, torch.randn(35, n, 6)
    together = selection(x[..., :3], x)[0]
    assert torch.equal(selection(x.flip(0)[..., :3], x.flip(0))[0].flip(0), together)
    assert torch.equal(selection(x[17:18, :, :3], x[17:18])[0], together[17:18])


@both_networks
@every_option
def test_every_weight_gets_a_gradient_even_from_a_batch_of_one(kind, options):
    network = tiny(kind, **options)
    (network(torch.rand(1, 1, 6)).sum() + network(torch.rand(1, 20, 6)).square().sum()).backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())
    if network.config.selection == 'score':
        assert network.local.selection.sortnet.score.grad.any()


def test_classifier_learns_and_stays_invariant():
    network = PointTransformerClassifier(3, 3, 'tiny')
    assert fit(network, lambda: generated_shapes(48), steps=70) > 0.9
    assert_invariant(network, awkward_clouds(40)[..., :3])


def test_segmenter_learns_parts_that_depend_on_the_category():
    def halves():
        x, category = generated_shapes(16)[0], torch.arange(16) % 2
        return x, category, (torch.where(category[:, None] == 0, x[..., 0], x[..., 1]) > 0).long()

    network = PointTransformerSegmenter(3, 2, 2, 'tiny')
    assert fit(network, halves, steps=60) > 0.9
    x, category, _ = halves()
    assert torch.equal(network(x, category), network(x, F.one_hot(category)))


@both_networks
def test_fast_paths_agree_with_the_plain_one(kind, monkeypatch):
    network, x = kind(config=PointTransformerConfig.preset('narrow', selection='fps')), torch.rand(3, 400, 6)
    network(x)  # Moves BatchNorm's statistics off the identity.
    plain = network.eval()(x).detach()
    with torch.no_grad():
        torch.testing.assert_close(network(x), plain, atol=1e-4, rtol=0)
        torch.testing.assert_close(for_inference(network, torch.float32)(x), plain, atol=1e-4, rtol=0)
        torch.testing.assert_close(for_inference(network, fast_dtype(x.device))(x).float(), plain, atol=0.15, rtol=0)
        monkeypatch.setattr(point_transformer, '_CPU_BLOCK_VALUES', 1)
        monkeypatch.setattr(set_abstraction, 'uses_triton', lambda _: True)  # A GPU's fixed-shape grouping
        torch.testing.assert_close(network(x), plain, atol=1e-4, rtol=0)
        with torch.autocast('cpu', torch.bfloat16):
            torch.testing.assert_close(network(x).float(), plain, atol=0.15, rtol=0)


@both_networks
@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
def test_invariant_on_a_gpu(kind):
    assert_invariant(kind().cuda(), awkward_clouds(1024).cuda())


def test_grouping_is_the_maximum_over_each_balls_nearest_points():
    grouping, xyz, features = (
        BallGrouping(2, [0.3, 0.6], [9, 4], [[8, 5], [7]]),
        torch.rand(2, 30, 3),
        torch.rand(2, 30, 2),
    )
    chosen = torch.tensor([[4, 9], [0, 29]])
    grouping(xyz, features, chosen)
    result = grouping.eval()(xyz, features, chosen)
    for cloud, slot in ((0, 0), (0, 1), (1, 0), (1, 1)):
        offsets, expected = xyz[cloud] - xyz[cloud, chosen[cloud, slot]], []
        for scale in grouping.scales:
            distances, rows = offsets.norm(dim=1).topk(scale.neighbours, largest=False)
            rows = rows[distances <= scale.radius]
            h = scale.norm(scale.from_features(features[cloud, rows]) + scale.from_offset(offsets[rows] / scale.radius))
            for layer in scale.feed.layers:
                h = layer.norm(layer.linear(h.relu()))
            expected.append(h.relu().amax(0))
        torch.testing.assert_close(result[cloud, slot], torch.cat(expected))


def test_attention_is_torchs_encoder_layer():
    ours, theirs = Attention(8, 2, 16), torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    theirs.self_attn.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight])
    theirs.self_attn.in_proj_bias.data = torch.cat([ours.query.bias, ours.key_value.bias])
    theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = ours.merge, ours.feed[0], ours.feed[2]
    x = torch.randn(2, 5, 8)
    torch.testing.assert_close(ours(x), theirs(x))


def test_sortnet_ranks_best_first_and_starts_over():
    scores, rows = (result.view(2, 5) for result in SortNet(4, nets=2, k=5, hidden=(8, 6))(torch.randn(1, 3, 4)))
    assert (scores[:, :3].diff() <= 0).all() and rows[:, :3].sort().values.tolist() == [[0, 1, 2]] * 2
    assert torch.equal(rows[:, 3:], rows[:, :2])


@both_networks
def test_selected_points_are_rows_of_the_input(kind):
    network, x = tiny(kind).eval(), torch.rand(1, 40, 6)
    other, _ = shuffled(x)
    assert network.selected_points(x).shape == (1, 2, 4)
    assert torch.equal(x[0, network.selected_points(x)], other[0, network.selected_points(other)])


@both_networks
def test_an_empty_batch_and_float64_are_accepted(kind):
    network, x = tiny(kind).eval(), torch.rand(2, 9, 6)
    assert network(x[:0]).shape == (0, *network(x).shape[1:])
    assert network.selected_points(x[:0]).shape == (0, 2, 4)
    assert torch.equal(network(x.double()), network(x))


@pytest.mark.parametrize(
    ('call', 'cause'),
    [
        (lambda: tiny()(torch.zeros(2, 6, 10)), r'\(batch, points, 6\).*not \(2, 6, 10\)'),
        (lambda: tiny()(torch.zeros(2, 0, 6)), 'at least one point'),
        (lambda: tiny()(torch.zeros(2, 5, 6).numpy()), 'not ndarray'),
        (lambda: tiny()(torch.rand(2, 5, 6).index_fill(1, torch.tensor(3), torch.nan)), 'NaN'),
        (lambda: tiny(PointTransformerSegmenter)(torch.zeros(1, 5, 6), torch.tensor([16])), 'has 16 categories'),
        (lambda: tiny(PointTransformerSegmenter)(torch.zeros(1, 5, 6), torch.zeros(1, 4)), r'\(1, 16\) one-hot'),
        (lambda: tiny(PointTransformerSegmenter, heads=2, reduced_width=5), 'reduced_width'),
        (lambda: PointTransformerClassifier(2, config='tiny'), 'in_features=2'),
        (lambda: PointTransformerClassifier(47, config='tiny'), 'must exceed'),
        (lambda: PointTransformerClassifier(config='huge'), 'Use one of released'),
        (lambda: tiny(k=3), 'no setting k'),
        (lambda: tiny(top_k=0), 'top_k needs a positive int'),
        (lambda: tiny(selection='best'), 'one of score, fps, random'),
        (lambda: tiny(heads=5), 'multiple of heads'),
        (lambda: tiny(head_dropout=1), 'probability'),
        (lambda: tiny(input_widths=()), 'at least one entry'),
        (lambda: tiny(radii=((0.1, 0.2),)), 'same scales'),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
