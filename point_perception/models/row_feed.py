"""Point Transformer's row-wise feed-forward network (rFF).

These layers are as fast in eval mode as the frozen copies from `layers.for_inference`, but keep their live weights.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from point_perception.models.layers import Dense, fused_linear

_ONEDNN_FROM_PRODUCTS = 1 << 22  # Below this many multiplications, oneDNN's set-up costs more than it saves.


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    plain_inference = not (torch.is_grad_enabled() or torch.is_autocast_enabled('cpu')) and x.dtype == torch.float32
    return fused_linear(x, weight, bias, relu, plain_inference and x.numel() * len(weight) >= _ONEDNN_FROM_PRODUCTS)


class Linear(nn.Linear):
    """nn.Linear, through oneDNN where no gradient is needed."""

    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight, self.bias)


class RowNorm(nn.BatchNorm1d):
    """BatchNorm that also trains on a single row, which has no spread, by using the running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and len(x) > 1:
            return super().forward(x)
        # Copies, because a later, larger batch updates the statistics before this one's backward pass reads them.
        statistics = (self.get_buffer(name) for name in ('running_mean', 'running_var'))
        mean, variance = (values.to(self.weight.dtype, copy=True) for values in statistics)
        return F.batch_norm(x, mean, variance, self.weight, self.bias, eps=self.eps)


class _FoldingDense(Dense):
    def __init__(self, inputs: int, outputs: int, relu: bool) -> None:
        super().__init__(inputs, outputs, relu)
        self.norm = RowNorm(outputs)
        nn.init.kaiming_normal_(self.linear.weight)

    def forward(self, x: Tensor) -> Tensor:
        norm, weight = self.norm, self.linear.weight
        # Folding is a pass over the weights, which pays only when they are fewer than the outputs.
        if norm.training or len(x) <= weight.shape[1]:
            x = norm(_linear(x, weight, None))
            return x.relu_() if self.relu else x
        scale = norm.weight * (norm.get_buffer('running_var') + norm.eps).rsqrt()
        return _linear(x, weight * scale[:, None], norm.bias - norm.get_buffer('running_mean') * scale, self.relu)


class RowFeed(nn.Module):
    """Linear, BatchNorm, ReLU and dropout for each width: (..., inputs) -> (..., outputs)."""

    def __init__(self, inputs: int, widths: Sequence[int], dropout: float = 0.0, last_relu: bool = True) -> None:
        super().__init__()
        sizes = [inputs, *widths]
        self.outputs, self.dropout = sizes[-1], dropout
        self.layers = nn.ModuleList(
            _FoldingDense(*pair, relu=last_relu or depth < len(widths)) for depth, pair in enumerate(pairwise(sizes), 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        for layer in self.layers:
            rows = F.dropout(layer(rows), self.dropout, self.training)
        return rows.unflatten(0, x.shape[:-1])
