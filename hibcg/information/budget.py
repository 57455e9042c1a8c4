"""The price of information: one weight a channel, fixed or set by dual ascent."""

from torch import Tensor, nn

WEIGHT_RANGE = (1e-8, 1e2)


class RateWeights(nn.Module):
    """Weights for the rates of several channels (HIBCG, appendix K).

    With a `budget`, each call in training mode takes one step of dual ascent on the log-weights, so that a
    weight rises while its rate is over the budget and falls while it is under. Only the rate above the
    budget is charged, or a channel that is not useful yet would be closed before it could become so.
    Without a budget the weights stay fixed, and the whole rate is charged. Weights of 0 stay 0.
    """

    weights: Tensor

    def __init__(self, weights: Tensor, budget: float | None, lr: float) -> None:
        super().__init__()
        self.budget, self.lr = budget if weights.any() else None, lr
        self.register_buffer("weights", weights.clone())

    def forward(self, totals: Tensor, counts: Tensor, warmth: float = 1.0) -> Tensor:
        """Each channel's penalty, from its summed KL and the number of terms in that sum.

        `warmth`, from 0 to 1, scales both the penalty and the ascent. An empty channel costs nothing and
        keeps its weight.
        """
        rates = totals / counts.clamp(min=1)
        if self.training and self.budget is not None:
            excess = (rates.detach() / self.budget - 1).clamp(max=1) * (counts > 0)
            self.weights.mul_((warmth * self.lr * excess).exp()).clamp_(*WEIGHT_RANGE)
        return warmth * self.weights * (rates - (self.budget or 0)).relu()
