"""What a communication module offers the learner."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from hibcg.comm.layout import Layout

ABSENT = Tensor()


class Sizes(NamedTuple):
    input_dim: int  # of an observation, or of the agent's memory for a module that talks `on_memory`
    n_agents: int
    state_dim: int = 0


@dataclass
class Talk:
    """The outcome of one forward pass. A method subclasses it with whatever its losses need."""

    features: Tensor  # [R, W]
    state: Any  # carried into the steps that follow


@dataclass
class Update:
    """What penalties can see of an update. Our learner fills in all of it; another need not."""

    layout: Layout
    t_env: int
    obs: Tensor  # [R, D]
    q: Tensor = ABSENT  # [R, A]
    state: Tensor = ABSENT  # [T, B, S]
    best_action: Tensor = ABSENT  # [R], by the target network
    returns: Tensor = ABSENT  # [T, B, 1 or N], the TD targets
    td_loss: Tensor = ABSENT

    def warmth(self, warmup: int, delay: int = 0) -> float:
        """Rises from 0 to 1 over `warmup` environment steps, after the first `delay`."""
        return min(max(self.t_env - delay, 0) / warmup, 1.0) if warmup else float(self.t_env >= delay)


@dataclass
class Losses:
    """Scalars by the names they are logged under. The learner adds the penalties to its TD loss."""

    penalties: dict[str, Tensor] = field(default_factory=dict)
    diagnostics: dict[str, Tensor] = field(default_factory=dict)

    def total(self) -> Tensor:
        """The sum of the penalties."""
        return sum(self.penalties.values(), torch.zeros(()))


class NoOptions(BaseModel, extra="forbid"):
    """For a component with nothing to set."""


class Comm(nn.Module):
    """Agents that say nothing, and the base of those that do.

    A module talks about observations, and its features join the input of the agent's GRU. If `on_memory`,
    it talks about the GRU's output instead, and its features join the input of the Q head.
    """

    Options: ClassVar[type[BaseModel]] = NoOptions
    on_memory: ClassVar[bool] = False
    width = 0
    groups = 0  # the most groups that its graph can have

    def __init__(self, sizes: Sizes, options: Any) -> None:
        super().__init__()

    def forward(self, inputs: Tensor, layout: Layout, state: Any = None, mute: bool = False) -> Talk:
        """Talk about `inputs` [R, D], after the steps that left `state`. `mute` cuts every edge."""
        return Talk(inputs[:, :0], None)

    def losses(self, talk: Any, update: Update) -> Losses:
        """The module's terms for the update in which it said `talk`."""
        return Losses()

    def graph(self, talk: Any, layout: Layout) -> dict[str, Tensor]:
        """The arrays of a graph dump that this module has, each with a leading axis F."""
        return {}
