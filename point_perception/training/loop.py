"""The one training loop."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel
from tqdm import tqdm

from point_perception.errors import InputError
from point_perception.geometry.backend import fast_dtype

Network = TypeVar('Network', bound=nn.Module)
_SAVE_EVERY_STEPS = 500
_WARM_UP = 0.02


@dataclass(frozen=True)
class Schedule:
    """The learning rate reaches zero when the steps or the minutes run out, whichever is first."""

    steps: int
    minutes: float | None
    learning_rate: float
    weight_decay: float = 0.1


def fit(network: Network, next_loss: Callable[[], Tensor], schedule: Schedule, save: Callable[[Network], None]) -> None:
    """Minimise `next_loss`, and hand a running average of the weights to `save`: now and then, and at the end."""
    device = next(network.parameters()).device
    optimisers = _optimisers(network.train(), schedule.weight_decay)
    average = AveragedModel(network, multi_avg_fn=_follow, use_buffers=True)
    start, step, done = time.monotonic(), 0, 0.0
    with tqdm(total=100, bar_format='{l_bar}{bar}| {elapsed}<{remaining}{postfix}', mininterval=2) as progress:
        while done < 1:
            for optimiser in optimisers:
                optimiser.param_groups[0]['lr'] = schedule.learning_rate * min(done / _WARM_UP + 0.01, 1 - done)
            with torch.autocast(device.type, torch.bfloat16, enabled=fast_dtype(device) == torch.bfloat16):
                loss = next_loss()
            network.zero_grad()
            loss.backward()
            if not nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True).isfinite():
                raise InputError(f'Training diverged at step {step}. The last saved weights are intact.')
            for optimiser in optimisers:
                optimiser.step()
            average.update_parameters(network)
            step += 1
            spent = (time.monotonic() - start) / 60 / schedule.minutes if schedule.minutes else 0
            done = min(1, max(step / schedule.steps, spent))
            if step % _SAVE_EVERY_STEPS == 0 or done == 1:
                save(average.module)  # type: ignore[arg-type]
            progress.set_postfix(step=step, loss=f'{loss.item():.3f}', refresh=False)
            progress.update(int(100 * done) - progress.n)


def _optimisers(network: nn.Module, weight_decay: float) -> list[torch.optim.Optimizer]:
    """Muon, which needs fewer steps, for the hidden matrices; AdamW for inputs, outputs and vectors."""
    hidden = [p for p in network.parameters() if p.ndim == 2 and min(p.shape) >= 32]
    others = [p for p in network.parameters() if not any(p is matrix for matrix in hidden)]
    return [
        torch.optim.Muon(hidden, weight_decay=weight_decay, ns_steps=4, adjust_lr_fn='match_rms_adamw'),
        torch.optim.AdamW(others, weight_decay=0.01, fused=True),
    ]


def _follow(averaged: Sequence[Tensor], current: Sequence[Tensor], steps: Tensor | int) -> None:
    """Average over about the last twentieth of the steps so far."""
    if averaged[0].is_floating_point():
        torch._foreach_lerp_(list(averaged), list(current), 20 / (int(steps) + 20))
