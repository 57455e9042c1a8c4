"""ExpoComm (arXiv 2502.19717): messages travel one hop a step around a fixed exponential graph."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from hibcg.comm.base import Comm, Losses, Sizes, Talk, Update
from hibcg.comm.layout import Layout
from hibcg.comm.linear import Linear

KEY_DIM = 16
NEGATIVES = 20
TEMPERATURE = 0.07


class Sent(NamedTuple):
    messages: Tensor  # [B, N, W] at the last step; zeros for the dead
    alive: Tensor  # [B, N] at that step
    steps: int


@dataclass
class RelayTalk(Talk):
    messages: Tensor  # [T, B, N, W]
    weights: Tensor  # [T, B, N, K]: how much each agent took from each of its peers, itself first


class ExpoComm(Comm):
    class Options(BaseModel, extra="forbid"):
        topology: Literal["static", "one_peer"] = Field(
            "static", description="Attend to every peer at each step, or read one peer a step in turn."
        )
        message_dim: int = Field(64, ge=1, le=4096, description="Width of messages.")
        auxiliary: Literal["state", "contrastive", "none"] = Field(
            "state", description="Messages should predict the state, or agree within a step and not across."
        )
        auxiliary_weight: float = Field(0.1, ge=0, description="Weight of that loss.")

    on_memory = True
    peers: Tensor

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.options, self.width, agents = options, options.message_dim, sizes.n_agents
        width, both = self.width, sizes.input_dim + self.width
        offsets = torch.tensor([0, *(2**power for power in range((agents - 1).bit_length()))])
        self.register_buffer("peers", (torch.arange(agents)[:, None] + offsets) % agents, persistent=False)
        if options.topology == "static":
            self.query, self.key = Linear(sizes.input_dim, KEY_DIM), Linear(width, KEY_DIM, bias=False)
        self.remember, self.hear = Linear(sizes.input_dim, width), Linear(width, width, bias=False)
        self.relay = nn.GRUCell(width, width)
        self.read = nn.Sequential(Linear(both, width), nn.ReLU())
        if options.auxiliary == "state":
            self.predict = nn.Sequential(Linear(width, width), nn.ReLU(), Linear(width, sizes.state_dim))

    def forward(
        self, inputs: Tensor, layout: Layout, state: Sent | None = None, mute: bool = False
    ) -> RelayTalk:
        own = layout.unpack(self.remember(inputs))
        queries = layout.unpack(self.query(inputs)) if self.options.topology == "static" else own
        sent = state or Sent(torch.zeros_like(own[0]), torch.zeros_like(layout.alive[0]), 0)
        messages, weights = [], []
        for memory, query, alive in zip(own, queries, layout.alive, strict=True):
            weights.append(self._weights(query, sent, alive, mute))
            heard = (weights[-1][..., None] * sent.messages[:, self.peers]).sum(-2)
            relayed = self.relay(
                (memory + self.hear(heard)).relu().flatten(0, 1), sent.messages.flatten(0, 1)
            )
            sent = Sent(relayed.view_as(memory) * alive[..., None], alive, sent.steps + 1)
            messages.append(sent.messages)
        stacked = torch.stack(messages)
        features = self.read(torch.cat([inputs, layout.pack(stacked)], 1))
        return RelayTalk(features, sent, stacked, torch.stack(weights))

    def losses(self, talk: RelayTalk, update: Update) -> Losses:
        layout, weight = update.layout, self.options.auxiliary_weight
        if self.options.auxiliary == "state":
            state = update.state.flatten(0, 1)[layout.cells // layout.shape[2]]
            error = (self.predict(layout.pack(talk.messages)) - state).square().mean()
            return Losses({"loss_auxiliary": weight * error})
        if self.options.auxiliary == "contrastive":
            nce = self._info_nce(talk.messages, layout.alive)
            # Without the floor its gradient would grow as it is solved, and drown the TD loss's.
            balance = (update.td_loss / nce.clamp(min=1)).detach()
            return Losses({"loss_auxiliary": weight * balance * nce}, {"info_nce": nce})
        return Losses()

    def graph(self, talk: RelayTalk, layout: Layout) -> dict[str, Tensor]:
        weights = talk.weights.flatten(0, 1)[layout.frames]
        adjacency = torch.zeros_like(layout.pairs).scatter_(2, self.peers.expand_as(weights), weights)
        return {"adjacency": (adjacency * layout.pairs)[:, None]}

    def _weights(self, query: Tensor, sent: Sent, alive: Tensor, mute: bool) -> Tensor:
        """[B, N, K]. An agent can always read itself, and a peer that was alive to send and still is."""
        offset = torch.arange(self.peers.shape[1], device=alive.device)
        readable = (sent.alive & alive)[:, self.peers] & (not mute) | (offset == 0)
        if self.options.topology == "one_peer":
            return (readable & (offset == sent.steps % len(offset))).to(query.dtype)
        scores = (query[:, :, None] * self.key(sent.messages)[:, self.peers]).sum(-1) * KEY_DIM**-0.5
        return scores.masked_fill(~readable, -torch.inf).softmax(-1)

    def _info_nce(self, messages: Tensor, alive: Tensor) -> Tensor:
        """The positive is another agent at the same step; negatives come from beyond the graph's diameter."""
        (steps, episodes, agents), device = alive.shape, alive.device
        unit = nn.functional.normalize(messages, dim=-1)
        shift = int(torch.randint(1, max(agents, 2), ()))
        positive = (unit * unit.roll(shift, 2)).sum(-1, keepdim=True)

        t = torch.arange(steps, device=device)
        far = ((t[:, None] - t).abs() >= self.peers.shape[1])[:, None] & alive.any(-1).T  # [T, B, T]
        other = (torch.rand(far.shape, device=device) * far).argmax(-1), torch.arange(episodes, device=device)
        some = torch.randperm(agents, device=device)[:NEGATIVES]
        negative = (unit @ unit[:, :, some][other].mT).masked_fill(
            ~alive[:, :, some][other][:, :, None], -1e4
        )

        counted = alive & alive.roll(shift, 2) & far.any(-1, keepdim=True)
        losses = -(torch.cat([positive, negative], -1) / TEMPERATURE).log_softmax(-1)[..., 0]
        return (losses * counted).sum() / counted.sum().clamp(min=1)
