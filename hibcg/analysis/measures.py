"""Numbers that say whether a graph has learned anything."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hibcg.analysis.graphs import Graphs, ratio, same_label


class Finding(NamedTuple):
    name: str
    value: str
    beside: str  # what to compare it with
    meaning: str


# A finding is shown if its value was measured, and so is each comparison beside it.
FINDINGS = [
    Finding(
        "Test return",
        "{test_return_mean:,.3f}",
        "muted {test_return_muted_mean:,.3f}",
        "Muted is the same episodes with every edge cut. If that scores as well, the graph isn't helping.",
    ),
    Finding(
        "Density",
        "{density:.1%}",
        "within {density_within:.1%}; across {density_across:.1%}",
        "The share of ordered pairs of living agents with an edge in any layer; also by their groups.",
    ),
    Finding(
        "Edges that are right",
        "{precision:.0%}",
        "by chance {true_density:.0%}",
        "Precision: the share of edges that are in the task's right graph.",
    ),
    Finding(
        "Right edges found",
        "{recall:.0%}",
        "by chance {density:.0%}",
        "Recall: the share of the right graph's edges that are on in some layer.",
    ),
    Finding(
        "Edges kept a step",
        "{persistence:.0%}",
        "by chance {density:.0%}",
        "The share of edges still on at the next step. At 100% the graph never drops one.",
    ),
    Finding(
        "Edge length",
        "{edge_length:,.2f}",
        "any pair {pair_distance:,.2f}",
        "The mean distance that an edge spans. If it is less than for any pair, agents talk to neighbours.",
    ),
    Finding(
        "Groups in use",
        "{groups_in_use:.1f}",
        "of {groups_allowed:.0f}; largest {largest_group:.0%}",
        "The mean number of groups with a living member, and the largest one's share of the agents.",
    ),
    Finding(
        "Groups match roles",
        "{role_agreement:z.2f}",
        "by chance 0",
        "The adjusted Rand index of the groups against the environment's roles. 1 is a perfect match.",
    ),
    Finding(
        "Message rate",
        "{message_rate:.3g}",
        "nats a message",
        "The mean KL of a living agent's message. Near 0, messages carry nothing.",
    ),
]


def measure(graphs: Graphs) -> dict[str, float]:
    """Over all steps of all episodes. One that the dump has no arrays or no pairs for is left out."""
    found = {name: ratio(part.sum(), whole.sum()) for name, (part, whole) in _counts(graphs).items()}
    if graphs.layers:
        lasting = graphs.on[:, :-1] & graphs.pairs[:, 1:]
        found["persistence"] = ratio(*map(np.count_nonzero, (lasting & graphs.on[:, 1:], lasting)))
    if graphs.layers and graphs.positions is not None:
        places = (graphs.positions @ np.array([1, 1j])).astype(np.complex64)
        distances = abs(places[..., None] - places[..., None, :])
        for name, edges in (("edge_length", graphs.on), ("pair_distance", graphs.pairs)):
            found[name] = ratio(distances[edges].sum(dtype=float), np.count_nonzero(edges))
    if graphs.groups is not None:
        found |= _measure_groups(graphs)
    if graphs.message_kl is not None:
        found["message_rate"] = ratio(graphs.message_kl[graphs.alive].sum(dtype=float), graphs.alive.sum())
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}


def by_step(graphs: Graphs) -> dict[str, np.ndarray]:
    """The densities, and the precision and recall, at each step [E, T]; NaN where there is no pair."""
    return {name: ratio(*counts) for name, counts in _counts(graphs).items()}


def rand_terms(pairs: Any, grouped: Any, same_role: Any, both: Any) -> tuple[Any, Any]:
    """The adjusted Rand index as a numerator and a denominator, from counts of pairs of agents."""
    chance = grouped * same_role / pairs
    return both - chance, (grouped + same_role) / 2 - chance


def findings(numbers: Mapping[str, float]) -> list[Finding]:
    """Measures and a test's metrics, put into words."""

    def fill(template: str) -> list[str]:
        try:
            return [template.format_map(numbers)]
        except KeyError:
            return []

    return [
        Finding(name, value, ", ".join(text for part in beside.split("; ") for text in fill(part)), meaning)
        for name, template, beside, meaning in FINDINGS
        for value in fill(template)
    ]


def _counts(graphs: Graphs) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each share, the number of edges [E, T] in its part and in its whole."""
    if not graphs.layers:
        return {}
    on, pairs = _count(graphs.on), _count(graphs.pairs)
    counts = {"density": (on, pairs)}
    if graphs.groups is not None:
        on_within, within = _count(graphs.on & graphs.within), _count(graphs.within)
        counts |= {"density_within": (on_within, within), "density_across": (on - on_within, pairs - within)}
    if graphs.truth is not None:
        right, true = _count(graphs.on & graphs.truth), _count(graphs.pairs & graphs.truth)
        counts |= {"precision": (right, on), "recall": (right, true), "true_density": (true, pairs)}
    return counts


def _count(edges: np.ndarray) -> np.ndarray:
    return edges.sum((-2, -1), dtype=np.int32)


def _measure_groups(graphs: Graphs) -> dict[str, np.ndarray]:
    membership = graphs.membership[graphs.filled]
    sizes = (membership[..., None] == np.unique(membership[membership >= 0])).sum(1)
    found = {
        "groups_in_use": ratio(np.count_nonzero(sizes), len(sizes)),
        "largest_group": ratio(sizes.max(-1, initial=0).sum(), sizes.sum()),
    }
    if graphs.block_kl is not None:
        found["groups_allowed"] = np.array(graphs.block_kl.shape[-1])
    if graphs.roles is not None:
        alike = same_label(graphs.roles) & graphs.pairs
        masks = graphs.pairs, graphs.within, alike, graphs.within & alike
        pairs, grouped, same_role, both = (float(np.count_nonzero(mask)) for mask in masks)
        if 0 < same_role < pairs:  # the index means nothing with one role, or with one for each agent
            found["role_agreement"] = ratio(*rand_terms(pairs, grouped, same_role, both))
    return found
