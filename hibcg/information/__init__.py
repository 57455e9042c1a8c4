"""Information terms as plain torch, with no reinforcement learning in them."""

from hibcg.information.budget import RateWeights
from hibcg.information.gaussian import gaussian_kl, gaussian_sample

__all__ = ["RateWeights", "gaussian_kl", "gaussian_sample"]
