"""Time waves for all events at once: sorted by key, each finds its place in its neighbours' lists by bisection."""

from collections.abc import Iterator

import torch
import triton
import triton.language as tl
from torch import Tensor

from point_perception.geometry.event_layout import LANES, LOOKAHEAD_US, MEMORY_US, PAST, WAVE_COLUMNS

_BLOCK = 2**19  # events, whose waves take 1 KB each in bfloat16
_INTERPRETED = triton.knobs.runtime.interpret if hasattr(triton, 'knobs') else False
_ROWS = 256 if _INTERPRETED else 4  # the interpreter's cost is per program


@triton.jit
def _gap(
    times: tl.tensor, sorted_t: tl.tensor, key: tl.tensor, first: tl.tensor, place: tl.tensor, now: tl.tensor,
    SLOT: tl.constexpr, SLOTS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """To a key's earlier event number SLOT. Those before `first` came in earlier calls."""
    is_new = place - SLOT > first
    new = tl.load(sorted_t + place - SLOT - 1, is_new, 0)
    return tl.where(is_new, new, tl.load(times + key * SLOTS + SLOT - (place - first), ~is_new, 0)) - now


@triton.jit
def _gaps(
    times: tl.tensor, sorted_t: tl.tensor, order: tl.tensor, starts: tl.tensor,
    key: tl.tensor, event: tl.tensor, now: tl.tensor, is_own: tl.tensor, SLOTS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    first, last = tl.load(starts + key), tl.load(starts + key + 1)
    low, high = first, last
    while tl.max(high - low) > 0:
        middle, is_open = (low + high) // 2, low < high
        is_before = tl.load(order + middle, is_open, 0) < event
        low, high = tl.where(is_open & is_before, middle + 1, low), tl.where(is_open & ~is_before, middle, high)
    after = low + is_own.to(tl.int32)
    following = tl.where(after < last, tl.load(sorted_t + after, after < last, 0) - now, 1 << 30)
    return (
        _gap(times, sorted_t, key, first, low, now, 0, SLOTS),
        _gap(times, sorted_t, key, first, low, now, 1, SLOTS),
        _gap(times, sorted_t, key, first, low, now, 2, SLOTS),
        following,
    )


@triton.jit(do_not_specialize=['n', 'plane'])
def _waves(
    times: tl.tensor, offsets: tl.tensor, spans: tl.tensor, t: tl.tensor, keys: tl.tensor,
    sorted_t: tl.tensor, order: tl.tensor, starts: tl.tensor, rows: tl.tensor, out: tl.tensor, scales: tl.tensor,
    n: tl.int32, plane: tl.int32,
    PIXELS: tl.constexpr, LANES: tl.constexpr, SLOTS: tl.constexpr,
    MEMORY: tl.constexpr, LOOKAHEAD: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    tl.static_assert(SLOTS == 4)
    row, lane = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, LANES)[None, :]
    event = tl.load(rows + tl.minimum(row, n - 1)).to(tl.int32)
    key, now, offset = tl.load(keys + event), tl.load(t + event), tl.load(offsets + lane, lane < PIXELS, 1)
    other = tl.where(key < plane, key + plane, key - plane)
    gaps = (
        _gaps(times, sorted_t, order, starts, key + offset, event, now, offset == 0, SLOTS),
        _gaps(times, sorted_t, order, starts, other + offset, event, now, lane < 0, SLOTS),
    )
    nearest = tl.full((ROWS, LANES), 1 << 30, tl.int32)
    for polarity in tl.static_range(2):
        for slot in tl.static_range(SLOTS):
            gap = gaps[polarity][slot]
            counts = (gap >= -MEMORY) & (gap <= LOOKAHEAD) & (lane < PIXELS)
            nearest = tl.where(counts, tl.minimum(nearest, tl.abs(gap)), nearest)
    wanted = tl.maximum(2 * tl.sum((nearest <= MEMORY).to(tl.int32), 1, keep_dims=True), 1)
    level = tl.zeros((ROWS, 1), tl.int32)
    for halving in tl.static_range(6):
        within = tl.sum((nearest <= tl.load(spans + level + (32 >> halving) - 1)).to(tl.int32), 1, keep_dims=True)
        level += tl.where(5 * within < wanted, 32 >> halving, 0)
    scale = 2 * tl.load(spans + level).to(tl.float32)
    tl.store(scales + row, scale, row < n)

    for polarity in tl.static_range(2):
        a = tl.zeros((ROWS, LANES), tl.float32)
        b, c, d = a, a, a
        for slot in tl.static_range(SLOTS):
            gap = gaps[polarity][slot]
            u = gap.to(tl.float32) * (1 / scale)
            real = tl.where((gap >= -MEMORY) & (gap <= LOOKAHEAD) & (lane < PIXELS), 1 / (1 + u * u), 0.0)
            imaginary = u * real
            cosine, sine = 2 * real - 1, 2 * imaginary
            a, b = a + real, b + imaginary
            c, d = c + (real * cosine - imaginary * sine), d + (real * sine + imaginary * cosine)
        sums = a, b, c, d
        for part in tl.static_range(4):
            place = out + (8 * row + 4 * polarity + part) * LANES + lane
            tl.store(place, sums[part].to(out.dtype.element_ty), row < n)


@triton.jit(do_not_specialize=['count', 'n'])
def _take_in(
    times: tl.tensor, sorted_t: tl.tensor, sorted_keys: tl.tensor, order: tl.tensor, starts: tl.tensor,
    count: tl.int32, n: tl.int32, SLOTS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """The last taken event of each key moves that key's slots on. No other touches them."""
    place = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    key = tl.load(sorted_keys + place, place < n, 0)
    first, has_next = tl.load(starts + key), place + 1 < tl.load(starts + key + 1)
    is_last = (tl.load(order + place, place < n, count) < count) & (
        tl.load(order + place + 1, has_next, count) >= count
    )
    after = tl.where(is_last, place + 1, first)
    for oldest_first in tl.static_range(SLOTS - 1):
        time = _gap(times, sorted_t, key, first, after, 0, SLOTS - 2 - oldest_first, SLOTS)
        tl.store(times + key * SLOTS + SLOTS - 2 - oldest_first, time, is_last)


def waves(
    times: Tensor, offsets: Tensor, spans: Tensor, t: Tensor, keys: Tensor, count: int, rows: Tensor, dtype: torch.dtype
) -> Iterator[tuple[Tensor, Tensor]]:
    if not count:
        return
    sorted_keys, order = keys.sort(stable=True)
    all_keys = torch.arange(len(times) + 1, dtype=keys.dtype, device=keys.device)
    sorted_t, starts = t[order], torch.searchsorted(sorted_keys, all_keys, out_int32=True)
    for block in rows.split(_BLOCK):
        out, scales = t.new_empty(len(block), WAVE_COLUMNS, dtype=dtype), t.new_empty(len(block), dtype=torch.float32)
        with torch.cuda.device_of(t):
            _waves[(triton.cdiv(len(block), _ROWS),)](
                times, offsets, spans, t, keys, sorted_t, order, starts, block, out, scales,
                len(block), len(times) // 2, len(offsets), LANES, PAST + 1, MEMORY_US, LOOKAHEAD_US, _ROWS,
            )  # fmt: skip
        yield out, scales
    with torch.cuda.device_of(t):
        _take_in[(triton.cdiv(len(t), 256),)](times, sorted_t, sorted_keys, order, starts, count, len(t), PAST + 1, 256)
