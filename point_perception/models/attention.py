"""Point Transformer's attention blocks (Engel et al. 2021). Tokens are (batch, tokens, width)."""

import torch.nn.functional as F
from torch import Tensor, nn


class Attention(nn.Module):
    """A(X, Y) = LayerNorm(S + rFF(S)), with S = LayerNorm(X + Multihead(X, Y, Y))."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, width))
        self.attended_norm, self.fed_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        """Let x attend to y, or to itself."""
        key, value = self.key_value(x if y is None else y).chunk(2, -1)
        query, key, value = (t.unflatten(-1, (self.heads, -1)).transpose(1, 2) for t in (self.query(x), key, value))
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = self.attended_norm(x + self.merge(attended))
        return self.fed_norm(x + self.feed(x))


class LocalGlobalAttention(nn.Module):
    """A_cross(A_self(local), A_self(global)): one output token for each local one."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.among_local, self.among_global, self.across = (Attention(width, heads, hidden) for _ in range(3))

    def forward(self, local: Tensor, global_: Tensor) -> Tensor:
        return self.across(self.among_local(local), self.among_global(global_))
