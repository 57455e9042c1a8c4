"""The zero-mean prior over edges: one scale for each block of the adjacency."""

import math
from typing import Annotated, Literal, NamedTuple, Self

import torch
from pydantic import BaseModel, Field, model_validator
from torch import Tensor, nn

from hibcg.comm.edges import Moments

MEMORY = 0.1  # how far one update moves a fitted variance
EXPOSURE_SPEED = 10.0  # so that a block can close or open within a few hundred updates
CROWD = 8  # among more agents, cross blocks start fainter, or they would drown every message


class PriorOptions(BaseModel, extra="forbid"):
    prior: Literal["matched", "group", "flat"] = Field(
        "matched",
        description="`matched` fits a scale to each block, between `sigma_cross` and `sigma_intra`. "
        "`group` has one scale within groups and one across. `flat` has one for all.",
    )
    sigma_intra: float = Field(0.1, ge=1e-4, le=100, description="Group prior's scale within a group.")
    sigma_cross: float = Field(0.01, ge=1e-4, le=100, description="Group prior's scale across groups.")
    sigma_flat: float = Field(0.1, ge=1e-4, le=100, description="Flat prior's scale.")
    edge_units: Literal["prior", "absolute"] = Field(
        "prior", description="Whether edge encoders answer in units of the prior's scale, or absolutely."
    )
    group_num: Annotated[int, Field(ge=1, le=64)] | Literal["auto"] = Field(
        2, description="Groups, from 1 to 64, or `auto`. Unless set, the map's number of roles if over 2."
    )
    group_source: Literal["centroids", "network", "roles"] = Field(
        "centroids",
        description="Groups are fitted by k-means, or by a network on the group loss as in GACG, "
        "or are the environment's roles.",
    )

    @model_validator(mode="after")
    def _only_centroids_count_groups(self) -> Self:
        if self.group_source != "centroids" and self.group_num == "auto":
            raise ValueError("group_num=auto needs group_source=centroids")
        return self


class Units(NamedTuple):
    """What an encoder's output is multiplied by, in each layer and block [L, G, G]."""

    mean: Tensor
    deviation: Tensor


class Prior(nn.Module):
    """Fixed scales [L, G, G]: `group`, or `flat`."""

    scales: Tensor

    def __init__(self, options: PriorOptions, layers: int, groups: int) -> None:
        super().__init__()
        flat = options.prior == "flat"
        intra, cross = (options.sigma_flat,) * 2 if flat else (options.sigma_intra, options.sigma_cross)
        self.narrowest, self.widest = sorted((intra, cross))
        self.relative = options.edge_units == "prior"
        scales = torch.full((groups, groups), cross).fill_diagonal_(intra).repeat(layers, 1, 1)
        self.register_buffer("scales", scales, persistent=False)

    def units(self) -> Units:
        unit = self.scales if self.relative else torch.ones_like(self.scales)
        return Units(unit, unit)

    def fit(self, moments: Moments, counts: Tensor) -> None:
        """Follow a batch's edges, of which each block has `counts` [G, G]."""

    def kl(self, moments: Moments, counts: Tensor) -> Tensor:
        """The closed-form KL of each block's edges, summed [..., L, G, G]."""
        units = self.units()
        log_ratio = moments.log_var + 2 * counts * (units.deviation / self.scales).log()
        return 0.5 * (_power(moments, units) / self.scales.square() - counts - log_ratio)


class MatchedPrior(Prior):
    """Each block's scale follows the root mean square of its latents, without gradient and within bounds.

    In prior units the encoder has a learned exposure for each block, which multiplies both the mean and the
    variance. A block that carries nothing fades, and its scale and KL with it. The gate stays where it is,
    so an edge that is on always costs at least what it does under the widest scale.
    """

    def __init__(self, options: PriorOptions, layers: int, groups: int, agents: int) -> None:
        super().__init__(options, layers, groups)
        self.register_buffer("scales", torch.full_like(self.scales, self.widest))
        cross = min(math.log(CROWD / agents), 0) / EXPOSURE_SPEED
        start = (cross * (1 - torch.eye(groups))).repeat(layers, 1, 1)
        self.exposure = nn.Parameter(start) if self.relative else None

    def units(self) -> Units:
        if self.exposure is None:
            return super().units()
        exposure = 2 * (EXPOSURE_SPEED * self.exposure).sigmoid() + 1e-6
        return Units(self.widest * exposure, self.widest * exposure.sqrt())

    @torch.no_grad()
    def fit(self, moments: Moments, counts: Tensor) -> None:
        variance = _power(moments, self.units()) / counts.clamp(min=1)
        fitted = self.scales.square().lerp(variance, MEMORY * (counts > 0)).sqrt()
        self.scales.copy_(fitted.clamp(self.narrowest, self.widest))


def _power(moments: Moments, units: Units) -> Tensor:
    """The summed second moment of each block's latents."""
    return units.mean.square() * moments.mean_square + units.deviation.square() * moments.variance
