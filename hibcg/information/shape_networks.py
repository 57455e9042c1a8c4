"""The shape profile's networks. Axes: P points of the grid, K states of W, R pairs.

Each has one trunk, and a head for every point, because every point has a W of its own.
"""

import math

import torch
from torch import Tensor, nn

MAX_LOG_RATIO = 6.0  # an unbounded critic's estimate has unbounded variance


class Encoder(nn.Module):
    """log q(w|x, y) [P, K, R], for each x with its own y or with that of its row in `partners` [P, R]."""

    def __init__(self, x_dim: int, y_dim: int, hidden: int, points: int, states: int) -> None:
        super().__init__()
        self.x_features, self.y_features = nn.Linear(x_dim, hidden), nn.Linear(y_dim, hidden)
        self.heads = nn.Parameter(torch.randn(points, states, hidden) / math.sqrt(hidden))

    def forward(self, x: Tensor, y: Tensor, partners: Tensor | None = None) -> Tensor:
        features = (self.x_features(x) + _rows(self.y_features(y), partners)).tanh()
        return _read(self.heads, features).log_softmax(1)


class EntropyModel(nn.Module):
    """log p(w|x) [P, K, R]. It gives the likelihood p(x|w) = p(x)·p(w|x)/p(w) without a model of p(x).

    So W never seems to tell more than its own entropy, and there is no variance to shrink without end.
    """

    def __init__(self, dim: int, hidden: int, points: int, states: int) -> None:
        super().__init__()
        self.features = nn.Linear(dim, hidden)
        self.heads = nn.Parameter(torch.zeros(points, states, hidden))

    def forward(self, x: Tensor) -> Tensor:
        return _read(self.heads, self.features(x).tanh()).log_softmax(1)


class Critic(nn.Module):
    """The learned part [P, K, R] of log p(x, y|w) − log p(x|w) − log p(y|w). It is called as `Encoder` is."""

    def __init__(self, x_dim: int, y_dim: int, hidden: int, points: int, states: int) -> None:
        super().__init__()
        self.x_features, self.y_features = (
            nn.Sequential(nn.Linear(dim, hidden), nn.Tanh(), nn.Linear(hidden, hidden))
            for dim in (x_dim, y_dim)
        )
        self.heads = nn.Parameter(torch.zeros(points, states, hidden))

    def forward(self, x: Tensor, y: Tensor, partners: Tensor | None = None) -> Tensor:
        scores = _read(1 + self.heads, self.x_features(x) * _rows(self.y_features(y), partners))
        return MAX_LOG_RATIO * (scores / MAX_LOG_RATIO).tanh()


def frozen(network: nn.Module, *inputs: Tensor) -> Tensor:
    """The network's output, with a gradient for its inputs only."""
    weights = {name: weight.detach() for name, weight in network.named_parameters()}
    return torch.func.functional_call(network, weights, inputs)


def _rows(features: Tensor, partners: Tensor | None) -> Tensor:
    return (
        features
        if partners is None
        else features.index_select(0, partners.flatten()).unflatten(0, partners.shape)
    )


def _read(heads: Tensor, features: Tensor) -> Tensor:
    if features.dim() == 3:
        return heads @ features.mT
    return (heads.flatten(0, 1) @ features.T).unflatten(0, heads.shape[:2])
