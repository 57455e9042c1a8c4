"""Communication, agent, bottleneck and Q head: the one forward pass, used for acting and for learning."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hibcg.comm import Comm, Losses, Talk, Update
from hibcg.envs import Spec
from hibcg.learning.agent import Agent
from hibcg.learning.batch import Inputs
from hibcg.learning.regularizers import Code, Regularizer


class Memory(NamedTuple):
    """What is carried from one step to the next. The default starts an episode."""

    comm: Any = None
    agent: Any = None


class Output(NamedTuple):
    q: Tensor  # [R, A]
    talk: Talk
    code: Code
    memory: Memory


class Controller(nn.Module):
    def __init__(self, comm: Comm, agent: Agent, regularizer: Regularizer, spec: Spec, mute: bool) -> None:
        """Inputs past `spec.obs_dim`, such as roles, reach only `comm`."""
        super().__init__()
        self.comm, self.agent, self.obs_dim, self.mute = comm, agent, spec.obs_dim, mute
        self.regularizer, self.head = regularizer, nn.Linear(regularizer.width, spec.n_actions)

    def forward(self, inputs: Inputs, memory: Memory | None = None, mute: bool = False) -> Output:
        memory, mute = memory or Memory(), mute or self.mute
        own = replace(inputs, obs=inputs.obs[:, : self.obs_dim])
        if self.comm.on_memory:
            features, hidden = self.agent(own, own.obs[:, :0], memory.agent)
            talk = self.comm(features, inputs.layout, memory.comm, mute)
            features = torch.cat([features, talk.features], 1)
        else:
            talk = self.comm(inputs.obs, inputs.layout, memory.comm, mute)
            features, hidden = self.agent(own, talk.features, memory.agent)
        code = self.regularizer(features)
        return Output(self.head(code.z), talk, code, Memory(talk.state, hidden))

    def losses(self, output: Output, update: Update) -> Losses:
        spoken = self.comm.losses(output.talk, update)
        coded = self.regularizer.losses(
            output.code, lambda: self.comm.graph(output.talk, update.layout), update
        )
        return Losses(spoken.penalties | coded.penalties, spoken.diagnostics | coded.diagnostics)


def best_available(scores: Tensor, available: Tensor) -> Tensor:
    """The available action [R] with the highest score [R, A], even among scores that are not finite."""
    return torch.where(available, scores.detach().nan_to_num(), -torch.inf).max(-1).indices


def epsilon_greedy(q: Tensor, available: Tensor, epsilon: float) -> Tensor:
    """Actions [R]: greedy, or with probability `epsilon` uniform over the available ones."""
    if epsilon > 0:
        q = torch.where(torch.rand_like(q[:, :1]) < epsilon, torch.rand_like(q), q)
    return best_available(q, available)
