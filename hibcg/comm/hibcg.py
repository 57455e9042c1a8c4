"""HIBCG: groups, a first graph, L layers of Gaussian edges (AIB) and one Gaussian message an agent (XIB)."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from hibcg.comm import groups
from hibcg.comm.base import Comm, Losses, Talk
from hibcg.comm.edges import Convolution, EdgeEncoder, Edges, FirstGraph, gate
from hibcg.comm.layout import Layout
from hibcg.comm.messages import MessageEncoder
from hibcg.comm.priors import PriorOptions, block_scales, edge_scales
from hibcg.information import RateWeights, gaussian_kl, gaussian_sample

START_MARGIN = 1.25  # in prior units, edges of the widest block start this many times the gate's level


@dataclass
class GraphTalk(Talk):
    group_logits: Tensor  # [R, G]
    members: Tensor  # [F, N, G] one-hot; zeros for the dead
    initial: Tensor  # [F, N, N]
    adjacency: list[Tensor]  # L of [F, N, N]
    edges: list[Edges]  # one a layer
    edge_prior: Tensor | None  # the prior's scale in the units of `edges`; None for 1
    code: tuple[Tensor, Tensor]  # mean and log-variance [R, W]


class HIBCG(Comm):
    class Options(PriorOptions):
        layers: int = Field(2, ge=1, le=8, description="Graph layers.")
        message_dim: int = Field(16, ge=1, le=4096, description="Width of node features and messages.")
        message_ratio: float | None = Field(
            None, gt=0, le=16, description="If set, that width as a share of the observation's instead."
        )
        edge_rank: int = Field(8, ge=1, le=256, description="Width of the projections that score pairs.")
        gate_temperature: float = Field(0.5, ge=1e-3, description="Temperature of the edges' sigmoid.")
        gate_threshold: float = Field(0.6, gt=0.5, lt=1, description="An edge is on above this gate value.")
        gate_noise: bool = Field(False, description="Add Gumbel noise to the gate in training.")
        group_window: int = Field(10, ge=1, le=1000, description="Observations that the divider sees.")
        group_loss: Literal["obs", "q"] = Field(
            "obs", description="Groups should be close in their next observations, or in their Q-vectors."
        )
        group_weight: float = Field(0.1, ge=0, description="Weight of the group loss.")
        group_floor: float = Field(
            0.25, ge=0, le=1, description="A group is penalised below this fraction of an equal share."
        )
        aib_weight: float = Field(1e-5, ge=0, description="Each block's weight; with a budget, its first.")
        aib_budget: float | None = Field(
            1.5, gt=0, description="Nats an edge in each block and layer. Null keeps the weights fixed."
        )
        xib_weight: float = Field(1e-4, ge=0, description="Weight on messages; with a budget, the first.")
        xib_budget: float | None = Field(
            1.0, gt=0, description="Nats a dimension in each agent's message. Null keeps the weight fixed."
        )
        dual_lr: float = Field(0.01, gt=0, le=1, description="Step of dual ascent on the log-weights.")
        warmup: int = Field(10_000, ge=0, description="Environment steps over which AIB and XIB ramp up.")

    def __init__(self, obs_dim: int, n_agents: int, options: Options) -> None:
        super().__init__(obs_dim, n_agents, options)
        self.options = options
        ratio, rank, layers = options.message_ratio, options.edge_rank, range(options.layers)
        self.width = width = max(int(ratio * obs_dim), 1) if ratio else options.message_dim
        gate_level = options.gate_temperature * math.log(
            options.gate_threshold / (1 - options.gate_threshold)
        )
        start = START_MARGIN * gate_level / max(block_scales(options)) if options.edge_units == "prior" else 0

        self.embed = nn.Linear(obs_dim, width)
        self.divider = groups.Divider(obs_dim, options.group_num, options.group_window)
        self.first_graph = FirstGraph(width, rank)
        self.edge_encoders = nn.ModuleList(EdgeEncoder(width, rank, start) for _ in layers)
        self.convolutions = nn.ModuleList(Convolution(width) for _ in layers)
        self.message_encoder = MessageEncoder(width)

        blocks = options.group_num if options.prior == "group" else 1  # a flat prior knows no blocks
        aib_weights = torch.full((options.layers, blocks, blocks), options.aib_weight)
        self.aib = RateWeights(aib_weights, options.aib_budget, options.dual_lr)
        self.xib = RateWeights(
            torch.full((n_agents,), options.xib_weight), options.xib_budget, options.dual_lr
        )

    def forward(
        self, obs: Tensor, layout: Layout, state: Tensor | None = None, mute: bool = False
    ) -> GraphTalk:
        options = self.options
        group_logits, state = self.divider(obs, layout, state)
        members = layout.to_frames(torch.eye(options.group_num, device=obs.device)[group_logits.argmax(-1)])
        same_group = members @ members.mT
        scale = edge_scales(options, same_group)
        relative = options.edge_units == "prior"
        # A gain of 0 leaves the gate at one half, which is off.
        gain = layout.pairs * (0 if mute else 1 / options.gate_temperature)
        if relative:
            gain *= scale

        features = layout.to_frames(self.embed(obs).relu_())
        initial = self.first_graph(features, same_group)
        edges, adjacency = [], []
        for encode, convolve in zip(self.edge_encoders, self.convolutions, strict=True):
            edge = encode(features, initial)
            latent = gaussian_sample(edge.mean, edge.log_var) if self.training else edge.mean
            if self.training and options.gate_noise:
                latent = latent + torch.rand_like(latent).logit(1e-6) / (scale if relative else 1)
            edges.append(edge)
            adjacency.append(gate(latent * gain, options.gate_threshold))
            features = convolve(features, adjacency[-1]).relu()
        message, mean, log_var = self.message_encoder(layout.to_rows(features))
        edge_prior = None if relative else scale
        return GraphTalk(
            message, state, group_logits, members, initial, adjacency, edges, edge_prior, (mean, log_var)
        )

    def losses(self, talk: GraphTalk, obs: Tensor, q: Tensor, layout: Layout, t_env: int) -> Losses:
        options = self.options
        warmth = min(t_env / options.warmup, 1.0) if options.warmup else 1.0

        totals, counts = (part.sum(0) for part in self._block_kl(talk, layout))
        if options.prior == "group":  # every edge counts equally, so the priors differ only in their scales
            aib = self.aib(totals, counts, warmth) * counts / counts.sum().clamp(min=1)
        else:  # one weight a layer; its penalty is shared out over the blocks for the record
            pooled = totals.sum((1, 2), keepdim=True)
            aib = self.aib(pooled, counts.sum(), warmth) * (totals / pooled.clamp(min=1e-12)).detach()
        aib_intra, aib_cross = groups.intra_and_cross(aib)
        rate_intra, rate_cross = groups.intra_and_cross(totals) / groups.intra_and_cross(counts).clamp(min=1)

        message_kl = gaussian_kl(*talk.code).sum(-1)
        by_agent = layout.to_frames(message_kl).sum(0)
        steps_alive = layout.alive.sum((0, 1))
        xib = self.xib(by_agent, steps_alive * self.width, warmth) @ (steps_alive / steps_alive.sum())

        shares = groups.soft_shares(talk.group_logits)
        if options.group_loss == "q":
            ratio = groups.q_distance_ratio(q, shares, layout)
        else:
            ratio = groups.obs_distance_ratio(obs, shares, layout)
        group = options.group_weight * (ratio + groups.occupancy_shortfall(shares, options.group_floor))

        return Losses(
            penalties={"loss_aib": aib.sum(), "loss_xib": xib, "loss_group": group},
            diagnostics={
                "loss_aib_intra": aib_intra,
                "loss_aib_cross": aib_cross,
                "rate_aib_intra": rate_intra,
                "rate_aib_cross": rate_cross,
                "rate_xib": message_kl.mean(),
            },
        )

    def graph(self, talk: GraphTalk, layout: Layout) -> dict[str, Tensor]:
        totals, counts = self._block_kl(talk, layout)
        return {
            "adjacency": torch.stack(talk.adjacency, 1),
            "initial": talk.initial * layout.pairs,
            "groups": layout.to_frames(talk.group_logits.argmax(-1) + 1) - 1,
            "block_kl": totals / counts,
            "message_kl": layout.to_frames(gaussian_kl(*talk.code).sum(-1)),
        }

    def _block_kl(self, talk: GraphTalk, layout: Layout) -> tuple[Tensor, Tensor]:
        """The KL summed over each block's edges [F, L, G, G], and the number of those edges [F, 1, G, G]."""
        layers = (gaussian_kl(edge.mean, edge.log_var, talk.edge_prior) * layout.pairs for edge in talk.edges)
        totals = torch.stack([groups.block_sums(kl, talk.members) for kl in layers], 1)
        return totals, groups.block_sums(layout.pairs, talk.members)[:, None]
