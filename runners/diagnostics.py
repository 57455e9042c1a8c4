"""Measures the graphs that the agents act on. Every figure is a ratio of two sums over test steps."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hibcg.analysis.measures import rand_terms
from hibcg.comm import Layout
from hibcg.comm.blocks import block_sums, intra_and_cross, pair_counts, pair_distances
from hibcg.envs import Step
from hibcg.learning.controller import Output
from hibcg.runners.episodes import Result


class GraphMeter:
    """The name of a figure that is an array has a `{}` for each axis."""

    def __init__(self, groups: int) -> None:
        self.groups = groups
        self.sums: dict[str, tuple[Tensor, Tensor]] = {}
        self.last_groups: Tensor | None = None  # [B, N]

    def add(self, t: int, graph: dict[str, Tensor], step: Step, layout: Layout, output: Output) -> None:
        def known(values: np.ndarray) -> Tensor:
            return torch.as_tensor(values, device=layout.frames.device)[layout.frames]

        on = (graph["adjacency"] > 0) * layout.pairs[:, None]
        union, pairs, features = on.amax(1), layout.pairs.sum(), output.talk.features
        self._add("graph_density", union.sum(), pairs)
        self._add("graph_density_layer{}", on.sum((0, 2, 3)), pairs)
        self._add("graph_degree", union.sum(), len(features))
        self._add("message_variance", features.var(0, correction=0).mean() * len(features), len(features) - 1)
        if "message_kl" in graph:
            self._add("message_rate", graph["message_kl"].sum(), len(features))
        if step.truth is not None:
            truth = known(step.truth) * layout.pairs
            self._add("edge_precision", (union * truth).sum(), union.sum())
            self._add("edge_recall", (union * truth).sum(), truth.sum())
        if "groups" not in graph:
            return

        groups = graph["groups"]
        members = one_hot(groups + 1, self.groups + 1)[..., 1:].float()
        self._add_blocks(graph, on, members, layout.to_frames(output.q), layout.pairs)
        self._add_groups(t, groups, members, layout)
        if step.roles is not None:
            self._add("group_rand_index", *role_agreement(members, known(step.roles).long()))

    def metrics(self) -> dict[str, float]:
        """A figure with nothing to be measured on, such as an empty block's density, is left out."""
        metrics = {}
        for name, (total, count) in self.sums.items():
            ratios = (total / count).cpu().numpy()
            for index in np.argwhere(np.isfinite(ratios)).tolist():
                metrics[name.format(*index)] = ratios[*index].item()
        within, between = (metrics.pop(f"distance_{side}", 0) for side in ("intra", "cross"))
        return metrics | ({"group_distance": between / within} if within and between else {})

    def _add_blocks(
        self, graph: dict[str, Tensor], on: Tensor, members: Tensor, q: Tensor, pairs: Tensor
    ) -> None:
        counts = pair_counts(members)
        distances, sides = pair_distances(q, members, pairs)
        union = intra_and_cross(block_sums(on.amax(1), members))
        for index, side in enumerate(("intra", "cross")):
            self._add(f"graph_density_{side}", union[index], sides[index])
            self._add(f"distance_{side}", distances[index], sides[index])
        by_block = {"graph_density": block_sums(on, members[:, None])}
        if "block_kl" in graph:
            by_block["graph_kl"] = graph["block_kl"].nan_to_num() * counts[:, None]
            by_block["prior_scale"] = graph["block_scale"] * counts[:, None]
            self._add("graph_kl_layer{}", by_block["graph_kl"].sum((0, 2, 3)), counts.sum())
        for name, values in by_block.items():
            self._add(name + "_layer{}_block{}_{}", values.sum(0), counts.sum(0))

    def _add_groups(self, t: int, groups: Tensor, members: Tensor, layout: Layout) -> None:
        sizes = members.sum(1)
        self._add("group_count", (sizes > 0).sum(), len(sizes))
        self._add("group_size_{}", sizes.sum(0), len(sizes))
        now = groups.new_full(layout.shape[1:], -1).index_copy_(0, layout.frames, groups)
        if t and self.last_groups is not None:
            both = (now >= 0) & (self.last_groups >= 0)
            self._add("group_stability", (both & (now == self.last_groups)).sum(), both.sum())
        self.last_groups = now

    def _add(self, name: str, total: Tensor, count: Tensor | int) -> None:
        sums = self.sums.get(name, (0, 0))
        self.sums[name] = sums[0] + total.double(), sums[1] + torch.as_tensor(count).double()


def role_agreement(members: Tensor, roles: Tensor) -> tuple[Tensor, Tensor]:
    """The adjusted Rand index's two terms, between groups [F, N, G], zero for the dead, and roles [F, N]."""
    table = (members.mT @ one_hot(roles.clamp(min=0)).float()).double()
    sizes = table.sum((1, 2)), table.sum(2), table.sum(1), table
    pairs, *alike = ((size * (size - 1)).sum() for size in sizes)
    return rand_terms(pairs.clamp(min=1), *alike)


def muting_metrics(heard: list[Result], muted: list[Result]) -> dict[str, float]:
    """From the same episodes played both ways: the muted return, and the error of the difference."""
    returns = np.array([[result["return"] for result in results] for results in (heard, muted)])
    stderr = np.diff(returns, axis=0).std() / np.sqrt(max(len(heard) - 1, 1))
    return {"test_return_muted_mean": returns[1].mean().item(), "test_muting_stderr": stderr.item()}
