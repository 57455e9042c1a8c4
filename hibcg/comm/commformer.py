"""CommFormer (arXiv 2405.08550): one learned graph for every situation, and attention along it."""

from dataclasses import dataclass

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from hibcg.comm.base import Comm, Sizes, Talk
from hibcg.comm.layout import Layout
from hibcg.comm.linear import Linear


@dataclass
class StaticTalk(Talk):
    adjacency: Tensor  # [F, N, N]


class CommFormer(Comm):
    class Options(BaseModel, extra="forbid"):
        message_dim: int = Field(64, ge=1, le=4096, description="Width of the attention block.")
        sparsity: float = Field(0.4, gt=0, le=1, description="The share of the agents that each listens to.")

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.width = width = options.message_dim
        self.senders = min(max(int(options.sparsity * sizes.n_agents), 1), sizes.n_agents - 1)
        self.logits = nn.Parameter(torch.ones(sizes.n_agents, sizes.n_agents))
        self.embed = nn.Sequential(Linear(sizes.input_dim, width), nn.GELU())
        # Only edges are attended to, so the embedding of "edge" is a constant: the projections' bias.
        self.project = Linear(width, 3 * width)
        self.combine = Linear(width, width)
        self.feed_forward = nn.Sequential(Linear(width, width), nn.GELU(), Linear(width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, inputs: Tensor, layout: Layout, state: None = None, mute: bool = False) -> StaticTalk:
        features = self.embed(inputs)
        query, key, value = layout.to_frames(self.project(features)).chunk(3, -1)
        edges = self._graph() * layout.pairs * (not mute)
        heard = edges + torch.eye(layout.shape[2], device=inputs.device)
        scores = (query @ key.mT * self.width**-0.5).masked_fill(heard.detach() < 0.5, -torch.inf)
        weights = scores.softmax(-1) * heard  # the product is how gradients reach the graph
        features = self.norms[0](features + self.combine(layout.to_rows(weights @ value)))
        features = self.norms[1](features + self.feed_forward(features))
        return StaticTalk(features, None, weights * layout.pairs)

    def graph(self, talk: StaticTalk, layout: Layout) -> dict[str, Tensor]:
        return {"adjacency": talk.adjacency[:, None]}

    def _graph(self) -> Tensor:
        """Each agent's best senders [N, N]; in training with Gumbel noise, and straight through a softmax."""
        scores = self.logits - 1e9 * torch.eye(len(self.logits), device=self.logits.device)
        soft = nn.functional.gumbel_softmax(scores) if self.training else scores.softmax(-1)
        hard = torch.zeros_like(soft).scatter_(1, soft.topk(self.senders).indices, 1)
        return hard + (soft - soft.detach())
