"""The graph: GACG's first guess, the Gaussian edge encoder, the gate and the convolution."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hibcg.comm.blocks import block_sums
from hibcg.comm.linear import Linear

LOG_VAR_RANGE = (-5.0, 3.0)


class FirstGraph(nn.Module):
    """A⁰ = scores + ξ·M. GACG's covariance has rank one, so one ξ a graph samples it exactly."""

    def __init__(self, width: int, rank: int, start: float | None = None) -> None:
        """Scores begin near the sigmoid of `start`, if that is given."""
        super().__init__()
        self.project = Linear(width, 2 * rank)
        if start is not None:
            nn.init.constant_(self.project.bias, math.sqrt(start / rank))

    def forward(self, features: Tensor, members: Tensor) -> Tensor:
        """[F, N, W] and one-hot groups [F, N, G] -> [F, N, N]"""
        receiver, sender = self.project(features).chunk(2, -1)
        scores = (receiver @ sender.mT).sigmoid_()
        if not self.training:
            return scores
        return scores.baddbmm(torch.randn(len(scores), 1, 1, device=scores.device) * members, members.mT)


class Moments(NamedTuple):
    """Sums over each block's edges [..., G, G], from which their KL follows for any scale and unit."""

    mean_square: Tensor
    variance: Tensor
    log_var: Tensor


@dataclass
class Edges:
    """A Gaussian for each edge. Its log-variance is a receiver's part plus a sender's, and is never built."""

    mean: Tensor  # [F, N, N]; zero unless both agents are alive and different
    spread: Tensor  # [F, N, 2]: each agent's part as a receiver, and as a sender

    def deviation(self, members: Tensor, unit: Tensor) -> Tensor:
        """[F, N, N], multiplied by each block's `unit` [G, G]."""
        by_receiver, by_sender = (0.5 * self.spread).exp().split(1, -1)
        return (by_receiver * (members @ unit)) @ (by_sender * members).mT


def block_moments(layers: list[Edges], members: Tensor) -> Moments:
    """Each [F, L, G, G]. Sums over a block's pairs are products of sums over its agents, less self-pairs."""
    spread = torch.stack([edges.spread.mT for edges in layers], 1)  # [F, L, 2, N]
    by_agent = torch.cat([spread, spread.exp(), spread.sum(2, keepdim=True).exp()], 2)
    by_group = (by_agent.flatten(1, 2) @ members).unflatten(1, (len(layers), -1))
    log_receiver, log_sender, receiver, sender, own = by_group[..., None].unbind(2)  # each [F, L, G, 1]
    others = members.sum(1)[:, None, None] - (same := torch.eye(members.shape[-1], device=members.device))
    return Moments(
        torch.stack([block_sums(edges.mean.square(), members) for edges in layers], 1),
        receiver * sender.mT - own * same,
        log_receiver * others + (log_sender * others).mT,
    )


class EdgeEncoder(nn.Module):
    """Encodes edges from per-agent projections: no [N, N, W] tensor is ever built."""

    def __init__(self, width: int, rank: int, start: float) -> None:
        """Means begin near `start`."""
        super().__init__()
        self.project = Linear(width, 2 * rank)
        self.spread = Linear(width, 2)
        self.skip = nn.Parameter(torch.tensor(0.1))
        # The first of each side's projections holds the level. The others, unbiased, are free to match pairs.
        with torch.no_grad():
            self.project.weight.normal_(std=width**-0.5)[::rank] *= 0.1
            self.project.bias.zero_()[::rank] = math.sqrt(start)

    def forward(self, features: Tensor, initial: Tensor, pairs: Tensor) -> Edges:
        """From features [F, N, W], and A⁰ and the mask of pairs [F, N, N]."""
        receiver, sender = self.project(features).chunk(2, -1)
        mean = (self.skip * initial).baddbmm_(receiver, sender.mT).mul_(pairs)
        return Edges(mean, self.spread(features).clamp(*LOG_VAR_RANGE) / 2)


def gate(soft: Tensor, threshold: float) -> Tensor:
    """`soft` where it is over the threshold, else exactly 0. The gradient passes straight through."""
    return _StraightThrough.apply(soft, threshold)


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
        self.own = Linear(width, width)
        self.heard = Linear(width, width, bias=False)

    def forward(self, features: Tensor, adjacency: Tensor) -> Tensor:
        """[F, N, W] and [F, N, N] -> [F, N, W]"""
        heard = (adjacency @ features) * adjacency.sum(-1, keepdim=True).clamp(min=1).reciprocal()
        own = self.own(features.flatten(0, 1))
        return own.addmm_(heard.flatten(0, 1), self.heard.weight.T).view_as(features)
