"""SortNet (Engel et al. 2021): a learned score puts an unordered set of tokens in order."""

import torch
from torch import Tensor, nn


class SortNet(nn.Module):
    """M scoring networks side by side, each of which keeps its K best tokens."""

    def __init__(self, width: int, nets: int, k: int, hidden: int) -> None:
        super().__init__()
        self.nets, self.k = nets, k
        self.expand = nn.Linear(width, nets * hidden)
        self.score = nn.Parameter(torch.randn(nets, hidden) * hidden**-0.5)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, n, width) -> the scores and rows of the chosen tokens, each (batch, M * K), best first within a net.

        With fewer than K tokens, the ranking starts over.
        """
        scores = (self.expand(tokens).relu().unflatten(-1, (self.nets, -1)) * self.score).sum(-1).transpose(1, 2)
        best, rows = scores.topk(min(self.k, tokens.shape[1]))
        ranks = torch.arange(self.k, device=tokens.device) % best.shape[-1]
        return best[..., ranks].flatten(1), rows[..., ranks].flatten(1)
