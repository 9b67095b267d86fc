"""Ordering, sampling and grouping for batches of equally long clouds, (batch, points, ...).

Ties go to the lowest row. After `canonical_order`, no result therefore depends on the order in which the points came.
"""

import torch
from torch import Tensor

from point_perception.errors import InputError
from point_perception.geometry.backend import kernels, uses_triton


def canonical_order(points: Tensor) -> Tensor:
    """(batch, n, features) -> the (batch, n) rows that sort each cloud by its first feature, then its second, ..."""
    return _launch('canonical_order', [_checked(points, 'points')], points.shape[1:2])


def farthest_points(xyz: Tensor, count: int) -> Tensor:
    """(batch, n, 3) -> (batch, count) rows: row 0, then each time the point farthest from all those before.

    Once every distinct position is taken, row 0 repeats.
    """
    _require_positive(count=count)
    return _launch('farthest_points', [_checked(xyz, 'xyz', 3)], (count,))


def nearest_in_ball(xyz: Tensor, centres: Tensor, radius: float, count: int) -> tuple[Tensor, Tensor]:
    """The `count` points nearest to each of (batch, m, 3) centres, no farther than `radius`, nearest first.

    Returns their rows in xyz and their squared distances, each (batch, m, count). Spare slots hold -1 and infinity.
    A smaller ball is a prefix of a larger one, so one call serves several scales.
    """
    _require_positive(radius=radius, count=count)
    xyz, centres = _checked(xyz, 'xyz', 3), _checked(centres, 'centres', 3)
    if len(xyz) != len(centres):
        raise InputError(f'xyz holds {len(xyz)} clouds, but centres holds {len(centres)}')
    keys = _launch('nearest_in_ball', [xyz, centres], (centres.shape[1], count), float(radius) ** 2)
    # A key is the squared distance's bits above the row's, so that one integer comparison orders by both.
    halves = keys.view(torch.int32)
    return halves[..., 0::2].long(), halves.view(torch.float32)[..., 1::2]


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """values (batch, n, width) at rows (batch, ...) -> (batch, ..., width). Rows must not be negative."""
    batch, n, width = values.shape
    starts = torch.arange(0, batch * n, n, device=rows.device)
    return values.flatten(0, 1).index_select(0, (rows.flatten(1) + starts[:, None]).flatten()).view(*rows.shape, width)


def _launch(kernel: str, inputs: list[Tensor], shape: tuple[int, ...], *settings: float) -> Tensor:
    """Have the kernel of this name fill an int64 (batch, *shape) result, in Triton or else on the CPU."""
    first = inputs[0]
    triton = uses_triton(first)
    result = torch.zeros(len(first), *shape, dtype=torch.int64, device=first.device if triton else 'cpu')
    if result.numel():
        arrays = [tensor if triton else tensor.cpu().numpy() for tensor in (*inputs, result)]
        with torch.cuda.device_of(result):
            getattr(kernels('sampling', first), kernel)(*arrays, *settings)
    return result.to(first.device)


def _checked(points: Tensor, name: str, width: int | None = None) -> Tensor:
    if points.ndim != 3 or 0 in points.shape[1:] or width not in (None, points.shape[2]):
        raise InputError(
            f'{name} must be (batch, points, {width or "features"}) with at least one point, not {tuple(points.shape)}'
        )
    return points.detach().float().contiguous()


def _require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not value > 0:
            raise InputError(f'{name} must be positive, not {value}')
