"""The training loop: collect, learn, and at their intervals log, test and save."""

import os
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hibcg.analysis.dumps import save_dump
from hibcg.analysis.runs import Run
from hibcg.analysis.verdict import JUDGED, verdict
from hibcg.configs import ConfigError
from hibcg.configs.changes import adjust, differences
from hibcg.configs.loader import load_config
from hibcg.configs.schema import Config
from hibcg.envs import EnvError, VectorEnv
from hibcg.learning.learner import DivergedError
from hibcg.learning.replay import Replay
from hibcg.runners import machine, signals
from hibcg.runners.build import build_env, build_learner
from hibcg.runners.checkpoints import Checkpoint, Checkpoints, fitting, warn
from hibcg.runners.diagnostics import muting_metrics
from hibcg.runners.episodes import EpisodeRunner, Result, draw_seeds, summarise
from hibcg.runners.evaluation import play_tests
from hibcg.runners.loggers import Loggers
from hibcg.runners.progress import Display
from hibcg.runners.record import Record, create, hold, read_config, read_status


class StoppedError(Exception):
    """A run that had started could not go on. The message names the cause and the checkpoint to use."""


def train(config: str | os.PathLike[str], env_config: str | os.PathLike[str], **overrides: Any) -> Path:
    """Run what `hibcg train --config=... --env-config=... with key=value` runs, and return the run folder."""
    return train_config(load_config(config, env_config, overrides))


def resume(run: str | os.PathLike[str], **overrides: Any) -> Path:
    """Run what `hibcg resume RUN with key=value` runs, and return the run folder."""
    return resume_with(Path(run), overrides)


def train_config(config: Config) -> Path:
    with _prepared(config) as training, signals.deferred() as stop, hold(create(config)) as record:
        training.open(record)
        training.run(stop, {})
    return record.folder


def resume_with(run: Path, overrides: Mapping[str, Any]) -> Path:
    read_config(run)  # before leaving a lock file in what may be no run folder
    with hold(run) as record:
        stored = read_config(run)
        config = adjust(stored, overrides)
        changes = differences(stored, config)
        with _prepared(config) as training, signals.deferred() as stop:
            inexact = training.open(record)
            step = f"step {training.t_env:,}"
            if config.t_max < stored.t_max and config.t_max <= training.t_env:
                raise ConfigError(f"t_max={config.t_max}: the run is already at {step}. Give a higher one.")
            if not (changes or training.next_task()) and read_status(run) == "COMPLETED":
                print(f"{run} has finished, at {step}. To extend it, add `with t_max=...`.")
                return run
            if inexact:
                warn(f"This resume is inexact: {inexact}. Replay starts empty.")
            if record.has_curves:
                print(f"Resuming from {step}")
            training.run(stop, {"exact": not inexact, "changes": changes})
    return run


@contextmanager
def _prepared(config: Config) -> Iterator[Training]:
    device = machine.prepare(config.use_cuda, config.threads)
    with closing(build_env(config)) as env:
        yield Training(config, env, device)


class Training:
    """Works in small tasks. Between any two, `state` holds all that decides the rest of the run."""

    # The attributes that checkpoints keep as they are: plain numbers, lists and dicts.
    PLAIN = ("episodes", "steps_owed", "results", "update_metrics", "logged", "tested", "saved")

    def __init__(self, config: Config, env: VectorEnv, device: torch.device) -> None:
        self.plan = machine.plan_replay(env.spec, config.buffer_size)
        self.loggers = Loggers(config)
        torch.manual_seed(config.seed)
        # Separate streams, so that testing more or less often does not change what is learned.
        self.rngs = np.random.default_rng(config.seed).spawn(3)
        self.train_rng, self.test_rng, replay_rng = self.rngs
        self.config, self.device = config, device
        self.learner = build_learner(config, env.spec, device)
        self.runner = EpisodeRunner(env, self.learner.controller, config, device)
        self.replay = Replay(env.spec, config, replay_rng)
        self.t_env = self.episodes = 0
        self.steps_owed = 0.0  # to the learner, by the replay ratio
        self.results: list[Result] = []
        self.update_metrics: dict[str, list[float]] = {}
        self.logged, self.tested, self.saved = 0, -1, 0  # the step at which each was last due
        self.logged_at = time.perf_counter()

    @property
    def epsilon(self) -> float:
        config = self.config
        ends = config.epsilon_start, config.epsilon_finish
        return float(np.interp(self.t_env, (0, config.epsilon_anneal_time), ends))

    def open(self, record: Record) -> str:
        """Take a run up where it stopped, changing none of its files. Returns why that is inexact, if so."""
        self.record, self.checkpoints = record, Checkpoints(record.folder, self.replay)
        self.is_new = not (record.has_curves or any(self.checkpoints.folder.glob("*.pt")))
        if self.is_new:
            return ""
        checkpoint, inexact = self.checkpoints.recover()
        record.recall(checkpoint["t_env"], checkpoint.get("curve_lengths"))
        with fitting():
            self.restore(checkpoint)
        return inexact

    def run(self, stop: signals.Stop, resumed: Mapping[str, Any]) -> None:
        config, folder = self.config, self.record.folder
        versions = machine.versions() | self.runner.env.versions()
        resumed = {"step": self.t_env, **resumed}
        how_to_resume = f"hibcg resume {shlex.quote(str(folder))}"
        print(f"{self.plan}\nRun folder: {folder}", flush=True)
        try:
            with self.record.running(config, str(self.device), versions, resumed, self.loggers):
                self._work(stop)
        except signals.Interrupted:
            print(f"Interrupted. Saved {self.checkpoints.newest}\nContinue with: {how_to_resume}")
            raise
        except OSError as error:
            raise StoppedError(
                f"at step {self.t_env:,}: {error}. What was saved before is safe. "
                f"Fix that, and continue with: {how_to_resume}"
            ) from error
        print(*verdict(Run.read(folder).at(self.t_env, JUDGED)), f"Finished: {folder}", sep="\n")

    def next_task(self) -> Callable[[], None] | None:
        config = self.config
        if self.steps_owed > 0:
            return self.learn
        if self._due(config.log_interval, self.logged):
            return self.log
        if self._due(config.test_interval, self.tested):
            return self.test
        if self._due(config.save_model_interval, self.saved):
            return self.save_on_schedule
        return self.collect if self.t_env < config.t_max else None

    def collect(self) -> None:
        results, episodes = self.runner.explore(
            draw_seeds(self.train_rng, self.runner.env.size), self.epsilon
        )
        self.results += results
        self.episodes += len(episodes)
        for episode in episodes:
            self.replay.add(episode)
            self.t_env += len(episode)
            if self.replay.ready:
                self.steps_owed += self.config.replay_ratio * len(episode)
        self.display.advance(self.t_env)

    def learn(self) -> None:
        batch = self.replay.sample(self.device)
        self.steps_owed -= batch.steps
        for name, value in self.learner.update(batch, self.t_env).items():
            self.update_metrics.setdefault(name, []).append(value)

    def log(self) -> None:
        """Record the means since the last record."""
        now = time.perf_counter()
        metrics = summarise(self.results) | {
            "epsilon": self.epsilon,
            "episode": self.episodes,
            "updates": int(self.learner.updates),
            "steps_per_second": (self.t_env - self.logged) / (now - self.logged_at),
        }
        metrics |= {name: float(np.mean(values)) for name, values in self.update_metrics.items()}
        self.record.log(self.t_env, metrics)
        self.logged, self.logged_at = self.t_env, now
        self.results.clear()
        self.update_metrics.clear()

    def test(self) -> None:
        seeds = draw_seeds(self.test_rng, self.config.test_nepisode)
        results, watcher = play_tests(self.runner, seeds)
        metrics = {f"test_{name}": value for name, value in summarise(results).items()} | watcher.metrics()
        if self.learner.controller.comm.width:
            metrics |= muting_metrics(results, self.runner.test(seeds, mute=True))
        save_dump(self.record.folder / "graphs" / f"{self.t_env}.npz", watcher.dump())
        self.record.log(self.t_env, metrics)
        self.tested = self.t_env
        self.display.tested(self.t_env, metrics)

    def save_on_schedule(self) -> None:
        self.saved = self.t_env
        self.save()

    def save(self) -> None:
        self.checkpoints.save(self.state(), self.config.checkpoint_replay)

    def state(self) -> Checkpoint:
        return {
            "t_env": self.t_env,
            "learner": self.learner.state_dict(),
            "optimizer": self.learner.optimizer.state_dict(),
            "training": {name: getattr(self, name) for name in self.PLAIN},
            "numpy_rngs": [rng.bit_generator.state for rng in self.rngs],
            "torch_rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state() if self.device.type == "cuda" else None,
            "curve_lengths": self.record.lengths,
            "seconds_unlogged": time.perf_counter() - self.logged_at,
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        self.t_env = checkpoint["t_env"]
        self.learner.load_state_dict(checkpoint["learner"])
        self.learner.optimizer.load_state_dict(checkpoint["optimizer"])
        self.logged_at = time.perf_counter() - checkpoint.get("seconds_unlogged", 0)
        if checkpoint["format_version"] == 1:
            self.logged = self.tested = self.saved = self.t_env
            self.episodes = self.record.latest("episode") or 0
            return
        for name in self.PLAIN:
            setattr(self, name, checkpoint["training"][name])
        for rng, state in zip(self.rngs, checkpoint["numpy_rngs"], strict=True):
            rng.bit_generator.state = state
        torch.set_rng_state(checkpoint["torch_rng"])
        if self.device.type == "cuda" and checkpoint["cuda_rng"] is not None:
            torch.cuda.set_rng_state(checkpoint["cuda_rng"])
        if not self.replay.ready:  # it was lost, or not saved
            self.steps_owed = 0.0

    def _work(self, stop: signals.Stop) -> None:
        if self.is_new:
            self.save()
        self.checkpoints.rewind(self.t_env)
        try:
            with Display(self.config.t_max, self.t_env) as self.display:
                while task := self.next_task():
                    if stop.number:
                        self.save()
                        raise signals.Interrupted(stop.number)
                    task()
        except DivergedError as error:
            raise StoppedError(
                f"at step {self.t_env:,} {error}. Try a lower lr. "
                f"The last good checkpoint is {self.checkpoints.newest}"
            ) from None
        except EnvError as error:
            self.save()
            raise StoppedError(f"at step {self.t_env:,}: {error} Saved {self.checkpoints.newest}") from error

    def _due(self, interval: int, last: int) -> bool:
        """Whether the run has passed a multiple of `interval`, or its end, since the step `last`."""
        return self.t_env // interval > last // interval or last < self.t_env >= self.config.t_max
