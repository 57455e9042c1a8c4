"""Gaussian densities by matrix products, and a mixture that needs no optimiser."""

import math

import torch
from torch import Tensor, nn

LOG_2PI = math.log(2 * math.pi)
EM_RATE = 0.05
STARVED_SHARE = 0.02  # of an equal share
MIN_VAR = 1e-8


def gaussian_log_densities(points: Tensor, mean: Tensor, log_var: Tensor) -> Tensor:
    """The log-density [R, K] of each of `points` [R, d] under each of K diagonal Gaussians [K, d]."""
    origin = mean.detach().sum(0) / max(len(mean), 1)  # expanding the square far from it would lose digits
    points, mean, precision = points - origin, mean - origin, (-log_var).exp()
    constant = -0.5 * (mean.square() * precision + log_var + LOG_2PI).sum(1)
    return torch.addmm(constant, points, (mean * precision).T).addmm_(
        points.square(), precision.T, alpha=-0.5
    )


class Mixture(nn.Module):
    """A mixture of K diagonal Gaussians, fitted by online EM. A starved one restarts on a fresh point."""

    share: Tensor  # [K, 1]
    mean: Tensor  # [K, d]
    var: Tensor  # [K, d]

    def __init__(self, dim: int, components: int) -> None:
        super().__init__()
        self.register_buffer("share", torch.zeros(components, 1))
        self.register_buffer("mean", torch.zeros(components, dim))
        self.register_buffer("var", torch.ones(components, dim))

    def forward(self, points: Tensor) -> Tensor:
        """The log-density [R] of `points` [R, d]."""
        return self._joint(points).logsumexp(1)

    @torch.no_grad()
    def fit(self, points: Tensor, var: Tensor) -> Tensor:
        """One step on `points` [R, d], drawn with variance `var`. Returns their log-density before it."""
        if not len(points):
            return points.new_zeros(0)
        origin, components = points.mean(0), len(self.share)
        centred = points - origin
        squares = centred.square()
        starved = self.share < STARVED_SHARE / components
        fresh = torch.randint(len(points), (components,), device=points.device)
        self._blend(starved.to(points.dtype), points[fresh], var[fresh] + squares.mean(0) / 4)
        self.share.masked_fill_(starved, 4 * STARVED_SHARE / components)

        joint = self._joint(points)
        best = joint.amax(1, keepdim=True)
        odds = (joint - best).clamp_(min=-30).exp_()  # smaller ones would be subnormal, and slow
        totals = odds.sum(1, keepdim=True)
        membership = (odds / totals).T / len(points)
        share = membership.sum(1, keepdim=True)
        mean = membership @ centred / share
        spread = (membership @ squares / share - mean.square()).relu()
        self._blend(EM_RATE * share / self.share.lerp_(share, EM_RATE), mean + origin, spread)
        return (best + totals.log())[:, 0]

    def _blend(self, step: Tensor, mean: Tensor, var: Tensor) -> None:
        """Take the moments of a blend, in which those given have the weight `step` [K, 1]."""
        self.var.lerp_(var + (1 - step) * (mean - self.mean).square(), step).clamp_(min=MIN_VAR)
        self.mean.lerp_(mean, step)

    def _joint(self, points: Tensor) -> Tensor:
        log_shares = self.share.clamp(min=1e-12).log().log_softmax(0).T
        return gaussian_log_densities(points, self.mean, self.var.log()) + log_shares
