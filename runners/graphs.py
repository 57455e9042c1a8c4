"""Watches test episodes: measures the graphs that the agents act on, and keeps some for the dump."""

import math

import numpy as np
import torch

from hibcg.comm import Comm, Layout
from hibcg.envs import Step
from hibcg.learning.controller import Output
from hibcg.runners.diagnostics import GraphMeter

MAX_DUMP_BYTES = 64_000_000  # before compression
PADDING = {"groups": -1, "roles": -1, "block_kl": np.nan}  # the rest is padded with zeros


class GraphWatcher:
    def __init__(self, comm: Comm, dump_episodes: int, episode_limit: int) -> None:
        self.comm, self.dump_episodes, self.episode_limit = comm, dump_episodes, episode_limit
        self.meter = GraphMeter(comm.groups)
        self.steps: list[dict[str, np.ndarray]] = []
        self.dump_steps = episode_limit

    def __call__(self, t: int, step: Step, running: np.ndarray, layout: Layout, output: Output) -> None:
        graph = self.comm.graph(output.talk, layout)
        if "adjacency" in graph and len(layout.frames):
            self.meter.add(t, graph, step, layout, output)
        if t == 0 and self.steps:  # the dump comes from the first batch of episodes
            self.dump_steps = 0
        if t < self.dump_steps and running[: self.dump_episodes].any():
            self._keep(graph, step, running, layout)

    def metrics(self) -> dict[str, float]:
        return self.meter.metrics()

    def dump(self) -> dict[str, np.ndarray]:
        """The kept episodes, as arrays [E, T, ...]."""
        return {name: np.stack([step[name] for step in self.steps], axis=1) for name in self.steps[0]}

    def _keep(self, graph: dict[str, torch.Tensor], step: Step, running: np.ndarray, layout: Layout) -> None:
        frames, alive = layout.frames.cpu().numpy(), layout.alive[0].cpu().numpy()
        arrays = {name: values.cpu().numpy() for name, values in graph.items()}
        known = {"alive": alive, "positions": step.positions, "roles": step.roles, "truth": step.truth}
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
