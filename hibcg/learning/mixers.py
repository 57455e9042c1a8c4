"""Mixers turn the agents' values [F, N], zero for the dead, into the values that TD errors are taken on."""

from typing import Any, ClassVar

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from hibcg.comm.base import NoOptions
from hibcg.comm.linear import Linear
from hibcg.envs import Spec

MIXERS = {
    "qmix": "hibcg.learning.mixers:QMix",
    "vdn": "hibcg.learning.mixers:Vdn",
    "none": "hibcg.learning.mixers:Independent",
}


class Mixer(nn.Module):
    Options: ClassVar[type[BaseModel]] = NoOptions
    per_agent = False  # whether it returns [F, N] rather than the team's [F, 1]

    def __init__(self, spec: Spec, options: Any) -> None:
        super().__init__()


class Independent(Mixer):
    """IQL: each agent learns its own value."""

    per_agent = True

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        return q


class Vdn(Mixer):
    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        return q.sum(-1, keepdim=True)


class QMix(Mixer):
    """A two-layer network whose non-negative weights are computed from the global state."""

    class Options(BaseModel, extra="forbid"):
        mixing_embed_dim: int = Field(32, ge=1, le=1024, description="Width of the mixing layer.")
        hypernet_embed: int = Field(64, ge=1, le=4096, description="Width of the hypernetworks.")
        average: bool = Field(
            False, description="Divide agents' values by their number, which steadies learning with many."
        )
        additive: bool = Field(
            False, description="Add the agents' values, as VDN does, so that no agent's weight can vanish."
        )

    def __init__(self, spec: Spec, options: Options) -> None:
        super().__init__(spec, options)
        embed, hyper = options.mixing_embed_dim, options.hypernet_embed
        self.scale = 1 / spec.n_agents if options.average else 1
        self.additive = options.additive
        self.widths = [hyper, hyper, embed, embed]
        self.read_state = Linear(spec.state_dim, sum(self.widths))  # four first layers in one product
        self.first_weights = Linear(hyper, spec.n_agents * embed)
        self.second_weights = Linear(hyper, embed)
        self.value = Linear(embed, 1)

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        first, second, value, bias = self.read_state(state).split(self.widths, -1)
        weights = self.first_weights(first.relu()).abs().view(*q.shape, -1)
        q = q * self.scale
        hidden = nn.functional.elu((q[:, :, None] * weights).sum(1) + bias)
        mixed = torch.linalg.vecdot(hidden, self.second_weights(second.relu()).abs())
        if self.additive:
            mixed = mixed + q.sum(-1)
        return mixed[:, None] + self.value(value.relu())
