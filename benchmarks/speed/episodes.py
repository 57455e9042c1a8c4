"""Episodes of a half-trained policy, with their real lengths and deaths."""

import contextlib
import io
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from hibcg.configs.loader import load_config
from hibcg.configs.schema import Config
from hibcg.envs import Spec
from hibcg.learning.batch import Batch
from hibcg.learning.episode import Episode, Window, collate, pack, unpack
from hibcg.runners import checkpoints, train
from hibcg.runners.build import build_controller, build_env
from hibcg.runners.episodes import EpisodeRunner

EPISODES = 32
CACHE = Path(tempfile.gettempdir()) / "hibcg-speed"
CPU = torch.device("cpu")


class Task(NamedTuple):
    env: str
    map_name: str
    t_max: int  # of the QMIX run whose policy plays
    hidden_dim: int  # these two are the paper's, and are given to every contender
    message_ratio: float

    def config(self, preset: str, **overrides: Any) -> Config:
        return load_config(preset, self.env, {"env_args.map_name": self.map_name, "seed": 0} | overrides)

    def spec(self) -> Spec:
        return build_env(self.config("qmix", batch_size_run=1)).spec

    def episodes(self) -> list[Episode]:
        """Played once, with ε = 0.05, and then read from the cache."""
        if not (path := CACHE / f"{self.map_name}.npz").exists():
            CACHE.mkdir(exist_ok=True)
            np.savez(path, **pack(self._play()))
        return unpack(np.load(path))

    def batch(self, device: torch.device = CPU) -> Batch:
        windows = [Window(episode, 0, 0, len(episode)) for episode in self.episodes()]
        return collate(windows, self.spec(), device)

    def _play(self) -> list[Episode]:
        settings = {"env_args.map_name": self.map_name, "t_max": self.t_max, "test_interval": self.t_max}
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            saved = checkpoints.load_newest(
                train("qmix", self.env, **settings, seed=0, local_results_path=folder)
            )
        env = build_env(config := self.config("qmix", batch_size_run=EPISODES))
        checkpoints.restore_controller(saved, controller := build_controller(config, env.spec))
        return EpisodeRunner(env, controller, config, CPU).explore(range(EPISODES), 0.05)[1]


TASKS = {
    "3s5z": Task("skirmish", "3s5z", 80_000, 64, 0.3),
    "MMM2": Task("skirmish", "MMM2", 150_000, 64, 0.3),
    "battle_64": Task("magent", "battle_64", 30_000, 128, 0.05),
}
