"""The zero-mean prior over edges: one scale for each block of the adjacency."""

from typing import Literal

import torch
from pydantic import BaseModel, Field
from torch import Tensor


class PriorOptions(BaseModel, extra="forbid"):
    prior: Literal["group", "flat"] = Field(
        "group", description="`group` has one scale within groups and one across; `flat` has one for all."
    )
    sigma_intra: float = Field(0.1, ge=1e-4, le=100, description="Group prior's scale within a group.")
    sigma_cross: float = Field(0.01, ge=1e-4, le=100, description="Group prior's scale across groups.")
    sigma_flat: float = Field(0.1, ge=1e-4, le=100, description="Flat prior's scale.")
    edge_units: Literal["prior", "absolute"] = Field(
        "prior", description="Whether edge encoders answer in units of the prior's scale, or absolutely."
    )
    group_num: int = Field(
        2, ge=1, le=64, description="Groups. Unless set, the map's number of roles if over 2."
    )


def block_scales(options: PriorOptions) -> tuple[float, float]:
    """The prior's scale within groups and across them."""
    if options.prior == "flat":
        return options.sigma_flat, options.sigma_flat
    return options.sigma_intra, options.sigma_cross


def edge_scales(options: PriorOptions, same_group: Tensor) -> Tensor:
    """The prior's scale for each edge, from the 0/1 matrix M [F, N, N]."""
    intra, cross = same_group.new_tensor(block_scales(options))
    return torch.lerp(cross, intra, same_group)
