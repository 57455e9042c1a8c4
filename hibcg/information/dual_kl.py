"""DualKL (Zhang et al.): one KL term limits all information, and a second that within a condition."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from hibcg.information.gaussian import gaussian_kl
from hibcg.information.regularizer import Penalty, RowOptions, check_sizes, labelled_rows, row_mean

RANDOM_CENTRE_SCALE = 0.02


class DualKL(nn.Module):
    """β_std·KL(q ‖ N(0, I)) + β_cond·KL(q ‖ N(μ_c, τ²I)). With β_cond = 0 it is StdKL, with β_std = 0 CondKL.

    `partition[label]` is a label's condition c; by default each class is a condition of its own.
    """

    class Options(RowOptions):
        beta_std: float = Field(3e-4, ge=0, description="Weight of the KL to the standard normal.")
        beta_cond: float = Field(2.7e-3, ge=0, description="Weight of the KL to the condition's prior.")
        centres: Literal["simplex", "random", "empirical"] = Field(
            "simplex", description="Centres stay a regular simplex, or start near 0 or at the class means."
        )
        radius: float = Field(3.0, gt=0, le=1e4, description="The simplex's first radius, ρ.")
        tau: float = Field(1.0, gt=0, description="Deviation of the conditional prior.")
        classwise_tau: bool = Field(False, description="Learn a deviation for each condition, from `tau`.")

    partition: Tensor

    def __init__(
        self, dim: int, classes: int, partition: Sequence[int] | None = None, **options: Any
    ) -> None:
        super().__init__()
        self.dim, self.options = dim, self.Options(**options)
        check_sizes(1, dim=dim)
        check_sizes(2, classes=classes)
        table = torch.as_tensor(range(classes) if partition is None else partition)
        if table.shape != (classes,) or table.is_floating_point() or table.min() < 0 or table.max() < 1:
            raise ValueError(
                f"partition must give each of the {classes} classes a condition, numbered from 0, "
                "and have at least two conditions"
            )
        self.register_buffer("partition", table.long())
        self.conditions = int(table.max()) + 1
        self.prior = ConditionalPrior(dim, self.conditions, self.options) if self.options.beta_cond else None

    def forward(self, mean: Tensor, log_var: Tensor, labels: Tensor, mask: Tensor | None = None) -> Penalty:
        """The penalty on codes [..., dim] with `labels` [...], averaged over the rows in `mask` [...]."""
        options = self.options
        limit = options.max_rows if self.training else None
        mean, log_var, labels = labelled_rows(
            mean, log_var, labels, mask, self.dim, len(self.partition), limit
        )
        conditions = self.partition[labels]
        with torch.no_grad():
            counts = conditions.bincount(minlength=self.conditions)
            sums = mean.new_zeros(self.conditions, self.dim).index_add_(0, conditions, mean)
            centroids, present = sums / counts.clamp(min=1)[:, None], counts > 0
            within = row_mean((mean - centroids.index_select(0, conditions)).square_())
            between = row_mean(torch.pdist(centroids[present]))
            ratio = torch.where(between > 0, within / between.square().clamp(min=1e-12), 0)

        kl_std = row_mean(gaussian_kl(mean, log_var))
        loss = options.beta_std * kl_std
        statistics = {"within": within, "between": between, "ratio": ratio, "kl_std": kl_std.detach()}
        if self.prior is not None:
            if self.training and options.centres == "empirical":
                self.prior.centres.place(centroids, present)
            kl_cond = row_mean(self.prior(mean, log_var, conditions))
            loss = loss + options.beta_cond * kl_cond
            statistics["kl_cond"] = kl_cond.detach()
        return Penalty(loss, statistics)


class SimplexCentres(nn.Module):
    """μ_c = ρ·Q·s_c + b: a regular simplex with a learned radius, rotation and offset."""

    vertices: Tensor

    def __init__(self, dim: int, conditions: int, radius: float) -> None:
        super().__init__()
        if dim < conditions - 1:
            raise ValueError(
                f"a simplex of {conditions} conditions needs a latent at least {conditions - 1} wide, "
                f"not {dim}: widen it, use a coarser partition, or set centres=random"
            )
        centred = torch.eye(conditions) - 1 / conditions
        self.register_buffer("vertices", nn.functional.normalize(orthonormal(centred[:, 1:])))
        self.raw_radius = nn.Parameter(radius + torch.tensor(-radius).expm1().neg().log())  # inverts softplus
        self.raw_rotation = nn.Parameter(orthonormal(torch.randn(dim, conditions - 1)).contiguous())
        self.offset = nn.Parameter(torch.zeros(dim))

    def forward(self) -> Tensor:
        radius = nn.functional.softplus(self.raw_radius)
        return radius * self.vertices @ orthonormal(self.raw_rotation).T + self.offset


class FreeCentres(nn.Module):
    """Unconstrained centres. They start near 0, or wherever `place` first puts them."""

    start: Tensor
    placed: Tensor

    def __init__(self, dim: int, conditions: int) -> None:
        super().__init__()
        self.register_buffer("start", RANDOM_CENTRE_SCALE * torch.randn(conditions, dim))
        self.register_buffer("placed", torch.zeros(conditions, dtype=torch.bool))
        self.shift = nn.Parameter(torch.zeros(conditions, dim))

    def place(self, centroids: Tensor, present: Tensor) -> None:
        self.start.copy_(torch.where((present & ~self.placed)[:, None], centroids, self.start))
        self.placed |= present

    def forward(self) -> Tensor:
        return self.start + self.shift


class ConditionalPrior(nn.Module):
    """N(μ_c, τ_c²I). `centres()` gives the μ_c."""

    def __init__(self, dim: int, conditions: int, options: DualKL.Options) -> None:
        super().__init__()
        self.centres: Any = (
            SimplexCentres(dim, conditions, options.radius)
            if options.centres == "simplex"
            else FreeCentres(dim, conditions)
        )
        log_tau = torch.full((conditions, 1), options.tau).log()
        self.log_tau = nn.Parameter(log_tau) if options.classwise_tau else nn.Buffer(log_tau)

    def forward(self, mean: Tensor, log_var: Tensor, conditions: Tensor) -> Tensor:
        """Each element's KL to its condition's prior."""
        centres, tau = (part.index_select(0, conditions) for part in (self.centres(), self.log_tau.exp()))
        return gaussian_kl(mean - centres, log_var, tau)


def orthonormal(matrix: Tensor) -> Tensor:
    """The Q of a thin QR decomposition, with the signs that make it continuous in `matrix`."""
    q, r = torch.linalg.qr(matrix)
    return q * torch.where(r.diagonal() < 0, -1, 1)
