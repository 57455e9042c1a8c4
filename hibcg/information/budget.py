"""The price of information: one weight a channel, fixed or set by dual ascent."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

FIRST_WEIGHT = 1e-4
WEIGHT_RANGE = (1e-8, 1e2)


class Warmth(NamedTuple):
    """How far each has ramped up, from 0 to 1."""

    budget: float
    price: float


WARM = Warmth(1.0, 1.0)


class RateWeights(nn.Module):
    """Weights for the rates of several channels (HIBCG, appendix K).

    Every nat pays the fixed `price`. With a `budget`, the nats above it also pay their channel's weight. Each
    call in training mode takes one step of dual ascent on the log-weights, so that a weight rises while its
    rate is over the budget and falls while it is under. Charging it on the whole rate would close a channel
    that is not useful yet before it could become so.
    """

    weights: Tensor

    def __init__(self, shape: tuple[int, ...], price: float, budget: float | None, lr: float) -> None:
        super().__init__()
        self.price, self.budget, self.lr = price, budget, lr
        self.register_buffer("weights", torch.full(shape, FIRST_WEIGHT))

    def forward(self, totals: Tensor, counts: Tensor, warmth: Warmth = WARM) -> Tensor:
        """Each channel's penalty, from its summed KL and the number of terms in that sum.

        An empty channel costs nothing and keeps its weight.
        """
        rates = totals / counts.clamp(min=1)
        if self.budget is None:
            return warmth.price * self.price * rates
        if self.training:
            excess = (rates.detach() / self.budget - 1).clamp(max=1) * (counts > 0)
            self.weights.mul_((warmth.budget * self.lr * excess).exp()).clamp_(*WEIGHT_RANGE)
        return warmth.price * self.price * rates + warmth.budget * self.weights * (rates - self.budget).relu()
