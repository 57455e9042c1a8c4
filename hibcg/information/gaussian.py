"""Diagonal Gaussians, given by mean and log-variance."""

import torch
from torch import Tensor


def gaussian_kl(mean: Tensor, log_var: Tensor, prior_scale: Tensor | None = None) -> Tensor:
    """KL(N(mean, var) || N(0, prior_scale²)) for each element, in nats. The default prior is N(0, 1)."""
    if prior_scale is not None:
        mean, log_var = mean / prior_scale, log_var - 2 * prior_scale.log()
    return torch.addcmul(log_var.exp() - log_var, mean, mean).sub_(1).mul_(0.5)


def gaussian_sample(mean: Tensor, log_var: Tensor) -> Tensor:
    """A reparameterised sample."""
    return torch.addcmul(mean, (0.5 * log_var).exp_(), torch.randn_like(mean))
