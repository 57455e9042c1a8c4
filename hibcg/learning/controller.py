"""Communication, then the agent: the one forward pass, used for acting and for learning."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hibcg.comm import Comm, Talk
from hibcg.learning.batch import Inputs


class Memory(NamedTuple):
    """What is carried from one step to the next. The default starts an episode."""

    comm: Any = None
    agent: Tensor | None = None


class Output(NamedTuple):
    q: Tensor  # [R, A]
    talk: Talk
    memory: Memory


class Controller(nn.Module):
    def __init__(self, comm: Comm, agent: nn.Module, mute: bool) -> None:
        super().__init__()
        self.comm, self.agent, self.mute = comm, agent, mute

    def forward(self, inputs: Inputs, memory: Memory | None = None, mute: bool = False) -> Output:
        memory = memory or Memory()
        talk = self.comm(inputs.obs, inputs.layout, memory.comm, mute or self.mute)
        q, hidden = self.agent(inputs, talk.features, memory.agent)
        return Output(q, talk, Memory(talk.state, hidden))


def best_available(scores: Tensor, available: Tensor) -> Tensor:
    """The available action [R] with the highest score [R, A], even among scores that are not finite."""
    return torch.where(available, scores.detach().nan_to_num(), -torch.inf).max(-1).indices


def epsilon_greedy(q: Tensor, available: Tensor, epsilon: float) -> Tensor:
    """Actions [R]: greedy, or with probability `epsilon` uniform over the available ones."""
    if epsilon > 0:
        q = torch.where(torch.rand_like(q[:, :1]) < epsilon, torch.rand_like(q), q)
    return best_available(q, available)
