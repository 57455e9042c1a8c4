"""What a communication module offers the learner."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic import BaseModel
from torch import Tensor, nn

from hibcg.comm.layout import Layout


@dataclass
class Talk:
    """The outcome of one forward pass. A method subclasses it with whatever its losses need."""

    features: Tensor  # [R, W], joined to each agent's input
    state: Any  # carried into the steps that follow


@dataclass
class Losses:
    """Scalars by the names they are logged under. The learner adds the penalties to its TD loss."""

    penalties: dict[str, Tensor] = field(default_factory=dict)
    diagnostics: dict[str, Tensor] = field(default_factory=dict)


class NoOptions(BaseModel, extra="forbid"):
    """For a component with nothing to set."""


class Comm(nn.Module):
    """Agents that say nothing, and the base of those that do."""

    Options: ClassVar[type[BaseModel]] = NoOptions
    width = 0

    def __init__(self, obs_dim: int, n_agents: int, options: Any) -> None:
        super().__init__()

    def forward(self, obs: Tensor, layout: Layout, state: Any = None, mute: bool = False) -> Talk:
        """Talk about `obs` [R, D], after the steps that left `state`. `mute` cuts every edge."""
        return Talk(obs[:, :0], None)

    def losses(self, talk: Any, obs: Tensor, q: Tensor, layout: Layout, t_env: int) -> Losses:
        """The module's terms for one update, given the Q-values [R, A] that followed from `talk`."""
        return Losses()

    def graph(self, talk: Any, layout: Layout) -> dict[str, Tensor]:
        """The arrays of a graph dump that this module has, each with a leading axis F."""
        return {}
