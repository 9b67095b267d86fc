"""Both forms of each event kernel against its definition, written out plainly."""

import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

from point_perception.errors import InputError
from point_perception.geometry import event_layout as layout
from point_perception.geometry.backend import kernels
from point_perception.geometry.events import RecentEvents
from point_perception.models import VecKM
from point_perception.models.flow_network import SPACE_FREQUENCIES, FlowNetwork, FlowNetworkConfig, space_waves
from point_perception.models.streaming_veckm import StreamingVecKM
from point_perception.pipelines.events import Events

SENSOR = layout.Sensor(37, 18)


def random_events(count, span_us):
    """With equal times, a hot pixel, events outside the sensor, and both crowded and lonely pixels."""
    rng = np.random.default_rng(0)
    x, y = (rng.random(count) ** 3 * (SENSOR.width + 2)).astype(int), rng.integers(SENSOR.height + 1, size=count)
    x[::9], y[::9] = 2, 3
    return Events.of(np.sort(rng.random(count) ** 3 * span_us) // 50 * 50, x, y, rng.integers(2, size=count))


def plain_encoding(events, j):
    """VecKM's sum of exp(i (x_k - x_j) A) over event j's neighbours, and its time scale."""
    t, x, y, polarity = (column.astype(int) for column in events)
    found = []  # of (dt, dx, dy, whether the polarity differs)
    for dx, dy in layout.DISC:
        for differs in (0, 1):
            there = (x == x[j] + dx) & (y == y[j] + dy) & (polarity == polarity[j] ^ differs)
            there = np.flatnonzero(there & (x < SENSOR.width) & (y < SENSOR.height))
            for k in (*there[there < j][-layout.PAST :], *there[there > j][:1]):
                if -layout.MEMORY_US <= t[k] - t[j] <= layout.LOOKAHEAD_US:
                    found.append((t[k] - t[j], dx, dy, differs))
    nearest = np.array([min(abs(f[0]) for f in found if f[1:3] == pixel) for pixel in {f[1:3] for f in found}])
    enough = (span for span in layout.SPANS_US if (nearest <= span).sum() >= max(0.4 * len(nearest) - 1e-9, 1))
    scale = 2 * next(enough, layout.SPANS_US[-1])
    encoding = np.zeros((2, len(layout.TIME_FREQUENCIES), len(SPACE_FREQUENCIES)), complex)
    for dt, dx, dy, differs in found:
        angle = np.arctan(dt / scale)
        phase = angle * np.array(layout.TIME_FREQUENCIES)[:, None] + SPACE_FREQUENCIES.numpy() @ [dx, dy]
        encoding[differs] += np.cos(angle) * np.exp(1j * phase) / len(layout.DISC) ** 0.5
    return np.stack([encoding.real, encoding.imag], 2).ravel(), scale


@pytest.mark.parametrize(('dtype', 'tolerance'), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2)])
def test_time_waves_give_the_veckm_sum_across_calls(device, dtype, tolerance):
    events, recent = random_events(1500, 1_200_000), RecentEvents(SENSOR, torch.device(device))
    inside = (events.x < SENSOR.width) & (events.y < SENSOR.height)
    for first, last, origin_us in ((0, 700, 0), (700, 705, 0), (705, 1500, 9000)):
        recent.move_origin(origin_us)
        t, keys = torch.from_numpy(events.take(slice(first, None)).packed(SENSOR, origin_us)).to(device)
        rows = np.flatnonzero(inside[first:last])[::23]
        ((waves, scales),) = recent.waves(t, keys, last - first, torch.tensor(rows, device=device), dtype)
        encodings, expected_scales = zip(*(plain_encoding(events, first + row) for row in rows), strict=True)
        assert scales.tolist() == list(expected_scales)
        np.testing.assert_allclose(waves[: len(rows)].cpu().float() @ space_waves().T, encodings, atol=tolerance)


def test_pooling_solves_the_weighted_least_squares(device):
    events, rng = random_events(600, 2.9 * layout.TICK_US), np.random.default_rng(1)
    outputs, scales = rng.normal(size=(events.size, 4)).astype('f4'), rng.uniform(1e3, 1e4, events.size).astype('f4')
    outputs[events.x < 24, 1] *= 0.05  # one edge direction on the left
    t, keys = torch.from_numpy(events.packed(SENSOR, -700)).to(device)
    sums = torch.zeros(4, layout.SUMS, *SENSOR.cells, dtype=torch.float64, device=device)
    form = kernels('motion', t)
    local = form.gather(*(torch.tensor(a, device=device) for a in (outputs, scales)), t, keys, 700, SENSOR, sums)
    found = form.solve(local, torch.cat([sums[:1], sums]).float()).cpu().numpy()

    inside = (events.x < SENSOR.width) & (events.y < SENSOR.height)
    assert np.isnan(found[~inside, :4]).all() and not found[~inside, 4].any()
    events, outputs, scales, found = events.take(inside), outputs[inside].astype(float), scales[inside], found[inside]
    normal = outputs[:, :2] / np.linalg.norm(outputs[:, :2], axis=1, keepdims=True)
    speed, confidence = np.exp(outputs[:, 2]) * 1e6 / scales, 1 / (1 + np.exp(-outputs[:, 3]))
    place = np.array([events.t_us / layout.TICK_US, events.y / layout.CELL, events.x / layout.CELL])
    terms = (
        ((confidence**3 + layout.LEAST_WEIGHT) / speed)[:, None, None]
        * normal[:, :, None]
        * np.c_[normal, speed][:, None]
    )
    grid = np.zeros((4, *SENSOR.cells, 2, 3))
    np.add.at(grid, tuple((place + np.array([[0], [0.5], [0.5]])).astype(int)), terms)
    read = np.stack([map_coordinates(grid[..., i, k], place, order=1) for i, k in np.ndindex(2, 3)], 1).reshape(
        -1, 2, 3
    )
    read /= (read[:, 0, 0] + read[:, 1, 1])[:, None, None]
    optical = np.linalg.solve(read[:, :, :2] + layout.RIDGE * np.eye(2), read[:, :, 2:])[..., 0]
    pooled = (optical * normal).sum(1)
    say = layout.OWN_SAY * confidence**3 * ((speed - pooled) ** 2 / (speed**2 + pooled**2) + layout.LEAST_DISSENT)
    blended = (say * speed + (1 - confidence) ** 2 * pooled) / (say + (1 - confidence) ** 2)
    optical[4 * np.linalg.det(read[:, :, :2]) < layout.LEAST_SPREAD] = np.nan
    assert 0.1 < np.isnan(optical).mean() < 0.9
    np.testing.assert_allclose(found, np.c_[normal * blended[:, None], optical, confidence], rtol=2e-3, atol=0.02)


def test_folding_keeps_the_networks_function():
    torch.manual_seed(0)
    network, waves = FlowNetwork(FlowNetworkConfig()), torch.randn(64, layout.WAVE_COLUMNS)
    network(3 * waves + 1)  # gives BatchNorm something to fold
    torch.testing.assert_close(network.eval().folded(torch.float32)(waves), network(waves), atol=1e-5, rtol=1e-4)


@pytest.fixture
def talk():
    """A linear VecKM, and events late in a long run."""
    torch.manual_seed(0)
    txy = torch.rand(600, 3, dtype=torch.float64) * 2
    txy[:, 0] = txy[:, 0].sort().values + 1e5
    return VecKM(32, radius=1.0, form='linear', linear_rank=256), txy


def test_the_running_sum_agrees_with_the_batch_form(talk):
    encoder, txy = talk
    stream = StreamingVecKM(encoder)
    causal = torch.cat([stream.push(part) for part in txy.split([1, 0, 300, 299])])
    torch.testing.assert_close(stream.encode(txy), encoder(txy), atol=1e-3, rtol=0)
    for last in (0, 17, 300, 599):
        torch.testing.assert_close(causal[last], encoder(txy[: last + 1])[-1], atol=1e-3, rtol=0)


def test_old_events_fade_out_of_the_running_sum(talk):
    encoder, txy = talk
    stream = StreamingVecKM(encoder, fade_time=0.2)
    found = torch.cat([stream.push(part) for part in txy.split(299)])
    a, b = (torch.exp(1j * (txy @ matrix.double())) for matrix in (encoder.frequencies, encoder.adjacency_frequencies))
    running = 0
    for i, gap in enumerate(txy[:, 0].diff(prepend=txy[:1, 0])):
        running = running * torch.exp(-gap / 0.2) + torch.outer(b[i].conj(), a[i])
        expected = b[i] @ running / a[i]
        assert (found[i] - expected * 32**0.5 / expected.norm()).abs().max() < 1e-3
    with pytest.raises(InputError, match='time order'):
        stream.push(txy[:1])
