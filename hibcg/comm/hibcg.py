"""HIBCG: groups, a first graph, L layers of Gaussian edges (AIB) and one Gaussian message an agent (XIB).

Without AIB it is BVME, and without both it is GACG.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hibcg.comm import groups
from hibcg.comm.base import Comm, Losses, Sizes, Talk, Update
from hibcg.comm.blocks import intra_and_cross, pair_counts
from hibcg.comm.centroids import Centroids
from hibcg.comm.edges import Convolution, EdgeEncoder, Edges, FirstGraph, Moments, block_moments, gate
from hibcg.comm.layout import Layout
from hibcg.comm.linear import Linear
from hibcg.comm.messages import MessageEncoder
from hibcg.comm.options import HIBCGOptions
from hibcg.comm.priors import MatchedPrior, Prior, Units
from hibcg.information import RateWeights, gaussian_kl
from hibcg.information.budget import Warmth

START_MARGIN = 1.25  # in prior units, edges of the widest block start this many times the gate's level
FIRST_SCORE = 1.0  # the logit at which A⁰ starts when it is itself the graph: open
WATER_SPEED = 3  # with no fixed price under it, the water level has further to rise than a budget's weight


@dataclass
class GraphTalk(Talk):
    group_logits: Tensor  # [R, G]
    members: Tensor  # [F, N, G] one-hot; zeros for the dead
    initial: Tensor  # [F, N, N]
    adjacency: list[Tensor]  # L of [F, N, N]
    edges: list[Edges]  # one a layer; none without AIB
    code: tuple[Tensor, Tensor] | None  # mean and log-variance [R, W]; None without XIB


class HIBCG(Comm):
    Options = HIBCGOptions

    def __init__(self, sizes: Sizes, options: HIBCGOptions) -> None:
        super().__init__(sizes, options)
        if options.group_loss == "q" and options.group_source == "centroids":
            raise ValueError("group_loss=q trains a network: set group_source=network, or group_loss=obs")
        self.options, obs_dim = options, sizes.input_dim
        ratio, rank, layers = options.message_ratio, options.edge_rank, options.layers
        self.width = width = max(int(ratio * obs_dim), 1) if ratio else options.message_dim
        auto = options.group_num == "auto"
        self.groups = min(options.group_max, sizes.n_agents) if auto else int(options.group_num)

        self.embed = Linear(obs_dim, width)
        self.divider: Centroids | groups.Divider | None = None
        if options.group_source == "centroids":
            self.divider = Centroids(obs_dim, self.groups, options.group_window, auto, options.group_centred)
        elif options.group_source == "network":
            self.divider = groups.Divider(obs_dim, self.groups, options.group_window)
        self.first_graph = FirstGraph(width, rank, None if options.aib else FIRST_SCORE)
        if options.aib:
            self.prior = (
                MatchedPrior(options, layers, self.groups, sizes.n_agents)
                if options.prior == "matched"
                else Prior(options, layers, self.groups)
            )
            level = options.gate_temperature * math.log(options.gate_threshold / (1 - options.gate_threshold))
            start = START_MARGIN * level / self.prior.widest if self.prior.relative else 0
            self.edge_encoders = nn.ModuleList(EdgeEncoder(width, rank, start) for _ in range(layers))
        self.address = Linear(obs_dim, width) if options.aib and options.addresses else None
        self.convolutions = nn.ModuleList(Convolution(width) for _ in range(layers))
        self.message_encoder = MessageEncoder(width, width) if options.xib else None

        def weights(shape: tuple[int, ...], price: float, budget: float | None) -> RateWeights:
            charged = price > 0 and options.bandwidth is None
            return RateWeights(shape, price * charged, budget if charged else None, options.dual_lr)

        blocks = 1 if options.prior == "flat" else self.groups  # a flat prior knows no blocks
        self.aib = weights((layers, blocks, blocks), options.aib_weight, options.aib_budget)
        self.xib = weights((sizes.n_agents,), options.xib_weight, options.xib_budget)
        water_lr = WATER_SPEED * options.dual_lr
        self.water = RateWeights((), 0, options.bandwidth, water_lr) if options.bandwidth else None

    def forward(
        self, inputs: Tensor, layout: Layout, state: Tensor | None = None, mute: bool = False
    ) -> GraphTalk:
        """With `group_source=roles`, `inputs` end on G further columns: a one-hot of the role."""
        options, obs = self.options, inputs[:, : self.embed.in_features]
        if self.divider:
            group_logits, state = self.divider(obs, layout, state)
        else:
            group_logits = inputs[:, -self.groups :]
        members = layout.to_frames(torch.eye(self.groups, device=obs.device)[group_logits.argmax(-1)])

        features = layout.to_frames(self.embed(obs).relu_())
        initial = self.first_graph(features, members)
        allowed = layout.pairs * 0 if mute else layout.pairs
        units = self.prior.units() if options.aib else None
        address = layout.to_frames(self.address(obs)) if self.address else 0
        edges, adjacency = [], []
        for layer, convolve in enumerate(self.convolutions):
            if units:
                edges.append(self.edge_encoders[layer](features + address, initial, layout.pairs))
                logits = self._logits(edges[-1], members, Units(*(unit[layer] for unit in units)))
                soft = (logits * allowed).sigmoid_()  # one half, which is off, where not allowed
            else:
                soft = initial * allowed
            adjacency.append(gate(soft, options.gate_threshold))
            features = convolve(features, adjacency[-1]).relu()

        features = layout.to_rows(features)
        message, code = self.message_encoder(features) if self.message_encoder else (features, None)
        return GraphTalk(message.tanh(), state, group_logits, members, initial, adjacency, edges, code)

    def losses(self, talk: GraphTalk, update: Update) -> Losses:
        losses, nats, options = Losses(), [], self.options
        delays = options.edge_delay, max(options.edge_delay, options.price_delay)
        warmth = Warmth(*(update.warmth(options.warmup, delay) for delay in delays))
        if talk.edges:
            nats.append(self._charge_edges(talk, warmth, losses))
            if update.t_env < options.edge_delay:
                # Edges that learn before messages are understood come to signal by opening instead.
                for adjacency in talk.adjacency:
                    adjacency.register_hook(torch.zeros_like)
        if talk.code:
            nats.append(self._charge_messages(gaussian_kl(*talk.code).sum(-1), update.layout, warmth, losses))
        if nats:
            total = losses.diagnostics["rate_total"] = torch.stack(nats).sum() / len(update.obs)
            if self.water:  # every nat has the same price, wherever it is spent (Proposition 4.5)
                losses.penalties["loss_bandwidth"] = self.water(total, torch.ones_like(total), warmth)
        if self.divider:
            losses.penalties["loss_group"] = options.group_weight * self._group_loss(talk, update)
        return losses

    def graph(self, talk: GraphTalk, layout: Layout) -> dict[str, Tensor]:
        graph = {
            "adjacency": torch.stack(talk.adjacency, 1),
            "initial": talk.initial * layout.pairs,
            "groups": torch.where(talk.members.any(-1), talk.members.argmax(-1), -1),
        }
        if talk.edges:
            counts = pair_counts(talk.members)[:, None]
            kl = self.prior.kl(block_moments(talk.edges, talk.members), counts).clamp(min=0)
            graph["block_kl"] = torch.where(counts > 0, kl / counts, torch.nan)
            graph["block_scale"] = self.prior.scales.expand_as(kl)
        if talk.code:
            graph["message_kl"] = layout.to_frames(gaussian_kl(*talk.code).sum(-1))
        return graph

    def _logits(self, edges: Edges, members: Tensor, units: Units) -> Tensor:
        """What the gate's sigmoid is given [F, N, N]: a sample in training, else the mean."""
        sharpness = 1 / self.options.gate_temperature
        logits = edges.mean * (members @ (sharpness * units.mean) @ members.mT)
        if not self.training:
            return logits
        logits.addcmul_(edges.deviation(members, sharpness * units.deviation), torch.randn_like(logits))
        if self.options.gate_noise:
            logits.add_(torch.rand_like(logits).logit(1e-6), alpha=sharpness)
        return logits

    def _charge_edges(self, talk: GraphTalk, warmth: Warmth, losses: Losses) -> Tensor:
        """Add AIB's terms to `losses`, and return the edges' summed KL."""
        moments = Moments(*(part.sum(0) for part in block_moments(talk.edges, talk.members)))
        counts = pair_counts(talk.members).sum(0)
        if self.training:
            self.prior.fit(moments, counts)
        totals = self.prior.kl(moments, counts)
        if self.options.prior == "flat":  # one weight a layer; its penalty is shared out for the record
            pooled = totals.sum((1, 2), keepdim=True)
            aib = self.aib(pooled, counts.sum(), warmth) * (totals / pooled.clamp(min=1e-12)).detach()
        else:  # every edge counts equally, so the priors differ only in their scales
            aib = self.aib(totals, counts, warmth) * counts / counts.sum().clamp(min=1)
        losses.penalties["loss_aib"] = aib.sum()
        rates = intra_and_cross(totals) / intra_and_cross(counts).clamp(min=1)
        for side, penalty, rate in zip(("intra", "cross"), intra_and_cross(aib), rates, strict=True):
            losses.diagnostics |= {f"loss_aib_{side}": penalty, f"rate_aib_{side}": rate}
        return totals.sum()

    def _charge_messages(self, kl: Tensor, layout: Layout, warmth: Warmth, losses: Losses) -> Tensor:
        """Add XIB's terms for the messages' KL [R] to `losses`, and return its sum."""
        steps_alive = layout.alive.sum((0, 1))
        by_agent = self.xib(layout.to_frames(kl).sum(0), steps_alive * self.width, warmth)
        losses.penalties["loss_xib"] = by_agent @ (steps_alive / steps_alive.sum())
        losses.diagnostics["rate_xib"] = kl.mean()
        return kl.sum()

    def _group_loss(self, talk: GraphTalk, update: Update) -> Tensor:
        """Centroids lower it in closed form. A network is trained by its gradient."""
        options, layout = self.options, update.layout
        if isinstance(self.divider, Centroids):
            obs = self.divider.seen(update.obs, layout)
            if self.training:
                self.divider.fit(obs, layout)
            return groups.obs_distance_ratio(obs, layout.to_rows(talk.members), layout)
        shares = groups.soft_shares(talk.group_logits)
        if options.group_loss == "q":
            ratio = groups.q_distance_ratio(update.q, shares, layout)
        else:
            ratio = groups.obs_distance_ratio(update.obs, shares, layout)
        return ratio + groups.occupancy_shortfall(shares, options.group_floor)
