"""Watches test episodes: measures the graphs that the agents act on, and keeps some for the dump."""

import math

import numpy as np
import torch

from hibcg.comm import Comm, Layout
from hibcg.comm.groups import block_sums, intra_and_cross, pair_distances
from hibcg.envs import Step
from hibcg.learning.controller import Output

MAX_DUMP_BYTES = 64_000_000  # before compression
PADDING = {"groups": -1, "roles": -1, "block_kl": np.nan}  # the rest is padded with zeros


class GraphWatcher:
    def __init__(self, comm: Comm, dump_episodes: int, episode_limit: int) -> None:
        self.comm, self.dump_episodes, self.episode_limit = comm, dump_episodes, episode_limit
        self.sums: dict[str, torch.Tensor] = {}
        self.steps: list[dict[str, np.ndarray]] = []
        self.dump_steps = episode_limit

    def __call__(self, t: int, step: Step, running: np.ndarray, layout: Layout, output: Output) -> None:
        graph = self.comm.graph(output.talk, layout)
        if "adjacency" in graph:
            self._measure(graph, layout, output.q)
        if t == 0 and self.steps:  # the dump comes from the first batch of episodes
            self.dump_steps = 0
        if t < self.dump_steps and running[: self.dump_episodes].any():
            self._keep(graph, step, running, layout)

    def metrics(self) -> dict[str, float]:
        """Densities and the G-distance; one that has no pairs to be measured on is left out."""
        if not self.sums:
            return {}
        on, pairs = self.sums["on"], self.sums["pairs"]
        metrics = {"graph_density": on.sum() / pairs.sum()}
        if "distances" in self.sums:
            within, between = self.sums["distances"] / pairs
            metrics["graph_density_intra"], metrics["graph_density_cross"] = on / pairs
            metrics["group_distance"] = between / within
        return {name: value.item() for name, value in metrics.items() if math.isfinite(value)}

    def dump(self) -> dict[str, np.ndarray]:
        """The kept episodes, as arrays [E, T, ...]."""
        return {name: np.stack([step[name] for step in self.steps], axis=1) for name in self.steps[0]}

    def _measure(self, graph: dict[str, torch.Tensor], layout: Layout, q: torch.Tensor) -> None:
        on = (graph["adjacency"].amax(1) > 0) * layout.pairs
        if "groups" in graph:
            labels = graph["groups"].unique()
            members = (graph["groups"][..., None] == labels).float()  # the dead are in no pair
            distances, pairs = pair_distances(layout.to_frames(q), members, layout.pairs)
            sums = {"on": intra_and_cross(block_sums(on, members)), "pairs": pairs, "distances": distances}
        else:
            sums = {"on": on.sum(), "pairs": layout.pairs.sum()}
        self.sums = {name: value.double() + self.sums.get(name, 0) for name, value in sums.items()}

    def _keep(self, graph: dict[str, torch.Tensor], step: Step, running: np.ndarray, layout: Layout) -> None:
        frames, alive = layout.frames.cpu().numpy(), layout.alive[0].cpu().numpy()
        arrays = {name: values.cpu().numpy() for name, values in graph.items()}
        known = {"alive": alive, "positions": step.positions, "roles": step.roles}
        for name, values in known.items():
            if values is not None:
                arrays[name] = values[frames]
                arrays[name][~alive[frames]] = PADDING.get(name, 0)
        if not self.steps:
            step_bytes = 1 + sum(values.itemsize * math.prod(values.shape[1:]) for values in arrays.values())
            self.dump_steps = max(MAX_DUMP_BYTES // step_bytes, 1)
            self.dump_episodes = min(
                self.dump_episodes, len(running), max(self.dump_steps // self.episode_limit, 1)
            )

        kept = {"filled": running[: self.dump_episodes].copy()}
        wanted = frames < self.dump_episodes
        for name, values in arrays.items():
            kept[name] = np.full((self.dump_episodes, *values.shape[1:]), PADDING.get(name, 0), values.dtype)
            kept[name][frames[wanted]] = values[wanted]
        self.steps.append(kept)
