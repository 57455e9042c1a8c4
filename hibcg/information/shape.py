"""The shape profile of a pair: S(α, β) = sup over W of αH(X|W) + βH(Y|W) − I(X:Y|W).

Axes: P points (α, β) of the grid, K states of W, R pairs.
"""

import itertools
import math
from typing import Any, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import gumbel_softmax, softplus

from hibcg.information.regularizer import Penalty, RowOptions, check_sizes, pick_rows
from hibcg.information.shape_networks import MAX_LOG_RATIO, Critic, Encoder, EntropyModel, frozen

OCCUPANCY_WEIGHT = 0.3
AVERAGING_RATE = 0.02


class Estimate(NamedTuple):
    profile: Tensor  # [P]: S, with a gradient for the pairs only
    independent: Tensor  # [P]: αH(X) + βH(Y), which is S for shuffled pairs
    fitting: Tensor  # a loss for the module's own networks only


class ShapeProfile(nn.Module):
    """Estimates S on a grid, and penalises its lower-left triangle.

    In one backward pass the entropy models and the critic fit, W's encoder ascends S, and whatever made the
    pairs descends the penalty. None of the three gradients reaches the others' parameters.
    """

    class Options(RowOptions):
        max_rows: int | None = Field(256, ge=2, description=RowOptions.model_fields["max_rows"].description)
        weight: float = Field(0.1, ge=0, description="The penalty's weight, λ.")
        penalty: Literal["max", "match"] = Field(
            "max", description="The largest lower-left S, or the squared distance from a target profile."
        )
        target: float = Field(
            1.0, ge=0, description="`match` aims at pairs with a common part of so many nats."
        )
        inputs: Literal["continuous", "categorical"] = Field(
            "continuous", description="Embeddings, whose entropies count from H(X) = 0, or one-hot rows."
        )
        states: int = Field(
            8, ge=1, le=256, description="Values of W. With 1 the penalty is a scalar, −I(X:Y)."
        )
        resolution: int = Field(5, ge=4, le=12, description="α and β go in steps of one over this.")
        hidden: int = Field(32, ge=1, le=4096, description="Width of its networks.")
        temperature: float = Field(1.0, gt=0, description="Of the Gumbel-softmax.")
        ascent_steps: int = Field(0, ge=0, le=100, description="Extra steps of its networks in each call.")
        ascent_lr: float = Field(3e-3, gt=0, le=1, description="Their learning rate.")

    grid: Tensor  # [P, 2]: the lower-left triangle, then its long edge, then (1, 1)
    target: Tensor  # [P]: how far `match` wants S below that of shuffled pairs
    average: Tensor  # [P]: the running mean of S in training
    chords: Tensor  # [triples, P]: S at a point minus the chord between two others
    momentum: Tensor
    power: Tensor

    def __init__(self, x_dim: int, y_dim: int, **options: Any) -> None:
        super().__init__()
        self.x_dim, self.y_dim = x_dim, y_dim
        self.options = chosen = self.Options(**options)
        check_sizes(1, x_dim=x_dim, y_dim=y_dim)
        steps = chosen.resolution
        points = [*((i, total - i) for total in range(2, steps + 1) for i in range(1, total)), (steps, steps)]
        self.lower_left = slice(sum(i + j < steps for i, j in points))
        self.register_buffer("grid", torch.tensor(points) / steps)
        self.register_buffer("target", chosen.target * self.grid.sum(1).clamp(max=1))
        self.register_buffer("average", torch.zeros(len(points)))
        self.register_buffer("chords", _chords(points), persistent=False)

        sizes = chosen.hidden, len(points), chosen.states
        self.encoder, self.critic = Encoder(x_dim, y_dim, *sizes), Critic(x_dim, y_dim, *sizes)
        self.x_model, self.y_model = EntropyModel(x_dim, *sizes), EntropyModel(y_dim, *sizes)
        if chosen.ascent_steps:
            for name in ("momentum", "power"):
                self.register_buffer(name, torch.zeros(sum(weight.numel() for weight in self.parameters())))

    def forward(self, x: Tensor, y: Tensor, mask: Tensor | None = None) -> Penalty:
        """The penalty on the pairs `x` [..., x_dim] and `y` [..., y_dim] in `mask` [...].

        The loss has the penalty's value; the fitting terms add only their gradients.
        """
        profile, independent, fitting = self.estimate(x, y, mask)
        corner, gap = profile[self.lower_left], independent - profile
        penalty = (
            corner.max()
            if self.options.penalty == "max"
            else (gap - self.target)[self.lower_left].square().mean()
        )
        statistics = {
            "lower_left": corner.mean(),
            "mutual_information": gap[-1],  # at (1, 1) the best W is constant
            "convexity_residual": self.convexity_residual(self.average if self.training else profile),
        }
        loss = self.options.weight * penalty + (fitting - fitting.detach())
        return Penalty(loss, {name: value.detach() for name, value in statistics.items()})

    def estimate(self, x: Tensor, y: Tensor, mask: Tensor | None = None) -> Estimate:
        """S at each point of `grid`. With fewer than two pairs it is 0."""
        limit = self.options.max_rows if self.training else None
        x, y = pick_rows(mask, limit, x=(x, self.x_dim), y=(y, self.y_dim))
        if len(x) < 2:
            nothing = sum(tensor.flatten()[:0].sum() for tensor in (x, y, *self.parameters()))
            zeros = self.target.new_zeros(len(self.grid)) + nothing
            return Estimate(zeros, zeros, zeros[0])
        prepare = _continuous if self.options.inputs == "continuous" else _categorical
        (x, x_entropy), (y, y_entropy) = prepare(x), prepare(y)
        if self.training and torch.is_grad_enabled():
            for _ in range(self.options.ascent_steps):
                self._ascend(x.detach(), y.detach())
        gap, fitting = self._gap(x, y)
        independent = self.grid[:, 0] * x_entropy + self.grid[:, 1] * y_entropy
        if self.training:
            self.average.lerp_((independent - gap).detach(), AVERAGING_RATE)
        return Estimate(independent - gap, independent, fitting)

    def convexity_residual(self, profile: Tensor) -> Tensor:
        """How far `profile` [P] is above its chords, on average. The true S is convex, and so gives 0."""
        return (self.chords @ profile).relu().mean()

    def _gap(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """αH(X) + βH(Y) − S = αI(X:W) + βI(Y:W) + I(X:Y|W) at each point, and the fitting loss."""
        pairs = x.detach(), y.detach()
        log_chances = self.encoder(*pairs)  # [P, K, R]
        w = gumbel_softmax(log_chances, self.options.temperature, hard=True, dim=1)
        state = w.detach().max(1, keepdim=True).indices
        partners = same_state_partners(state[:, 0])
        chances = log_chances.detach().exp()
        log_shares = chances.mean(2, keepdim=True).clamp(min=1e-8).log()

        def drawn(values: Tensor) -> Tensor:
            return values.gather(1, state)[:, 0]

        x_told, y_told = frozen(self.x_model, x) - log_shares, frozen(self.y_model, y) - log_shares
        told = self.grid[:, 0, None, None] * x_told + self.grid[:, 1, None, None] * y_told

        # By Bayes' rule, these are the terms of the log-ratio that depend on W, if the models are right.
        # The critic adds the rest. Left to learn them too, it lags W's encoder, which exploits the lag.
        given = frozen(self.encoder, x, y) - log_shares - x_told - y_told
        given_shuffled = drawn(frozen(self.encoder, x, y, partners) - log_shares - x_told)
        given_shuffled = given_shuffled - drawn(y_told).gather(1, partners)
        costs = told + given + frozen(self.critic, x, y)
        shuffled = given_shuffled + drawn(frozen(self.critic, x, y, partners))
        normaliser = shuffled.clamp(max=MAX_LOG_RATIO).logsumexp(1) - math.log(len(x))  # Donsker–Varadhan
        gap = (chances * costs).sum(1).mean(1) - normaliser

        # With the other networks at their best, `costs` is the gap's slope in a pair's chance of a state.
        encoder_loss = (w * costs.detach()).sum(1).mean()
        # Splitting a state leaves S as it is, and a state in use can still learn to stand for something.
        encoder_loss = encoder_loss - OCCUPANCY_WEIGHT * log_chances.logsumexp(2).mean()
        models_loss = -(chances * (self.x_model(pairs[0]) + self.y_model(pairs[1]))).sum(1).mean()
        # The logistic loss has the same best critic as the bound, and far steadier gradients.
        critic_loss = (
            softplus(-drawn(given.detach() + self.critic(*pairs))).mean()
            + softplus(given_shuffled.detach() + drawn(self.critic(*pairs, partners))).mean()
        )
        return gap, encoder_loss + models_loss + critic_loss

    def _ascend(self, x: Tensor, y: Tensor) -> None:
        """A step of Adam, written out so that `state_dict` holds its moments."""
        weights = list(self.parameters())
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(self._gap(x, y)[1], weights)])
        step = self.momentum.lerp_(gradient, 0.1) / (self.power.lerp_(gradient.square(), 0.01).sqrt() + 1e-8)
        for weight, part in zip(weights, step.split([weight.numel() for weight in weights]), strict=True):
            weight.detach().sub_(part.view_as(weight), alpha=self.options.ascent_lr)


def same_state_partners(state: Tensor) -> Tensor:
    """For `state` [P, R], a random other row in each row's state; a row that is alone gets itself."""
    rows = state.shape[1]
    places = torch.arange(rows, device=state.device).expand_as(state)
    shuffle = torch.randperm(rows, device=state.device)
    ordered, order = state[:, shuffle].contiguous().sort(stable=True)
    last = (ordered != ordered.roll(-1, 1)) | (places == rows - 1)
    first = (places * last.roll(1, 1)).cummax(1).values
    order = shuffle[order]
    return torch.empty_like(order).scatter_(1, order, order.gather(1, torch.where(last, first, places + 1)))


def _continuous(x: Tensor) -> tuple[Tensor, Tensor]:
    """Standardised rows, and their entropy. A differential entropy has no natural zero, so this is it."""
    x = x - x.mean(0)
    return x * (x.square().mean(0) + 1e-8).rsqrt(), x.new_zeros(())


def _categorical(x: Tensor) -> tuple[Tensor, Tensor]:
    if (x < 0).any() or ((x.sum(1) - 1).abs() > 0.02).any():
        raise ValueError(
            "categorical rows must be one-hot or probabilities: for embeddings set inputs=continuous"
        )
    shares = x.mean(0)
    return _continuous(x)[0], -(shares * shares.clamp(min=1e-8).log()).sum()


def _chords(points: list[tuple[int, int]]) -> Tensor:
    """A row for each point tu + (1 − t)v between two others: 1 there, −t at u and t − 1 at v."""
    unit, chords = dict(zip(points, torch.eye(len(points)), strict=True)), []
    for u, middle, v in itertools.combinations(sorted(points), 3):
        t = math.dist(middle, v) / math.dist(u, v)
        if math.isclose(math.dist(u, middle) / math.dist(u, v), 1 - t):
            chords.append(unit[middle] - t * unit[u] - (1 - t) * unit[v])
    return torch.stack(chords)
