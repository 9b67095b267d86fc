import numpy as np
import pytest
import torch

from point_perception.errors import InputError
from point_perception.geometry.cpu import neighbours
from point_perception.models import VecKM


def reference(encoder, xyz, features=None, frequencies=None):
    """The talk's formula in float64, with J written out."""
    xyz = xyz.double() - xyz.detach().double().mean(-2, keepdim=True)
    squared = (xyz[..., :, None, :] - xyz[..., None, :, :]).square().sum(-1)
    radius = encoder.radius
    adjacency = (squared < radius**2).double() if encoder.form == 'ball' else (-2 * squared / radius**2).exp()
    wave = (1j * (xyz @ (encoder.frequencies if frequencies is None else frequencies).double())).exp()
    summed = adjacency.cdouble() @ (wave if features is None else features * wave) / wave
    if features is not None:
        return summed / adjacency.sum(-1, keepdim=True)
    return summed * encoder.dimensions**0.5 / summed.norm(dim=-1, keepdim=True)


def error(result, expected):
    return float((result.detach() - expected.detach()).norm() / expected.detach().norm())


def slab(*shape, device='cpu'):
    return (torch.rand(*shape, 3, dtype=torch.float64) * torch.tensor([4, 4, 0.5])).to(device)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize('form', ['ball', 'gaussian'])
@pytest.mark.parametrize('offset', [0, 1e5])
def test_exact_forms_match_float64(device, form, offset):
    encoder, xyz = VecKM(40, 0.5, form).to(device), slab(500, device=device) + offset
    assert error(encoder(xyz), reference(encoder, xyz)) < 1e-3


def test_a_cloud_many_kilometres_wide_keeps_its_digits(device):
    encoder, xyz = VecKM(16, 0.5).to(device), torch.cat([slab(128, device=device), slab(128, device=device) + 1e5])
    assert error(encoder(xyz), reference(encoder, xyz)) < 1e-3


@pytest.mark.parametrize('points', [1, 2, 63, 65])
def test_clouds_in_a_batch_do_not_see_each_other(device, points):
    encoder, xyz = VecKM(16, 1.0).to(device), slab(2, 3, points, device=device).float()
    assert error(encoder(xyz), reference(encoder, xyz)) < 1e-3


@pytest.mark.parametrize('form', ['ball', 'gaussian'])
@pytest.mark.parametrize('carrying', [False, True])
def test_values_and_gradients_match_autograd_on_the_formula(device, form, carrying):
    encoder, xyz = VecKM(12, 0.8, form).to(device), slab(2, 70, device=device).requires_grad_()
    features = torch.randn(2, 70, 12, dtype=torch.cfloat, device=device, requires_grad=True) if carrying else None
    inputs = [xyz, encoder.frequencies.requires_grad_(), *[features] * carrying]
    probe = torch.randn(2, 70, 12, dtype=torch.cfloat, device=device)
    results = encoder(xyz, features), reference(encoder, xyz, features)
    assert error(*results) < 1e-3
    ours, expected = (torch.autograd.grad((result * probe).real.sum(), inputs) for result in results)
    assert max(map(error, ours, expected)) < 2e-3


@pytest.mark.parametrize('carrying', [False, True])
def test_linear_form_tends_to_the_gaussian(carrying):
    xyz = (slab(2, 200) + 1e5).requires_grad_()
    features = torch.randn(2, 200, 16) if carrying else None
    encoders = [VecKM(16, 1.0, 'linear', linear_rank=rank) for rank in (256, 16384)]
    coarse, fine = (error(encoder(xyz, features), reference(encoder, xyz, features)) for encoder in encoders)
    assert fine < 0.06 and fine < coarse / 4
    assert torch.autograd.grad(encoders[0](xyz, features).real.sum(), xyz)[0].abs().sum() > 0


def test_dense_clouds_go_a_slab_at_a_time(monkeypatch):
    monkeypatch.setattr(neighbours, '_SLAB_CANDIDATES', 300)
    encoder, xyz = VecKM(16, 1.0, 'gaussian'), slab(400)
    assert error(encoder(xyz), reference(encoder, xyz)) < 1e-3


def test_a_real_scan_matches_float64_point_by_point(real_scan):
    xyz = torch.from_numpy(real_scan[:, :3]).double()
    xyz += 1e-4 * torch.rand_like(xyz) + 1e5  # off the 1 cm grid, where many pairs tie with the radius
    encoder = VecKM(32, 0.5)
    encoded = encoder(xyz)
    for row in np.random.default_rng(0).integers(len(xyz), size=30):
        offsets = xyz - xyz[row]
        summed = (1j * (offsets[offsets.norm(dim=1) < 0.5] @ encoder.frequencies.double())).exp().sum(0)
        assert error(encoded[row], summed * 32**0.5 / summed.norm()) < 1e-3


def test_an_empty_cloud_gives_no_rows():
    assert VecKM(16)(torch.zeros(2, 0, 3)).shape == (2, 0, 16)


@pytest.mark.parametrize(
    ('call', 'cause'),
    [
        (lambda: VecKM(16)(torch.zeros(5, 4)), 'shape'),
        (lambda: VecKM(16)(torch.zeros(5, 3), torch.zeros(5, 8)), 'features of shape'),
        (lambda: VecKM(16)(torch.tensor([[0, 0, 0], [torch.nan, 0, 0]])), 'NaN'),
        (lambda: VecKM(16)(torch.tensor([[0, 0, 0], [1e30, 0, 0]])), 'far'),
        (lambda: VecKM(radius=0), 'positive radius'),
        (lambda: VecKM(form='box'), 'Unknown VecKM form'),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
