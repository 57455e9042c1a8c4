"""GACG's groups: the divider, and the losses that train it."""

import torch
from torch import Tensor, nn

from hibcg.comm.blocks import pair_distances
from hibcg.comm.layout import Layout

EPSILON = 1e-5


class Divider(nn.Module):
    """Scores each agent for each group, summing the evidence of its last `window` observations."""

    def __init__(self, obs_dim: int, groups: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.evidence = nn.Linear(obs_dim, groups)
        # From near zero, the first gradients turn it toward the directions in which agents differ most.
        nn.init.normal_(self.evidence.weight, std=1e-3)
        nn.init.zeros_(self.evidence.bias)

    def forward(self, obs: Tensor, layout: Layout, recent: Tensor | None) -> tuple[Tensor, Tensor]:
        """Logits [R, G], and the window's evidence to carry on as `recent`."""
        return window_sums(self.evidence(obs), layout, recent, self.window)


def window_sums(rows: Tensor, layout: Layout, recent: Tensor | None, window: int) -> tuple[Tensor, Tensor]:
    """Each agent's sum [R, G] over its last `window` steps, and those steps [window, B, N, G]."""
    steps = layout.unpack(rows)
    history = torch.cat([steps.new_zeros(window, *steps.shape[1:]) if recent is None else recent, steps])
    return layout.pack(history[1:].unfold(0, window, 1).movedim(-1, 0).sum(0)), history[-window:]


def centred(rows: Tensor, layout: Layout) -> Tensor:
    """Each agent's row [R, D] less the mean of its living team at that step."""
    frame = layout.slots // layout.shape[2]
    sums = rows.new_zeros(len(layout.frames), rows.shape[1]).index_add_(0, frame, rows)
    return rows - (sums / frame.bincount()[:, None]).index_select(0, frame)


def earlier(rows: Tensor, layout: Layout) -> Tensor:
    """Each agent's row [R, G] of the step before; zeros if it had none."""
    return layout.pack(nn.functional.pad(layout.unpack(rows), (0, 0, 0, 0, 0, 0, 1, 0))[:-1])


def soft_shares(logits: Tensor) -> Tensor:
    """Each agent's share in each group [R, G], for the group loss.

    The logits are standardised over the batch, so shares never harden and a wrong partition can mend.
    """
    centred = logits - logits.mean(-1, keepdim=True)
    return (centred * (centred.square().mean() + 1e-12).rsqrt()).softmax(-1)


def q_distance_ratio(q: Tensor, shares: Tensor, layout: Layout) -> Tensor:
    """GACG's loss: the mean distance between Q-vectors [R, A] within groups, over that between groups."""
    distances, counts = pair_distances(layout.to_frames(q), layout.to_frames(shares), layout.pairs)
    within, between = distances / (counts + EPSILON)
    return within / (between + EPSILON)


def obs_distance_ratio(obs: Tensor, shares: Tensor, layout: Layout) -> Tensor:
    """The share of the variance of agents' next observations that lies within the groups `shares` [R, G].

    Scoring a group on observations that it was not chosen from gives no credit for splitting on noise.
    """
    before = earlier(shares, layout)
    sizes, sums = before.sum(0) + EPSILON, before.T @ obs
    centre = sums.sum(0).square().sum() / sizes.sum()
    between = (sums.square().sum(1) / sizes).sum() - centre
    total = before.sum(1) @ torch.linalg.vector_norm(obs, dim=1).square() - centre
    return 1 - between / total.detach().clamp(min=EPSILON)


def occupancy_shortfall(shares: Tensor, floor: float) -> Tensor:
    """How far groups fall below `floor` times an equal share of the agents; 0 when none does."""
    return (floor - shares.mean(0) * shares.shape[1]).relu().sum()
