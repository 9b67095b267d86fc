"""Running tasks on Ray: on a cluster, or on one that lives for this command and stays on this machine."""

import os
from collections.abc import Callable, Generator, Sequence
from importlib.util import find_spec
from logging import ERROR
from typing import Any
from unittest.mock import patch

import click

from point_perception.errors import PointPerceptionError

Outcome = tuple[bool, str]  # whether it succeeded, and a line that says so
_GPU_SHARE = 0.25


def run_on_ray(
    tasks: Sequence[Callable[[], Outcome]], workers: int | None, address: str | None
) -> Generator[Outcome, None, None]:
    """Outcomes as they come, with at most `workers` tasks under way."""
    if find_spec('ray') is None:
        raise click.ClickException('--workers and --ray-address need Ray: pip install ray')
    ray = _connect(address) if address else _start_local(workers)
    try:
        remote = ray.remote(num_cpus=1, num_gpus=_GPU_SHARE if 'GPU' in ray.cluster_resources() else 0)(_on_one_core)
        waiting, running = list(reversed(tasks)), dict[Any, Callable[[], Outcome]]()
        while waiting or running:
            while waiting and len(running) < (workers or len(tasks)):
                task = waiting.pop()
                running[remote.remote(task)] = task
            (finished,), _ = ray.wait(list(running))
            task = running.pop(finished)
            try:
                yield ray.get(finished)
            except PointPerceptionError as error:  # such as bad weights, on which every task would fail
                raise getattr(error, 'cause', error) from None
            except ray.exceptions.RayError as error:
                yield False, f'Failed on {task}: {error}'
    finally:
        ray.shutdown()


def _connect(address: str) -> Any:
    import ray

    ray.init(address, logging_level=ERROR)
    return ray


def _start_local(workers: int | None) -> Any:
    # Read on import. With clusters off, Ray listens on loopback only, on Linux too.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER='0', RAY_USAGE_STATS_ENABLED='0')
    import ray

    # Even with the dashboard and usage statistics off, Ray starts their process, which asks the clouds' metadata
    # addresses where it runs. No setting stops that, and tasks do not need it.
    with patch('ray._private.node.Node.start_api_server'):
        ray.init('local', num_cpus=workers, include_dashboard=False, object_store_memory=2**27, logging_level=ERROR)
    return ray


def _on_one_core(task: Callable[[], Outcome]) -> Outcome:
    import numba

    numba.set_num_threads(1)  # Ray limits only OpenMP, which covers torch
    return task()
