"""VecKM one event at a time, as the authors' talk proposes: the running sum B^H A += b^H a."""

import math

import torch
from torch import Tensor

from point_perception.errors import InputError
from point_perception.models.veckm import VecKM, _normalised, _plain_waves

_ROWS = 256  # events that share one matrix product


class StreamingVecKM:
    """Encodes each event (t, x, y) against itself and all earlier ones, in constant time and memory.

    An event's weight falls by e in `fade_time`, in the unit of t. Without fading, `encode` of all events after the
    last `push` is what the batch form, `encoder`, gives for them.
    """

    def __init__(self, encoder: VecKM, fade_time: float = math.inf) -> None:
        if encoder.form != 'linear':
            raise InputError(f"Only VecKM's 'linear' form has a running sum, not {encoder.form!r}.")
        if not fade_time > 0:
            raise InputError(f'fade_time must be positive, not {fade_time}.')
        self._a, self._b, self._rate = encoder.frequencies, encoder.adjacency_frequencies, 1 / fade_time
        self._sum = self._a.new_zeros(self._b.shape[1], self._a.shape[1], dtype=torch.complex64)  # B^H A
        self._now: float | None = None

    @torch.no_grad()
    def push(self, txy: Tensor) -> Tensor:
        """Add (n, 3) events in time order. Returns (n, d): each as it was encoded when it had just been added."""
        txy = self._checked(txy)
        if len(txy) and (txy[:, 0].diff(prepend=txy[:1, 0] if self._now is None else txy.new([self._now])) < 0).any():
            raise InputError('Events must come in time order. Make a new StreamingVecKM when the clock restarts.')
        return torch.cat([self._sum[:0], *(self._add(part) for part in txy.split(_ROWS) if len(part))])

    @torch.no_grad()
    def encode(self, txy: Tensor) -> Tensor:
        """(n, 3) places against the sum as it is now, without adding them."""
        if self._now is None:
            raise InputError('No event has been pushed yet.')
        txy = self._checked(txy)
        return _normalised(_plain_waves(txy, self._b) @ self._sum * _plain_waves(txy, self._a).conj())

    def _add(self, txy: Tensor) -> Tensor:
        """The recurrence, unrolled: what the sum held before, plus the lower triangle of b b^H among the newcomers."""
        t, a, b = txy[:, 0], _plain_waves(txy, self._a), _plain_waves(txy, self._b)
        since_sum = self._faded(t - (t[0] if self._now is None else self._now))
        among = self._faded((t[:, None] - t).abs()).tril()
        summed = since_sum[:, None] * (b @ self._sum) + (among * (b @ b.mH)) @ a
        self._sum, self._now = since_sum[-1] * self._sum + b.mH @ (among[-1, :, None] * a), float(t[-1])
        return _normalised(summed * a.conj())

    def _faded(self, age: Tensor) -> Tensor:
        return (-self._rate * age).exp().float()

    def _checked(self, txy: Tensor) -> Tensor:
        if txy.ndim != 2 or txy.shape[1] != 3 or not txy.isfinite().all():
            raise InputError(f'Events are finite rows of (t, x, y). These have the shape {tuple(txy.shape)}.')
        return txy.to(self._a.device, torch.float64)
