"""Time and memory of every pipeline on degenerate input, beside an ordinary scan.

python benchmarks/extremes.py SCAN [--device auto]
"""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from point_perception import FlowEstimator, LidarClassifier, NormalEstimator, read_cloud

SENSOR = (640, 480)


def uniform(low: list[float], high: list[float], count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(low, high, (count, len(low)))


def ground() -> np.ndarray:
    return uniform([-30, -30, -1.8], [30, 30, -1.79], 100_000).astype(np.float32)


CLOUDS = {
    'a million identical': lambda: np.tile(np.float32([5, 1, 0]), (10**6, 1)),
    'an outlier at 1e30': lambda: np.r_[ground(), np.float32([[1e30, 0, 0]])],
    'all ground': ground,
}
# Each is t_us, x, y and polarity.
EVENTS = {
    'a million identical': lambda: np.full((4, 10**6), 9),
    'an outlier in time': lambda: np.c_[np.r_[: 10**5, 1e18], uniform([0, 0, -1], [639, 479, 1], 10**5 + 1)].T,
    'all pixels at once': lambda: np.indices((1, *SENSOR, 1)).reshape(4, -1),
}


def cost(pipeline: Callable[..., Any], *arguments: Any) -> tuple[Any, float, float]:
    """The result, the milliseconds, and how many megabytes the process grew by at its peak."""

    def peak_mb() -> float:
        return int(re.findall(r'VmHWM:\s*(\d+)', Path('/proc/self/status').read_text())[0]) / 1024

    Path('/proc/self/clear_refs').write_text('5')  # the peak starts again from the present size
    before_mb, began = peak_mb(), time.perf_counter()
    result = pipeline(*arguments)
    return result, 1000 * (time.perf_counter() - began), peak_mb() - before_mb


@click.command(help=__doc__.splitlines()[0])
@click.argument('scan', type=click.Path(exists=True, path_type=Path))
@click.option('--device', default='auto')
def main(scan: Path, device: str) -> None:
    clouds = {scan.name: [read_cloud(scan).points], **{name: [make()] for name, make in CLOUDS.items()}}
    print('| Pipeline | Input | ms | More MB |\n|---|---|---|---|')
    for pipeline, inputs in (
        (LidarClassifier(device=device), clouds),
        (NormalEstimator(device=device), clouds),
        (FlowEstimator(*SENSOR, device=device), {name: make() for name, make in EVENTS.items()}),
    ):
        pipeline.warm_up()
        for name, arguments in inputs.items():
            milliseconds, megabytes = np.transpose([cost(pipeline, *arguments)[1:] for _ in range(3)])
            print(f'| {type(pipeline).__name__} | {name} | {min(milliseconds):.0f} | {max(megabytes):.0f} |')


if __name__ == '__main__':
    main()
