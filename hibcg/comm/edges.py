"""The graph: GACG's first guess, the Gaussian edge encoder, the gate and the convolution."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

LOG_VAR_RANGE = (-5.0, 3.0)


class FirstGraph(nn.Module):
    """A⁰ = scores + ξ·M. GACG's covariance has rank one, so one ξ a graph samples it exactly."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, 2 * rank)

    def forward(self, features: Tensor, same_group: Tensor) -> Tensor:
        """[F, N, W] and M [F, N, N] -> [F, N, N]"""
        receiver, sender = self.project(features).chunk(2, -1)
        scores = (receiver @ sender.mT).sigmoid_()
        if not self.training:
            return scores
        return torch.addcmul(scores, torch.randn(len(scores), 1, 1, device=scores.device), same_group)


@dataclass
class Edges:
    """A Gaussian for each edge. Acting on the means alone never pays for the variances."""

    mean: Tensor  # [F, N, N]
    spread: Tensor  # [F, N, 2]: each agent's part of the log-variance as a receiver, and as a sender

    @cached_property
    def log_var(self) -> Tensor:
        by_receiver, by_sender = self.spread.mT.contiguous().unbind(1)
        return by_receiver[:, :, None] + by_sender[:, None, :]


class EdgeEncoder(nn.Module):
    """Encodes edges from per-agent projections: no [N, N, W] tensor is ever built."""

    def __init__(self, width: int, rank: int, start: float) -> None:
        """Means begin near `start`."""
        super().__init__()
        self.project = nn.Linear(width, 2 * rank)
        self.spread = nn.Linear(width, 2)
        self.skip = nn.Parameter(torch.tensor(0.1))
        nn.init.normal_(self.project.weight, std=0.1 / math.sqrt(width))
        nn.init.constant_(self.project.bias, math.sqrt(start / rank))

    def forward(self, features: Tensor, initial: Tensor) -> Edges:
        """From features [F, N, W] and A⁰ [F, N, N]."""
        receiver, sender = self.project(features).chunk(2, -1)
        mean = (self.skip * initial).baddbmm_(receiver, sender.mT)
        return Edges(mean, self.spread(features).clamp(*LOG_VAR_RANGE) / 2)


def gate(logits: Tensor, threshold: float) -> Tensor:
    """The sigmoid where it is over the threshold, else exactly 0. Its gradient is the sigmoid's."""
    return _StraightThrough.apply(logits.sigmoid(), threshold)


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, soft: Tensor, threshold: float) -> Tensor:
        return nn.functional.threshold(soft, threshold, 0.0)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return grads[0], None


class Convolution(nn.Module):
    """An agent's own features plus the weighted mean of its senders', as in GraphSAGE.

    Only the receiver's degree normalises, so nothing reaches an agent except along its edges.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Linear(width, width)
        self.heard = nn.Linear(width, width, bias=False)

    def forward(self, features: Tensor, adjacency: Tensor) -> Tensor:
        """[F, N, W] and [F, N, N] -> [F, N, W]"""
        heard = (adjacency @ features) * adjacency.sum(-1, keepdim=True).clamp(min=1).reciprocal()
        own = self.own(features.flatten(0, 1))
        return own.addmm_(heard.flatten(0, 1), self.heard.weight.T).view_as(features)
