"""The agent network, shared by all agents."""

from typing import Any, ClassVar

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from hibcg.comm.base import NoOptions
from hibcg.comm.linear import linear
from hibcg.envs import Spec
from hibcg.learning.batch import Inputs
from hibcg.learning.gru import run_gru

AGENTS = {"rnn": "hibcg.learning.agent:RnnAgent"}


class AgentOptions(BaseModel, extra="forbid"):
    hidden_dim: int = Field(64, ge=1, le=4096, description="Width of the agent's layers.")
    obs_agent_id: bool = Field(True, description="Give each agent its index.")
    obs_last_action: bool = Field(True, description="Give each agent its previous action.")


class Agent(nn.Module):
    """Turns inputs and messages into the features that the Q head reads. One network serves all agents."""

    Options: ClassVar[type[BaseModel]] = NoOptions
    width: int  # of the features

    def __init__(self, spec: Spec, message_dim: int, options: Any) -> None:
        super().__init__()

    def forward(self, inputs: Inputs, messages: Tensor, hidden: Any) -> tuple[Tensor, Any]:
        """Features [R, width] given `messages` [R, W], and what to carry on as `hidden`; at first None."""
        raise NotImplementedError


class RnnAgent(Agent):
    """Linear, ReLU, GRU. Index and last action are looked up rather than multiplied as one-hots."""

    Options = AgentOptions

    def __init__(self, spec: Spec, message_dim: int, options: AgentOptions) -> None:
        super().__init__(spec, message_dim, options)
        self.width = hidden = options.hidden_dim
        self.encode = nn.Linear(spec.obs_dim + message_dim, hidden)
        bound = self.encode.in_features**-0.5

        def table(size: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(size, hidden).uniform_(-bound, bound))

        self.identities = table(spec.n_agents) if options.obs_agent_id else None
        self.last_actions = table(spec.n_actions + 1) if options.obs_last_action else None
        self.gru = nn.GRU(hidden, hidden)

    def forward(self, inputs: Inputs, messages: Tensor, hidden: Tensor | None) -> tuple[Tensor, Tensor]:
        """Its hidden state is [B * N, H]."""
        layout, obs_dim = inputs.layout, inputs.obs.shape[1]
        w_obs, w_messages = self.encode.weight.tensor_split([obs_dim], dim=1)
        # One bias for each pair of index and last action, so that a row needs a single lookup.
        biases, index = self.encode.bias[None], torch.zeros_like(layout.agents)
        for table, entry in ((self.identities, layout.agents), (self.last_actions, inputs.last_action)):
            if table is not None:
                biases, index = (biases[:, None] + table).flatten(0, 1), index * len(table) + entry
        encoded = biases.index_select(0, index).add_(linear(inputs.obs, w_obs))
        if messages.numel():
            encoded.add_(linear(messages, w_messages))

        if hidden is None:
            hidden = encoded.new_zeros(layout.shape[1] * layout.shape[2], self.gru.hidden_size)
        states = run_gru(self.gru, encoded.relu_(), hidden[layout.tracks], layout.sizes)
        return states, hidden.index_copy(0, layout.tracks, states.detach()[layout.last_rows])
