"""An event camera that watches moving textures and shapes, with the flaws of real pixels."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from point_perception.geometry.cpu.arrays import Array
from point_perception.pipelines.events import Events
from point_perception.training.event_textures import SIZE, log_uniform, random_cutout, random_texture

_STEP_PX = 0.25  # of motion between two rendered frames
_MOST_EVENTS_A_PIXEL = 40


class SimulatedClip(NamedTuple):
    events: Events
    flow: NDArray[np.float32]  # (n, 2), the true optical flow in px/s
    normal: NDArray[np.float32]  # (n, 2), unit vectors across the edge and with the motion; zero for noise


class _Pixels(NamedTuple):
    """Times are in steps."""

    thresholds: Array  # (2, height, width), OFF and ON
    threshold_noise: float
    refractory: float
    lag: float  # of the photoreceptor
    dark_lag: float  # how much slower it is in the dark


class EventSimulator:
    def __init__(self, seed: int, textures: int = 24) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._textures = [random_texture(rng) for _ in range(textures)]
        self._cutouts = [random_cutout(rng) for _ in range(textures // 4 + 1)]

    def renew_a_texture(self) -> None:
        self._textures = [*self._textures[1:], random_texture(self._rng)]

    def clip(
        self, width: int, height: int, speed: float | None = None, travel_px: float | None = None, ideal: bool = False
    ) -> SimulatedClip:
        """A random scene that moves at about `speed` px/s. An `ideal` camera has no noise and no lag."""
        rng = self._rng
        speed = speed or log_uniform(rng, 12, 6000 if rng.random() < 0.7 else 25_000)
        step_us = 1e6 * _STEP_PX / speed
        pixels = self._pixels(width, height, step_us, ideal)
        settling = int(6 + 2 * pixels.lag)  # a recording starts with its pixels in mid-flight
        steps = settling + int((travel_px or log_uniform(rng, 2.5, 30)) / _STEP_PX)
        layers = 1 + (rng.random() < 0.25)
        textures = np.stack([self._texture(ideal) for _ in range(layers)])
        paces = 1, log_uniform(rng, 0.4, 2)
        maps = np.stack([self._motion(steps, (width + 1j * height) / 2, pace) for pace in paces[:layers]])
        cutout = self._cutouts[rng.integers(len(self._cutouts))]
        records = _watch(textures, cutout, maps, *pixels, rng.integers(2**31))
        if not ideal:
            records = self._spoil(records, maps[0], width, height, step_us)
        records = records[(records[:, 0] >= settling) & (records[:, 0] < steps - 1)]
        t_us = self._read_out((records[:, 0] - settling) * step_us, records[:, 2], height, ideal)
        order = np.argsort(t_us, kind='stable')
        records = records[order]
        events = Events.of(t_us[order], records[:, 1], records[:, 2], records[:, 3])
        return SimulatedClip(events, (records[:, 4:6] * 1e6 / step_us).astype('f4'), records[:, 6:].astype('f4'))

    def _texture(self, ideal: bool) -> Array:
        """In contrast thresholds."""
        contrast = log_uniform(self._rng, 1.5, 8 if ideal or self._rng.random() < 0.8 else 30)
        texture = self._textures[self._rng.integers(len(self._textures))]
        return (texture - texture.mean()) * np.float32(contrast * self._rng.choice([-1, 1]))

    def _motion(self, steps: int, centre: complex, pace: float) -> Array:
        """(steps, 2): pixel z sees the texel a z + b. The picture drifts, swerves, turns back, spins and zooms."""
        rng, step = self._rng, np.arange(steps)
        square = rng.random() < 0.1  # edges along the pixel grid fire whole rows at once
        heading, turn = np.pi / 2 * (rng.integers(4, size=2) if square else rng.uniform(0, 4, 2))
        swerve, spin = (rng.normal(size=(2, 2)) @ [1, 1j]) * (rng.random(2) < 0.5) * (not square)
        velocity = pace * _STEP_PX * np.exp(1j * heading + 0.5 * swerve * (step - steps / 2) / max(steps, 80))
        if rng.random() < 0.25:  # a hand that slows down and turns back
            velocity *= np.cos(np.pi * (step * _STEP_PX / log_uniform(rng, 6, 40) + rng.random()))
        a = log_uniform(rng, 1.4, 2.8) * np.exp(1j * turn + spin * step * pace * _STEP_PX / (6 * abs(centre)))
        return np.stack([a, rng.uniform(0, SIZE, 2) @ [1, 1j] - a * centre - np.cumsum(a * velocity)], 1)

    def _pixels(self, width: int, height: int, step_us: float, ideal: bool) -> _Pixels:
        rng = self._rng
        if ideal:
            return _Pixels(np.ones((2, height, width)), 0.0, 0.0, 0.0, 0.0)
        mismatch = rng.uniform(0.02, 0.25) * (rng.normal(size=(height, width)) + rng.normal(size=(2, height, width)))
        thresholds = np.exp(mismatch / 1.4 + rng.normal(0, 0.2, (2, 1, 1)))
        refractory = min(log_uniform(rng, 2, 3000) / step_us, log_uniform(rng, 1, 12))
        lag = min(log_uniform(rng, 20, 6000) / step_us, log_uniform(rng, 1, 14))
        return _Pixels(thresholds, rng.uniform(0, 0.2), refractory, lag, rng.uniform(0, 0.3))

    def _spoil(self, records: Array, maps: Array, width: int, height: int, step_us: float) -> Array:
        """Lose and delay events, and add background noise and hot pixels."""
        rng, steps = self._rng, len(maps)
        records = records[rng.random(len(records)) > 0.6 * rng.random() ** 3]
        records[:, 0] += rng.exponential(log_uniform(rng, 0.05, 2.5), len(records))
        rate_a_step = min(log_uniform(rng, 0.03, 10) * step_us / 1e6, 0.01) + log_uniform(rng, 1e-5, 2e-3)
        places = rng.integers([width, height, 2], size=(rng.poisson(rate_a_step * steps * width * height), 3))
        hot = rng.integers([width, height, 2], size=(rng.poisson(2e-4 * width * height), 3))
        places = np.concatenate([places, hot.repeat(int(log_uniform(rng, 5, 200)), 0)])
        noise = np.zeros((len(places), records.shape[1]))
        noise[:, 0], noise[:, 1:4] = rng.uniform(1, steps, len(places)), places
        step, z = noise[:, 0].astype(int), places[:, 0] + 1j * places[:, 1]
        flow = _flow.py_func(maps[step - 1].T, maps[step].T, z)
        noise[:, 4], noise[:, 5] = flow.real, flow.imag
        return np.concatenate([records, noise])

    def _read_out(self, t_us: Array, y: Array, height: int, ideal: bool) -> Array:
        """A busy sensor stamps a whole row at once, when its turn comes."""
        if not ideal and self._rng.random() < 0.4:
            period_us = min(log_uniform(self._rng, 10, 1000), t_us.max(initial=1) / 8)
            turn = (self._rng.random(height) if self._rng.random() < 0.5 else np.arange(height) / 200)[y.astype(int)]
            t_us = (np.ceil(t_us / period_us - turn) + turn) * period_us
        return t_us.round().astype(np.int64)


@numba.njit(cache=True)
def _flow(before: Array, after: Array, z: Array) -> Array:
    """Where the texel that pixel z saw has gone in one step, less z."""
    return (before[0] * z + before[1] - after[1]) / after[0] - z


@numba.njit(cache=True, fastmath=True, inline='always')
def _sample(picture: Array, texel: complex) -> float:
    left, top = int(np.floor(texel.real)), int(np.floor(texel.imag))
    across, down = texel.real - left, texel.imag - top
    x0, x1, y0, y1 = left & (SIZE - 1), (left + 1) & (SIZE - 1), top & (SIZE - 1), (top + 1) & (SIZE - 1)
    upper = picture[y0, x0] + across * (picture[y0, x1] - picture[y0, x0])
    return upper + down * (picture[y1, x0] + across * (picture[y1, x1] - picture[y1, x0]) - upper)


@numba.njit(cache=True, fastmath=True)
def _watch(
    textures: Array, cutout: Array, maps: Array,
    thresholds: Array, threshold_noise: float, refractory: float, lag: float, dark_lag: float, seed: int,
) -> Array:  # fmt: skip
    """Rows of time in steps, x, y, polarity, flow in pixels a step, and normal."""
    np.random.seed(seed)
    height, width = thresholds.shape[1:]
    records, count = np.empty((_MOST_EVENTS_A_PIXEL * height * width, 8)), 0
    seen, covered = np.zeros((height + 2, width + 2)), np.zeros((height + 2, width + 2))  # a margin for gradients
    reference, awake_at = np.zeros((height, width)), np.zeros((height, width))
    for step in range(maps.shape[1]):
        before = seen.copy()
        for y in range(height + 2):
            for x in range(width + 2):
                z, cover = complex(x - 1, y - 1), 0.0
                light = _sample(textures[0], maps[0, step, 0] * z + maps[0, step, 1])
                if len(maps) > 1:
                    texel = maps[1, step, 0] * z + maps[1, step, 1]
                    cover = _sample(cutout, texel)
                    light += cover * (_sample(textures[1], texel) - light)
                share = 1 / (1 + lag * min(max(1 - dark_lag * light, 0.3), 3)) if step else 1.0
                seen[y, x] += share * (light - seen[y, x])
                covered[y, x] += share * (cover - covered[y, x])
        for y in range(height):
            for x in range(width):
                old, new = before[y + 1, x + 1], seen[y + 1, x + 1]
                if step == 0:
                    reference[y, x] = new + (threshold_noise > 0) * np.random.uniform(-0.7, 0.7)
                    continue
                while awake_at[y, x] < step and count < len(records):
                    if awake_at[y, x] > 0:  # what changes in the refractory time is lost
                        reference[y, x], awake_at[y, x] = old + (new - old) * (awake_at[y, x] - step + 1), 0
                    on = int(new > reference[y, x])
                    level = reference[y, x] + (2 * on - 1) * thresholds[on, y, x]
                    if (new - level) * (2 * on - 1) < 0:
                        break
                    t = step - 1 + min(max((level - old) / (new - old + 1e-12), 0), 1)
                    noise = np.random.normal(0, threshold_noise)
                    reference[y, x] = level + noise
                    if refractory > 0.05:
                        awake_at[y, x] = t + refractory * (1 + abs(noise))
                    layer = int(covered[y + 1, x + 1] > 0.02)
                    flow = _flow(maps[layer, step - 1], maps[layer, step], complex(x, y))
                    normal = 1e-12j
                    for dy in range(3):
                        for dx in range(3):  # Sobel
                            weight = 1 + (dx == 1 or dy == 1)
                            normal += weight * complex(dx - 1, dy - 1) * (seen[y + dy, x + dx] + before[y + dy, x + dx])
                    normal *= (1 if (normal * flow.conjugate()).real > 0 else -1) / abs(normal)
                    records[count] = t, float(x), float(y), float(on), flow.real, flow.imag, normal.real, normal.imag
                    count += 1
    return records[:count]
