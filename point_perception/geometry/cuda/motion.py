"""The two passes over the events that pooling needs."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from point_perception.geometry import event_layout as layout
from point_perception.geometry.event_layout import Sensor

_ROWS = 256


@triton.jit(do_not_specialize=['n', 'start_us', 'pitch', 'plane', 'height', 'rows', 'columns'])
def _gather(
    outputs: tl.tensor, scales_us: tl.tensor, t: tl.tensor, keys: tl.tensor, sums: tl.tensor, local: tl.tensor,
    n: tl.int32, start_us: tl.int32, pitch: tl.int32, plane: tl.int32, height: tl.int32,
    rows: tl.int32, columns: tl.int32,
    RADIUS: tl.constexpr, CELL: tl.constexpr, TICK: tl.constexpr, LEAST_WEIGHT: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    i = tl.minimum(row, n - 1)
    pixel, since = tl.load(keys + i) % plane, tl.load(t + i) - start_us
    x, y, tick = pixel % pitch - RADIUS, pixel // pitch - RADIUS, since // TICK
    nx, ny = tl.load(outputs + 4 * i).to(tl.float32) + 1e-9, tl.load(outputs + 4 * i + 1).to(tl.float32)
    length = tl.sqrt(nx * nx + ny * ny)
    nx, ny = nx / length, ny / length
    speed = tl.exp(tl.load(outputs + 4 * i + 2).to(tl.float32)) * 1e6 / tl.load(scales_us + i)
    confidence, inside = tl.sigmoid(tl.load(outputs + 4 * i + 3).to(tl.float32)), y < height
    weight = (confidence * confidence * confidence + LEAST_WEIGHT) / speed
    terms = nx * nx, ny * ny, nx * ny, nx * speed, ny * speed
    for k in tl.static_range(5):
        place = ((5 * tick + k) * rows + (y + CELL // 2) // CELL) * columns + (x + CELL // 2) // CELL
        tl.atomic_add(sums + place, (weight * terms[k]).to(tl.float64), inside & (row < n), sem='relaxed')
    values = (
        tl.where(inside, nx, float('nan')), ny, speed, tl.where(inside, confidence, 0.0),
        x / CELL, tl.where(inside, y, 0) / CELL, tick + 1.0, since % TICK / TICK,
    )  # fmt: skip
    for k in tl.static_range(8):
        tl.store(local + 8 * row + k, values[k], row < n)


@triton.jit
def _between(
    corner: tl.tensor, right: tl.tensor, down: tl.tensor, later: tl.tensor, columns: tl.tensor, tick: tl.tensor
) -> tl.tensor:
    total = tl.zeros_like(right)
    for k in tl.static_range(8):
        weight = (right if k % 2 else 1 - right) * (down if k // 2 % 2 else 1 - down) * (later if k // 4 else 1 - later)
        total += weight * tl.load(corner + k % 2 + k // 2 % 2 * columns + k // 4 * tick)
    return total


@triton.jit(do_not_specialize=['n', 'cells', 'columns'])
def _solve(
    local: tl.tensor, field: tl.tensor, out: tl.tensor, n: tl.int32, cells: tl.int32, columns: tl.int32,
    RIDGE: tl.constexpr, LEAST_SPREAD: tl.constexpr, OWN_SAY: tl.constexpr, LEAST_DISSENT: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    own = local + 8 * tl.minimum(row, n - 1)
    nx, ny, speed, confidence = tl.load(own), tl.load(own + 1), tl.load(own + 2), tl.load(own + 3)
    x, y, later = tl.load(own + 4), tl.load(own + 5), tl.load(own + 7)
    corner = field + tl.load(own + 6).to(tl.int32) * 5 * cells + y.to(tl.int32) * columns + x.to(tl.int32)
    right, down = x - tl.floor(x), y - tl.floor(y)
    xx = _between(corner, right, down, later, columns, 5 * cells)
    yy = _between(corner + cells, right, down, later, columns, 5 * cells)
    scale = 1 / (xx + yy + 1e-30)
    xx, yy, xy = xx * scale, yy * scale, _between(corner + 2 * cells, right, down, later, columns, 5 * cells) * scale
    bx = _between(corner + 3 * cells, right, down, later, columns, 5 * cells) * scale
    by = _between(corner + 4 * cells, right, down, later, columns, 5 * cells) * scale
    is_full = (4 * (xx * yy - xy * xy) >= LEAST_SPREAD) & (nx == nx)
    xx, yy = xx + RIDGE, yy + RIDGE
    u, v = (yy * bx - xy * by) / (xx * yy - xy * xy), (xx * by - xy * bx) / (xx * yy - xy * xy)
    pooled = nx * u + ny * v
    dissent = (speed - pooled) * (speed - pooled) / (speed * speed + pooled * pooled + 1e-12) + LEAST_DISSENT
    say = OWN_SAY * confidence * confidence * confidence * dissent
    speed = pooled + (speed - pooled) * say / (say + (1 - confidence) * (1 - confidence))
    values = nx * speed, ny * speed, tl.where(is_full, u, float('nan')), tl.where(is_full, v, float('nan')), confidence
    for k in tl.static_range(5):
        tl.store(out + 5 * row + k, values[k], row < n)


def gather(
    outputs: Tensor, scales_us: Tensor, t: Tensor, keys: Tensor, start_us: int, sensor: Sensor, sums: Tensor
) -> Tensor:
    local = scales_us.new_empty(len(t), 8)
    with torch.cuda.device_of(t):
        _gather[(triton.cdiv(len(t), _ROWS),)](
            outputs, scales_us, t, keys, sums, local, len(t), start_us, sensor.pitch, sensor.plane, sensor.height,
            *sensor.cells, layout.RADIUS, layout.CELL, layout.TICK_US, layout.LEAST_WEIGHT, _ROWS,
        )  # fmt: skip
    return local


def solve(local: Tensor, field: Tensor) -> Tensor:
    out, (rows, columns) = local.new_empty(len(local), 5), field.shape[2:]
    with torch.cuda.device_of(local):
        _solve[(triton.cdiv(len(local), _ROWS),)](
            local, field, out, len(local), rows * columns, columns,
            layout.RIDGE, layout.LEAST_SPREAD, layout.OWN_SAY, layout.LEAST_DISSENT, _ROWS,
        )  # fmt: skip
    return out
