"""The graphs of one dump: as NumPy arrays, as networkx graphs and as PyG `Data`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hibcg.analysis.dumps import find_dump, load_dump
from hibcg.analysis.folders import RunError

if TYPE_CHECKING:
    import networkx
    from torch_geometric.data import Data

AXES = {
    "adjacency": "ETLNN",
    "alive": "ETN",
    "filled": "ET",
    "groups": "ETN",
    "roles": "ETN",
    "positions": "ETN2",
    "message_kl": "ETN",
    "block_kl": "ETLGG",
    "initial": "ETNN",
    "truth": "ETNN",
}
NODE_ARRAYS = {"groups": "group", "roles": "role", "positions": "pos", "message_kl": "message_kl"}


@dataclass
class Graphs:
    """A dump's arrays, None where it lacks one. Without a graph, `adjacency` has no layers."""

    adjacency: np.ndarray
    alive: np.ndarray
    filled: np.ndarray
    groups: np.ndarray | None = None
    roles: np.ndarray | None = None
    positions: np.ndarray | None = None
    message_kl: np.ndarray | None = None
    block_kl: np.ndarray | None = None
    initial: np.ndarray | None = None
    truth: np.ndarray | None = None

    @staticmethod
    def of(dump: Mapping[str, np.ndarray], source: str = "the dump") -> Graphs:
        """Checks the shapes. Without `alive` or `filled`, every agent and step counts."""
        arrays = {name: dump[name] for name in AXES if name in dump}
        if not arrays.keys() & {"adjacency", "alive"}:
            raise RunError(f"{source} has neither `adjacency` nor `alive`, so there is nothing to show")
        size = _check(arrays, source)
        episodes, steps, agents = (size[axis] for axis in "ETN")
        arrays.setdefault("adjacency", np.zeros((episodes, steps, 0, agents, agents), np.float32))
        alive = arrays.get("alive", np.ones((episodes, steps, agents))).astype(bool)
        filled = arrays.get("filled", alive.any(-1)).astype(bool)
        if "truth" in arrays:
            arrays["truth"] = arrays["truth"].astype(bool)
        if "groups" in arrays:
            alive &= arrays["groups"] >= 0
        return Graphs(**arrays | {"alive": alive & filled[..., None], "filled": filled})

    @property
    def layers(self) -> int:
        return self.adjacency.shape[2]

    @cached_property
    def heaviest(self) -> float:
        """The top of the scale of weights: 1, unless some weight is more."""
        return float(self.adjacency.max(initial=1, where=np.isfinite(self.adjacency)))

    @cached_property
    def pairs(self) -> np.ndarray:
        """[E, T, N, N]: the ordered pairs of different living agents."""
        return self.alive[..., None] & self.alive[..., None, :] & ~np.eye(self.alive.shape[-1], dtype=bool)

    @cached_property
    def on(self) -> np.ndarray:
        """[E, T, N, N]: the pairs that have an edge in any layer."""
        return (self.adjacency > 0).any(2) & self.pairs

    @cached_property
    def within(self) -> np.ndarray:
        """[E, T, N, N]: the pairs in one group."""
        return same_label(self.membership) & self.pairs

    @cached_property
    def membership(self) -> np.ndarray:
        """[E, T, N]: `groups`, or for a method without them one group of all the living."""
        return np.where(self.alive, 0 if self.groups is None else self.groups, -1)

    def episode(self, index: int) -> Graphs:
        """That episode alone, without the padding after its end."""
        if not 0 <= index < len(self.filled):
            raise RunError(f"the dump has episodes 0 to {len(self.filled) - 1}, not {index}")
        return self[index : index + 1, : max(self.filled[index].sum(), 1)]

    def __getitem__(self, where: tuple[slice, slice]) -> Graphs:
        """A slice of the episodes and of the steps."""
        arrays = {name: getattr(self, name) for name in AXES}
        return Graphs(**{name: array[where] for name, array in arrays.items() if array is not None})

    def block_density(self) -> tuple[np.ndarray, np.ndarray]:
        """The U groups in use, and each block's share of edges on [E, T, L, U, U]: NaN if it has no pair."""
        used = np.unique(self.membership[self.alive])
        members = (self.membership[:, :, None, :, None] == used).astype(np.float32)
        pairs = self.pairs[:, :, None]
        on, possible = (members.mT @ edges @ members for edges in ((self.adjacency > 0) & pairs, pairs))
        return used, ratio(on, possible)

    def to_networkx(self, episode: int, step: int, layer: int | None = None) -> networkx.DiGraph:
        """The living agents and their edges, from sender to receiver. No `layer`: the largest weight."""
        import networkx

        agents, nodes, edges, weights = self._graph(episode, step, layer)
        graph = networkx.DiGraph()
        for index, agent in enumerate(agents.tolist()):
            graph.add_node(agent, **{name: values[index].tolist() for name, values in nodes.items()})
        graph.add_weighted_edges_from(zip(*agents[edges].tolist(), weights.tolist(), strict=True))
        return graph

    def to_pyg(self, episode: int, step: int, layer: int | None = None) -> Data:
        """The same graph, with nodes numbered from 0. `agent` holds each one's index in the dump."""
        import torch

        vars(torch.jit).setdefault("script", lambda code: code)  # gone from torch, but PyG's import calls it
        from torch_geometric.data import Data

        agents, nodes, edges, weights = self._graph(episode, step, layer)
        arrays = nodes | {"agent": agents, "edge_index": edges, "edge_weight": weights}
        return Data(num_nodes=len(agents), **{name: torch.tensor(array) for name, array in arrays.items()})

    def _graph(
        self, episode: int, step: int, layer: int | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """The living agents, their attributes, the edges [2, M] as indices into them, and the weights."""
        if not self.filled[episode, step]:
            raise IndexError(f"episode {episode} has steps 0 to {self.filled[episode].sum() - 1}, not {step}")
        agents, layers = np.flatnonzero(self.alive[episode, step]), self.adjacency[episode, step]
        matrix = (layers.max(0, initial=0) if layer is None else layers[layer]) * self.pairs[episode, step]
        sent = matrix[np.ix_(agents, agents)].T
        nodes = {
            attribute: getattr(self, name)[episode, step, agents]
            for name, attribute in NODE_ARRAYS.items()
            if getattr(self, name) is not None
        }
        return agents, nodes, np.array(np.nonzero(sent > 0)), sent[sent > 0]


def load_graphs(source: str | os.PathLike[str], initial: bool = True) -> Graphs:
    """The graphs of a dump, or of a run folder's newest. Leaving out `initial` saves a third of the time."""
    path = find_dump(source)
    return Graphs.of(load_dump(path, skip=() if initial else ("initial",)), str(path))


def same_label(labels: np.ndarray) -> np.ndarray:
    return labels[..., None] == labels[..., None, :]


def order_by_group(groups: np.ndarray) -> np.ndarray:
    """The living agents, by group and then by index."""
    return np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]


def ratio(part: Any, whole: Any) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return part / np.where(whole == 0, np.nan, whole)


def _check(arrays: dict[str, np.ndarray], source: str) -> dict[str, int]:
    """The size of each axis, once the arrays are known to agree on it."""
    size = {"2": 2}
    for name, array in arrays.items():
        axes = AXES[name]
        agreed = tuple(size.setdefault(axis, n) for axis, n in zip(axes, array.shape, strict=False))
        kinds = "iu" if name in ("groups", "roles") else "biuf"
        if (
            len(axes) != array.ndim
            or agreed != array.shape
            or not array.size
            or array.dtype.kind not in kinds
        ):
            raise RunError(
                f"{source} has `{name}` as {array.dtype} {list(array.shape)}; "
                f"expected [{', '.join(axes)}] like its other arrays, with integers for groups and roles"
            )
    if "groups" in arrays and arrays["groups"].max() >= size.get("G", np.inf):
        raise RunError(f"{source} has more `groups` than its `block_kl` has blocks")
    return size
