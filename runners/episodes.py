"""The episode runner: plays a batch of episodes side by side, from their first step to their last."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from hibcg.comm import Layout
from hibcg.configs.schema import Config
from hibcg.envs import Step, VectorEnv
from hibcg.learning.batch import Inputs
from hibcg.learning.controller import Controller, Output, epsilon_greedy
from hibcg.learning.episode import Episode, Recorder

SEEDS = 2**31
type Result = dict[str, float]  # one episode's `return`, `ep_length` and environment statistics
# The integer is the time, and the array says who is acting [B].
type Watcher = Callable[[int, Step, np.ndarray, Layout, Output], None]


@dataclass
class EpisodeRunner:
    env: VectorEnv
    controller: Controller
    config: Config
    device: torch.device

    def explore(self, seeds: Sequence[int], epsilon: float) -> tuple[list[Result], list[Episode]]:
        """Play ε-greedily, with sampled edges and messages, and keep the episodes for replay."""
        self.controller.train()
        self.env.set_testing(False)
        recorder = Recorder(self.env.spec)
        results, lengths, terminated = self._play(seeds, epsilon, recorder=recorder)
        episodes = recorder.episodes(lengths, terminated)
        return list(results.values()), [episodes[b] for b in results]

    def test(self, seeds: Sequence[int], mute: bool = False, watch: Watcher | None = None) -> list[Result]:
        """Play greedily, with mean edges and messages: one result for each of any number of seeds."""
        self.controller.eval()
        self.env.set_testing(True)
        results: list[Result] = []
        while seeds:
            batch, seeds = seeds[: self.env.size], seeds[self.env.size :]
            played = self._play(batch, 0.0, mute=mute, watch=watch)[0]
            results += played.values()
            seeds = [*seeds, *((seed + 1) % SEEDS for b, seed in enumerate(batch) if b not in played)]
        return results

    @torch.inference_mode()
    def _play(
        self,
        seeds: Sequence[int],
        epsilon: float,
        mute: bool = False,
        recorder: Recorder | None = None,
        watch: Watcher | None = None,
    ) -> tuple[dict[int, Result], np.ndarray, np.ndarray]:
        """The results of the episodes that the simulator did not drop, and all lengths and terminations."""
        spec, size = self.env.spec, len(seeds)
        results: dict[int, Result] = {}
        returns, lengths = np.zeros(size), np.zeros(size, int)
        running, terminated = np.ones(size, bool), np.zeros(size, bool)
        actions = np.full((size, spec.n_agents), spec.n_actions)
        step, memory = self.env.reset(seeds), None
        while True:
            team_reward = getattr(step.reward, self.config.reward_scalarisation)(1, keepdims=True)
            returns += np.where(running, team_reward[:, 0], 0)
            terminated |= running & step.terminated
            if recorder:
                seen = step.alive & (running & ~terminated)[:, None]
                reward = team_reward if self.config.common_reward else step.reward
                recorder.add(seen, step.state, actions, reward, step.obs[seen], step.available[seen])
            for b in np.flatnonzero(running & (step.terminated | step.truncated)).tolist():
                running[b] = False
                if step.dropped is None or not step.dropped[b]:
                    stats = {name: float(values[b]) for name, values in step.stats.items()}
                    results[b] = stats | {"return": returns[b].item(), "ep_length": lengths[b].item()}
            if not running.any():
                return dict(sorted(results.items())), lengths, terminated

            # With one step in the layout, rows are simply the living agents in order.
            alive = step.alive & running[:, None]
            layout = Layout(alive[None], self.device)
            obs, last_action, available = (
                torch.as_tensor(part[alive], device=self.device)
                for part in (step.obs, actions, step.available)
            )
            output = self.controller(Inputs(layout, obs, last_action), memory, mute)
            if watch:
                watch(lengths.max(), step, running, layout, output)
            actions = np.zeros_like(actions)
            actions[alive] = epsilon_greedy(output.q, available, epsilon).cpu().numpy()
            step, memory = self.env.step(actions), output.memory
            lengths += running


def summarise(results: Iterable[Result]) -> dict[str, float]:
    """EPyMARL's statistics: `return_mean`, `return_std`, and `<name>_mean` for the rest."""
    columns: dict[str, list[float]] = {}
    for result in results:
        for name, value in result.items():
            columns.setdefault(name, []).append(value)
    means = {f"{name}_mean": float(np.mean(values)) for name, values in columns.items()}
    return means | {"return_std": float(np.std(columns["return"]))}


def draw_seeds(rng: np.random.Generator, count: int) -> list[int]:
    return rng.integers(SEEDS, size=count).tolist()
