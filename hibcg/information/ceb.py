"""The conditional entropy bottleneck (Fischer, 2020): compress only what says nothing about the label."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from hibcg.information.densities import LOG_2PI, Mixture, gaussian_log_densities
from hibcg.information.gaussian import gaussian_kl, gaussian_sample
from hibcg.information.regularizer import Penalty, RowOptions, check_sizes, labelled_rows, pick_rows, row_mean

BACKWARD_LOG_VAR_RANGE = (-8.0, 8.0)
FREQUENCY_RATE = 0.01
CLASSIFIER_WIDTH = 64


class CEB(nn.Module):
    """⟨log e(z|x) − log b(z|y)⟩ − e^ρ⟨log c(y|z)⟩, given the encoder e. It holds b, c and a marginal m(z).

    The marginal only measures the rate: it follows the training batches and sends no gradient anywhere.
    """

    class Options(RowOptions):
        weight: float = Field(1.0, ge=0, description="Scales the whole loss.")
        rho: float = Field(
            0.0, ge=-20, le=20, description="Log of the classifier's weight; higher compresses less."
        )
        classifier: Literal["consistent", "learned", "catgen"] = Field(
            "consistent",
            description="Bayes' rule on the backward encoder, a network, or the batch's contrast.",
        )
        bidirectional: bool = Field(
            False, description="Also draw z from the label, and tell its row from the others by CatGen."
        )
        radius: float = Field(
            0.3, gt=0, le=1e4, description="How far from 0 the backward encoder's means start."
        )
        components: int = Field(
            32, ge=1, le=4096, description="Gaussians in the marginal that measures the rate."
        )

    frequencies: Tensor  # the labels' running shares, up to a factor

    def __init__(self, dim: int, classes: int, **options: Any) -> None:
        super().__init__()
        self.dim, self.classes, self.options = dim, classes, self.Options(**options)
        check_sizes(1, dim=dim)
        check_sizes(2, classes=classes)
        self.backward_mean = nn.Parameter(torch.randn(classes, dim) * self.options.radius / math.sqrt(dim))
        self.backward_log_var = nn.Parameter(torch.zeros(classes, dim))
        self.classifier = (
            nn.Sequential(nn.Linear(dim, CLASSIFIER_WIDTH), nn.ELU(), nn.Linear(CLASSIFIER_WIDTH, classes))
            if self.options.classifier == "learned"
            else None
        )
        self.marginal = Mixture(dim, self.options.components)
        self.register_buffer("frequencies", torch.full((classes,), FREQUENCY_RATE / classes))

    def forward(self, mean: Tensor, log_var: Tensor, labels: Tensor, mask: Tensor | None = None) -> Penalty:
        """The loss on codes [..., dim] with `labels` [...], averaged over the rows in `mask` [...]."""
        options, gamma = self.options, math.exp(self.options.rho)
        limit = options.max_rows if self.training else None
        mean, log_var, labels = labelled_rows(mean, log_var, labels, mask, self.dim, self.classes, limit)
        z = gaussian_sample(mean, log_var)
        counts = labels.bincount(minlength=self.classes).to(z.dtype)
        shares = counts / max(len(z), 1)
        with torch.no_grad():
            if self.training and len(z):
                self.frequencies.lerp_(shares, FREQUENCY_RATE)
            log_marginal = self.marginal.fit(z, log_var.exp()) if self.training else self.marginal(z)
            rate = row_mean(_log_density(z, mean, log_var) - log_marginal)

        class_mean, class_log_var = self._backward_encoder()
        b_mean, b_scale = (part.index_select(0, labels) for part in (class_mean, (class_log_var / 2).exp()))
        residual = row_mean(gaussian_kl(mean - b_mean, log_var, b_scale))

        # Rows with one label share their b(z|y), so CatGen's sum over rows is a sum over classes, by count.
        contrastive = options.classifier == "catgen"
        logits = self._bayes(z, counts) if contrastive else self.logits(z)
        error = row_mean(cross_entropy(logits, labels, reduction="none"))
        surprise = error + shares.xlogy(counts).sum() if contrastive else error
        loss = residual + gamma * surprise
        statistics = {
            "residual": residual,
            "rate": rate,
            "label_information": torch.special.entr(shares).sum() - error,
            "accuracy": row_mean(logits.argmax(1) == labels),
        }
        if options.bidirectional:
            reverse = row_mean(gaussian_kl(b_mean - mean, 2 * b_scale.log(), (log_var / 2).exp()))
            drawn = gaussian_sample(b_mean, 2 * b_scale.log())
            loss = loss + reverse + gamma * row_mean(catgen(drawn, mean, log_var))
            statistics["reverse_residual"] = reverse
        return Penalty(options.weight * loss, {name: value.detach() for name, value in statistics.items()})

    def logits(self, z: Tensor) -> Tensor:
        """log c(y|z) up to a constant, [..., classes]. CatGen predicts as the consistent classifier does."""
        return (
            self._bayes(z, self.frequencies.clamp(min=1e-12))
            if self.classifier is None
            else self.classifier(z)
        )

    def rate(self, mean: Tensor, log_var: Tensor, samples: int = 8) -> Tensor:
        """Each code's ⟨log e(z|x) − log m(z)⟩ [...], in nats. It is high for unfamiliar codes."""
        check_sizes(1, samples=samples)
        code = pick_rows(None, None, mean=(mean, self.dim), log_var=(log_var, self.dim))
        draws = (gaussian_sample(*code) for _ in range(samples))
        return (
            torch.stack([_log_density(z, *code) - self.marginal(z) for z in draws])
            .mean(0)
            .view(mean.shape[:-1])
        )

    def _backward_encoder(self) -> tuple[Tensor, Tensor]:
        return self.backward_mean, self.backward_log_var.clamp(*BACKWARD_LOG_VAR_RANGE)

    def _bayes(self, z: Tensor, frequencies: Tensor) -> Tensor:
        densities = gaussian_log_densities(z.reshape(-1, z.shape[-1]), *self._backward_encoder())
        return densities.view(*z.shape[:-1], self.classes) + frequencies.log()


class HierarchicalCEB(nn.Module):
    """One CEB for each code of a chain X → Z₁ → Z₂ …, in which a code encodes a sample of the last."""

    Options = CEB.Options

    def __init__(self, dims: Sequence[int], classes: int, **options: Any) -> None:
        super().__init__()
        check_sizes(1, levels=len(dims))
        self.levels = nn.ModuleList(CEB(dim, classes, **options) for dim in dims)

    def forward(
        self, codes: Sequence[tuple[Tensor, Tensor]], labels: Tensor, mask: Tensor | None = None
    ) -> Penalty:
        """`codes` holds each level's mean and log-variance. Statistics end in their level's index."""
        if len(codes) != len(self.levels):
            raise ValueError(
                f"got {len(codes)} codes for {len(self.levels)} levels: pass a (mean, log_var) for each"
            )
        terms = [level(*code, labels, mask) for level, code in zip(self.levels, codes, strict=True)]
        statistics = {
            f"{name}_{i}": value for i, term in enumerate(terms) for name, value in term.statistics.items()
        }
        return Penalty(torch.stack([term.loss for term in terms]).sum(), statistics)


def catgen(z: Tensor, mean: Tensor, log_var: Tensor) -> Tensor:
    """−log of the chance [K] that each of `z` [K, d] is traced to its own row's Gaussian, among all K.

    log K minus its mean is the InfoNCE bound, with the log-density as the critic.
    """
    rows = torch.arange(len(z), device=z.device)
    return cross_entropy(gaussian_log_densities(z, mean, log_var), rows, reduction="none")


def _log_density(z: Tensor, mean: Tensor, log_var: Tensor) -> Tensor:
    return -0.5 * ((z - mean).square() * (-log_var).exp() + log_var + LOG_2PI).sum(1)
