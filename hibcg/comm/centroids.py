"""A divider that is fitted in closed form: k-means on spare parts, which Ward's rule merges into groups.

Gradients would rather cut a large group in two than find a small one. Spare parts can do both, and the cut is
merged away. A centroid is the mean of its agents' *next* observations, so a split on noise collapses.
"""

import numpy as np
import torch
from torch import Tensor, nn

from hibcg.comm.groups import centred, earlier, window_sums
from hibcg.comm.layout import Layout

PARTS = 3  # for each group allowed
MEMORY = 0.2  # how far one update moves the running sums
INTERVAL = 5  # updates between merges
STARVED = 0.02  # of an equal share; such a part starts again as half of another
GROUP_PRICE = 0.05  # with `auto`, a further group must explain this share of what all the parts do
CHANCE = 4  # and this many times what a split at random would
LOYALTY = 0.02  # new groups must explain this share more than the present ones
ABSENT = -1e9  # the score of a group that has no part


class Centroids(nn.Module):
    labels: Tensor  # [P]: each part's group
    sizes: Tensor  # [P], [P, D] and []: running sums of rows, of their observations, and of their squares
    sums: Tensor
    power: Tensor
    weight: Tensor  # [G, D] and [G]: an observation's linear score is highest for the nearest group
    bias: Tensor
    updates: Tensor

    def __init__(self, obs_dim: int, groups: int, window: int, auto: bool, centre: bool) -> None:
        """If `auto`, `groups` is only the most that may be found. `centre` takes off the team's mean."""
        super().__init__()
        self.window, self.auto, self.centre, parts = window, auto, centre, PARTS * groups
        self.register_buffer("labels", torch.arange(parts) % groups)
        self.register_buffer("sizes", torch.full((parts,), 1e-3))
        self.register_buffer("sums", 1e-6 * torch.randn(parts, obs_dim))
        self.register_buffer("power", torch.zeros(()))
        self.register_buffer("weight", torch.randn(groups, obs_dim))
        self.register_buffer("bias", torch.zeros(groups))
        self.register_buffer("updates", torch.tensor(0))

    def forward(self, obs: Tensor, layout: Layout, recent: Tensor | None) -> tuple[Tensor, Tensor]:
        """Scores [R, G], and the window's evidence to carry on as `recent`."""
        scores = nn.functional.linear(obs, self.weight)  # linear, so centring these centres the observations
        return window_sums(self.seen(scores, layout) + self.bias, layout, recent, self.window)

    def seen(self, rows: Tensor, layout: Layout) -> Tensor:
        return centred(rows, layout) if self.centre else rows

    @torch.no_grad()
    def fit(self, obs: Tensor, layout: Layout) -> None:
        """One step of Lloyd's algorithm on observations [R, D] as `seen`, and now and then a new merge."""
        evidence = nn.functional.linear(obs, *_nearest(self.sums, self.sizes))
        scores, _ = window_sums(evidence, layout, None, self.window)
        parts = earlier(torch.eye(len(self.sizes), device=obs.device)[scores.argmax(-1)], layout)
        self.sizes.lerp_(parts.sum(0) + 1e-6, MEMORY)
        self.sums.lerp_(parts.T @ obs, MEMORY)
        self.power.lerp_(parts.sum(1) @ torch.linalg.vector_norm(obs, dim=1).square(), MEMORY)
        if self.updates % INTERVAL == 0:
            self._merge()
            self._restart()
        self.updates += 1
        members = torch.eye(len(self.bias), device=obs.device)[self.labels].T
        sizes = members @ self.sizes
        weight, bias = _nearest(members @ self.sums, sizes.clamp(min=1e-9))
        self.weight.copy_(weight)
        self.bias.copy_(bias.masked_fill(sizes == 0, ABSENT))

    def _merge(self) -> None:
        sizes, sums, labels = (part.cpu().numpy() for part in (self.sizes.double(), self.sums, self.labels))
        mean = sums.sum(0) / sizes.sum()
        centred = sums - np.outer(sizes, mean)
        products = centred @ centred.T
        most = explained(products, sizes, np.arange(len(sizes)))
        by_chance = MEMORY * (self.power.item() / sizes.sum() - mean @ mean)
        price = max(GROUP_PRICE * most, CHANCE * by_chance) if self.auto else 0

        def worth(clusters: np.ndarray) -> float:
            return explained(products, sizes, clusters) - price * len(np.unique(clusters))

        clusters = ward(products, sizes, len(self.bias), price)
        if worth(clusters) > worth(labels) + LOYALTY * most:
            self.labels.copy_(torch.as_tensor(relabel(clusters, labels, sizes, len(self.bias))))

    def _restart(self) -> None:
        for part in (self.sizes < STARVED * self.sizes.mean()).nonzero()[:, 0]:
            other = torch.multinomial(self.sizes, 1)[0]
            self.sizes[other] /= 2
            self.sums[other] /= 2
            self.sizes[part], self.labels[part] = self.sizes[other], self.labels[other]
            nudge = 0.01 * self.sums[other].square().mean().sqrt() * torch.randn_like(self.sums[other])
            self.sums[part] = self.sums[other] + nudge


def _nearest(sums: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias of a linear score that is highest for the nearest centroid."""
    centroids = sums / sizes[:, None]
    return centroids, -0.5 * centroids.square().sum(1)


def _pool(products: np.ndarray, sizes: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parts' `products` [P, P] of centred sums and their `sizes` [P], pooled by cluster."""
    members = clusters == np.unique(clusters)[:, None]
    return members @ products @ members.T, members @ sizes


def explained(products: np.ndarray, sizes: np.ndarray, clusters: np.ndarray) -> float:
    """The sum of squares between the `clusters` [P]."""
    products, sizes = _pool(products, sizes, clusters)
    return (products.diagonal() / sizes).sum()


def ward(products: np.ndarray, sizes: np.ndarray, most: int, price: float) -> np.ndarray:
    """Each part's cluster [P]: the cheapest pair merges while over `most` remain or it is under `price`."""
    clusters = np.arange(len(sizes))
    while len(names := np.unique(clusters)) > 1:
        pooled, totals = _pool(products, sizes, clusters)
        own = pooled.diagonal()
        joined = (np.add.outer(own, own) + 2 * pooled) / np.add.outer(totals, totals)
        costs = np.add.outer(own / totals, own / totals) - joined
        np.fill_diagonal(costs, np.inf)
        if len(names) <= most and costs.min() >= price:
            break
        kept, gone = np.unravel_index(costs.argmin(), costs.shape)
        clusters[clusters == names[gone]] = names[kept]
    return clusters


def relabel(clusters: np.ndarray, labels: np.ndarray, sizes: np.ndarray, groups: int) -> np.ndarray:
    """Labels [P] for the `clusters` that let most agents keep theirs, as blocks learn what they mean."""
    names, index = np.unique(clusters, return_inverse=True)
    overlap, chosen = np.zeros((len(names), groups)), np.zeros(len(names), int)
    np.add.at(overlap, (index, labels), sizes)
    for _ in names:
        cluster, label = np.unravel_index(overlap.argmax(), overlap.shape)
        chosen[cluster] = label
        overlap[cluster] = overlap[:, label] = -1
    return chosen[index]
