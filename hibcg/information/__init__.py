"""Information terms as plain torch, with no reinforcement learning in them."""

from hibcg.information.budget import RateWeights
from hibcg.information.ceb import CEB, HierarchicalCEB, catgen
from hibcg.information.dual_kl import DualKL
from hibcg.information.gaussian import gaussian_kl, gaussian_sample
from hibcg.information.regularizer import Penalty
from hibcg.information.shape import ShapeProfile

__all__ = [
    "CEB",
    "DualKL",
    "HierarchicalCEB",
    "Penalty",
    "RateWeights",
    "ShapeProfile",
    "catgen",
    "gaussian_kl",
    "gaussian_sample",
]
