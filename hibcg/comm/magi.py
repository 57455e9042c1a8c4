"""MAGI: a dense attention graph under one information bottleneck, rebuilt from GIB (Wu et al., 2020)."""

import math
from dataclasses import dataclass

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from hibcg.comm.base import Comm, Losses, Sizes, Talk, Update
from hibcg.comm.edges import Convolution
from hibcg.comm.layout import Layout
from hibcg.comm.linear import Linear
from hibcg.comm.messages import MessageEncoder
from hibcg.information.densities import Mixture

BARRED = -1e9  # a score whose softmax is exactly 0


@dataclass
class AttentionTalk(Talk):
    adjacency: list[Tensor]  # L of [F, N, N]
    attention: list[Tensor]  # L of log-probabilities [F, N, N] over the agent itself and its senders
    sample: Tensor  # [R, W]
    log_var: Tensor  # [R, W]


class MAGI(Comm):
    class Options(BaseModel, extra="forbid"):
        layers: int = Field(2, ge=1, le=8, description="Graph layers.")
        message_dim: int = Field(16, ge=1, le=4096, description="Width of node features and messages.")
        draws: int = Field(3, ge=1, le=64, description="Senders that an agent draws in training.")
        temperature: float = Field(0.1, ge=1e-3, description="Temperature of those relaxed draws.")
        components: int = Field(100, ge=1, le=4096, description="Gaussians in the messages' prior.")
        beta: float = Field(1e-4, ge=0, description="The one weight on the structure's and messages' KL.")
        warmup: int = Field(10_000, ge=0, description="Environment steps over which that weight ramps up.")

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.options, self.width = options, options.message_dim
        self.embed = Linear(sizes.input_dim, self.width)
        self.scorers = nn.ModuleList(Linear(self.width, 2, bias=False) for _ in range(options.layers))
        self.convolutions = nn.ModuleList(Convolution(self.width) for _ in range(options.layers))
        self.message_encoder = MessageEncoder(self.width, self.width)
        self.message_prior = Mixture(self.width, options.components)

    def forward(
        self, inputs: Tensor, layout: Layout, state: None = None, mute: bool = False
    ) -> AttentionTalk:
        features = layout.to_frames(self.embed(inputs).relu_())
        allowed = layout.pairs * 0 if mute else layout.pairs
        barred = (1 - allowed - torch.eye(layout.shape[2], device=inputs.device)) * BARRED
        adjacency, attention = [], []
        for score, convolve in zip(self.scorers, self.convolutions, strict=True):
            receiver, sender = score(features).split(1, -1)
            attention.append((nn.functional.leaky_relu(receiver + sender.mT, 0.2) + barred).log_softmax(-1))
            adjacency.append(self._weights(attention[-1]) * allowed)
            features = convolve(features, adjacency[-1]).relu()
        sample, (_, log_var) = self.message_encoder(layout.to_rows(features))
        return AttentionTalk(sample.tanh(), None, adjacency, attention, sample, log_var)

    def losses(self, talk: AttentionTalk, update: Update) -> Losses:
        layout = update.layout
        uniform = (layout.pairs.sum(-1) + 1).log()
        by_agent = torch.stack([(log_p.exp() * log_p).sum(-1) + uniform for log_p in talk.attention]).sum(0)
        structure, message = layout.to_rows(by_agent).mean(), self._message_kl(talk).mean()
        weight = self.options.beta * update.warmth(self.options.warmup)
        return Losses(
            penalties={"loss_aib": weight * structure, "loss_xib": weight * message},
            diagnostics={"rate_xib": message, "rate_total": structure + message},
        )

    def graph(self, talk: AttentionTalk, layout: Layout) -> dict[str, Tensor]:
        return {"adjacency": torch.stack(talk.adjacency, 1)}

    def _weights(self, log_p: Tensor) -> Tensor:
        """The mean of a few relaxed draws in training, else the probabilities that they are drawn from."""
        if not self.training:
            return log_p.exp()
        draws = log_p.expand(self.options.draws, *log_p.shape)
        return nn.functional.gumbel_softmax(draws, self.options.temperature).mean(0)

    def _message_kl(self, talk: AttentionTalk) -> Tensor:
        """An estimate [R] from one sample: the code's negative entropy, less the prior's log-density."""
        if self.training:
            self.message_prior.fit(talk.sample, talk.log_var.exp())
        entropy = 0.5 * (talk.log_var + math.log(2 * math.pi * math.e)).sum(-1)
        return -entropy - self.message_prior(talk.sample)
