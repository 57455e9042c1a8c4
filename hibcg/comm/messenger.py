"""HIBCG for any torch agent: dense tensors in, dense messages out."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hibcg.comm.base import Losses, Sizes, Update
from hibcg.comm.hibcg import HIBCG, GraphTalk
from hibcg.comm.layout import Layout


class Heard(NamedTuple):
    messages: Tensor  # [T, B, N, W]; zeros for the dead
    state: Any  # pass it on with the steps that follow
    talk: GraphTalk
    layout: Layout
    obs: Tensor  # [R, D]


class Messenger(nn.Module):
    """Its options are HIBCG's: those of `comm_args`, and the top-level keys of the prior and the groups."""

    def __init__(self, obs_dim: int, n_agents: int, **options: Any) -> None:
        super().__init__()
        self.comm = HIBCG(Sizes(obs_dim, n_agents), HIBCG.Options(**options))
        self.width = self.comm.width
        self.frame = n_agents, obs_dim + self.comm.groups * (self.comm.divider is None)

    def forward(
        self, obs: Tensor, alive: Tensor | None = None, state: Any = None, mute: bool = False
    ) -> Heard:
        """`obs` is [T, B, N, D]. `alive` [T, B, N] is false for the dead and for padding."""
        if obs.shape[2:] != self.frame or (alive is not None and alive.shape != obs.shape[:3]):
            raise ValueError(
                f"obs must be [time, batch, {self.frame[0]}, {self.frame[1]}], not {list(obs.shape)}, and "
                "alive must have its first three axes. For a single step, pass obs[None]."
            )
        alive = torch.ones(obs.shape[:3]) if alive is None else alive
        layout = Layout(alive.bool().cpu().numpy(), obs.device)
        rows = layout.pack(obs)
        talk = self.comm(rows, layout, state, mute)
        return Heard(layout.unpack(talk.features), talk.state, talk, layout, rows)

    def losses(self, heard: Heard, t_env: int, q: Tensor | None = None) -> Losses:
        """Call it once an update, in training mode: it also fits the groups, the prior and the dual weights.

        Only `group_loss=q` needs the Q-values [T, B, N, A].
        """
        if q is None and self.comm.options.group_loss == "q":
            raise ValueError("group_loss=q needs the Q-values: pass q, or use group_loss=obs")
        update = Update(heard.layout, t_env, heard.obs)
        if q is not None:
            update.q = heard.layout.pack(q)
        return self.comm.losses(heard.talk, update)

    def adjacency(self, heard: Heard) -> Tensor:
        """[T, B, L, N, N]: the weight with which the row receives from the column."""
        return heard.layout.unframe(torch.stack(heard.talk.adjacency, 1))
