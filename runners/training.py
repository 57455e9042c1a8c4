"""The training loop: collect, learn, and at their intervals log, test and save."""

import os
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hibcg.analysis.dumps import save_dump
from hibcg.configs.loader import load_config
from hibcg.configs.schema import Config
from hibcg.envs import EnvError, VectorEnv
from hibcg.learning.learner import DivergedError
from hibcg.learning.replay import Replay
from hibcg.runners import checkpoints, machine
from hibcg.runners.build import build_env, build_learner
from hibcg.runners.episodes import EpisodeRunner, Result, draw_seeds, summarise
from hibcg.runners.evaluation import play_tests
from hibcg.runners.progress import Display
from hibcg.runners.record import Record


class StoppedError(Exception):
    """A run that had started could not go on. The message names the cause and the checkpoint to use."""


def train(config: str | os.PathLike[str], env_config: str | os.PathLike[str], **overrides: Any) -> Path:
    """Run what `hibcg train --config=... --env-config=... with key=value` runs, and return the run folder."""
    return train_config(load_config(config, env_config, overrides))


def train_config(config: Config) -> Path:
    device = machine.prepare(config.use_cuda, config.threads)
    with closing(build_env(config)) as env:
        plan = machine.plan_replay(env.spec, config.buffer_size)
        training = Training(config, env, device)
        with Record(config, str(device), machine.versions() | env.versions()) as record:
            print(f"{plan}\nRun folder: {record.folder}", flush=True)
            with Display(config.t_max) as display:
                training.run(record, display)
    print(f"Finished: {record.folder}")
    return record.folder


class Training:
    def __init__(self, config: Config, env: VectorEnv, device: torch.device) -> None:
        torch.manual_seed(config.seed)
        # Separate streams, so that testing more or less often does not change what is learned.
        self.train_rng, self.test_rng, replay_rng = np.random.default_rng(config.seed).spawn(3)
        self.config, self.device = config, device
        self.learner = build_learner(config, env.spec, device)
        self.runner = EpisodeRunner(env, self.learner.controller, config, device)
        self.replay = Replay(env.spec, config, replay_rng)
        self.t_env = 0
        self.steps_owed = 0.0  # to the learner, by the replay ratio
        self.results: list[Result] = []
        self.update_metrics: dict[str, list[float]] = defaultdict(list)
        self.logged = 0, time.perf_counter()

    @property
    def epsilon(self) -> float:
        config = self.config
        ends = config.epsilon_start, config.epsilon_finish
        return float(np.interp(self.t_env, (0, config.epsilon_anneal_time), ends))

    def run(self, record: Record, display: Display) -> None:
        config = self.config
        saved = checkpoints.save(record.folder, self.learner, self.t_env)
        try:
            self.test(record, display)
            while self.t_env < config.t_max:
                before = self.t_env
                self.collect()
                self.learn()
                display.advance(self.t_env)
                if self._due(config.log_interval, before):
                    self.log(record)
                if self._due(config.test_interval, before):
                    self.test(record, display)
                if self._due(config.save_model_interval, before):
                    saved = checkpoints.save(record.folder, self.learner, self.t_env)
        except DivergedError as error:
            raise StoppedError(
                f"at step {self.t_env:,} {error}. Try a lower lr. The last good checkpoint is {saved}"
            ) from None
        except EnvError as error:
            saved = checkpoints.save(record.folder, self.learner, self.t_env)
            raise StoppedError(f"at step {self.t_env:,}: {error} Saved {saved}") from error
        except KeyboardInterrupt:
            print(f"Interrupted. Saved {checkpoints.save(record.folder, self.learner, self.t_env)}")
            raise

    def collect(self) -> None:
        results, episodes = self.runner.explore(
            draw_seeds(self.train_rng, self.runner.env.size), self.epsilon
        )
        self.results += results
        for episode in episodes:
            self.replay.add(episode)
            self.t_env += len(episode)
            if self.replay.ready:
                self.steps_owed += self.config.replay_ratio * len(episode)

    def learn(self) -> None:
        while self.steps_owed > 0:
            batch = self.replay.sample(self.device)
            self.steps_owed -= batch.steps
            for name, value in self.learner.update(batch, self.t_env).items():
                self.update_metrics[name].append(value.item())

    def log(self, record: Record) -> None:
        """Record the means since the last record."""
        (t_env, then), now = self.logged, time.perf_counter()
        metrics = summarise(self.results) | {
            "epsilon": self.epsilon,
            "episode": self.replay.added,
            "updates": int(self.learner.updates),
            "steps_per_second": (self.t_env - t_env) / (now - then),
        }
        metrics |= {name: float(np.mean(values)) for name, values in self.update_metrics.items()}
        record.log(self.t_env, metrics)
        self.logged = self.t_env, now
        self.results.clear()
        self.update_metrics.clear()

    def test(self, record: Record, display: Display) -> None:
        seeds = draw_seeds(self.test_rng, self.config.test_nepisode)
        results, watcher = play_tests(self.runner, seeds)
        metrics = {f"test_{name}": value for name, value in summarise(results).items()} | watcher.metrics()
        if self.learner.controller.comm.width:
            metrics["test_return_muted_mean"] = summarise(self.runner.test(seeds, mute=True))["return_mean"]
        save_dump(record.folder / "graphs" / f"{self.t_env}.npz", watcher.dump())
        record.log(self.t_env, metrics)
        display.tested(self.t_env, metrics)

    def _due(self, interval: int, before: int) -> bool:
        return self.t_env >= self.config.t_max or self.t_env // interval > before // interval
