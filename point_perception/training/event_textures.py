"""Random pictures for the event simulator. All wrap around at their borders."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

SIZE = 256  # texels, about two to a pixel

Picture = NDArray[np.float32]


def random_texture(rng: np.random.Generator) -> Picture:
    """Log brightness, over a range of about 1, as a lens of some sharpness shows it."""
    draw = (_clouds, _blobs, _shapes, _shapes, _shapes, _tiles)[rng.integers(6)]
    picture = draw(rng)
    if draw is not _clouds and rng.random() < 0.4:
        picture = picture + rng.uniform(0.05, 0.4) * _clouds(rng)
    # The lens blurs light, not its logarithm, which draws an edge's events towards its dark side.
    depth = rng.uniform(0.3, 2.5)
    blurred = gaussian_filter(
        np.exp(depth * picture), log_uniform(rng, 0.6, 2.6 if rng.random() < 0.8 else 8), mode='wrap'
    )
    return (np.log(blurred) / depth).astype(np.float32)


def random_cutout(rng: np.random.Generator) -> Picture:
    """How much a foreground covers, from 0 to 1."""
    covered = _noise(rng, 4, rng.uniform(25, 90)) > rng.uniform(0.2, 1.3)
    return gaussian_filter(covered.astype(np.float32), rng.uniform(0.7, 2), mode='wrap')


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _noise(rng: np.random.Generator, slope: float, longest_wave: float) -> Picture:
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE))
    spectrum = np.fft.rfft2(rng.normal(size=(SIZE, SIZE))) * np.hypot(frequency, 1 / longest_wave) ** -slope
    noise = np.fft.irfft2(spectrum)
    return (noise - noise.mean()) / noise.std()


def _clouds(rng: np.random.Generator) -> Picture:
    return 0.4 * _noise(rng, rng.uniform(0.8, 2), log_uniform(rng, 12, 120))


def _blobs(rng: np.random.Generator) -> Picture:
    return (_noise(rng, rng.uniform(2, 4), log_uniform(rng, 12, 120)) > rng.uniform(0, 1.2)).astype(np.float32)


def _shapes(rng: np.random.Generator) -> Picture:
    """Rectangles, bars and ellipses that fall on top of each other."""
    picture, size = np.zeros((SIZE, SIZE), np.float32), log_uniform(rng, 4, 40)
    aligned, flat = rng.random(2) < 0.3
    for _ in range(int(np.clip(log_uniform(rng, 0.05, 0.6) * (SIZE / size) ** 2, 6, 600))):
        length = min(size * log_uniform(rng, 0.4, 3), SIZE / 3)
        width = length * log_uniform(rng, 0.3, 1) if rng.random() < 0.75 else rng.uniform(0.7, 3)
        span = np.arange(-int(1.42 * length) - 3, int(1.42 * length) + 4)
        angle = rng.integers(2) * np.pi / 2 if aligned else rng.uniform(0, np.pi)
        turned = (span + 1j * span[:, None]) * np.exp(1j * angle)
        along, across = np.abs(turned.real) / length, np.abs(turned.imag) / width
        rows, columns = np.nonzero((np.hypot if rng.random() < 0.3 else np.maximum)(along, across) < 1)
        picture[(rows + rng.integers(SIZE)) % SIZE, (columns + rng.integers(SIZE)) % SIZE] = flat or rng.random()
    return picture


def _tiles(rng: np.random.Generator) -> Picture:
    """Chessboards, random tags and stripes."""
    rows, columns = np.indices((SIZE, SIZE)) // rng.choice([8, 16, 32, 64])
    tag = rng.integers(2, size=(SIZE, SIZE))[rows, columns]
    return ((rows + columns) % 2, tag, rows % 2)[rng.integers(3)].astype(np.float32)
