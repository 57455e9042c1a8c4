import json
from pathlib import Path

import numpy as np
import pytest
import torch

from hibcg.comm import Update
from hibcg.comm.layout import scatter
from hibcg.configs.loader import load_config
from hibcg.envs import Spec
from hibcg.learning.episode import Recorder, Window, collate
from hibcg.runners import train
from hibcg.runners.build import build_learner

SPEC = Spec(n_agents=5, obs_dim=11, state_dim=7, n_actions=4, episode_limit=9)
CPU = torch.device("cpu")
TINY_RUN = {
    "t_max": 400,
    "batch_size": 4,
    "batch_size_run": 4,
    "replay_ratio": 1,
    "test_nepisode": 3,
    "test_interval": 200,
    "log_interval": 100,
    "hidden_dim": 16,
    "seed": 1,
    "threads": 1,
}


@pytest.fixture(autouse=True)
def seeded_in_own_folder(tmp_path, monkeypatch):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def game(tmp_path, monkeypatch):
    """The folder of a fake StarCraft II, with the fake packages on the path."""
    for folder in ("Versions/Base69232", "Versions/Base75689", "Maps/SMAC_Maps"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("3m", "MMM", "MMM2", "32x32_flat"):
        (tmp_path / f"Maps/SMAC_Maps/{name}.SC2Map").touch()
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    monkeypatch.syspath_prepend(Path(__file__).parent / "fakes" / "packages")
    return tmp_path


def tiny(preset="hibcg", env="planted", **overrides):
    return train(preset, env, **TINY_RUN | overrides)


def read(run, name):
    return json.loads((run / f"{name}.json").read_text())


def curves(run):
    return {k: (v["steps"], v["values"]) for k, v in read(run, "metrics").items() if k != "steps_per_second"}


def make_learner(preset="hibcg", device=CPU, **overrides):
    config = load_config(preset, "planted", {"hidden_dim": 8, "gamma": 0.9, "seed": 0} | overrides)
    return build_learner(config, SPEC, device)


def update_of(obs, layout, t_env=10**9, **seen):
    return Update(layout, t_env, obs, **seen)


def random_frames(seed, lengths=(9, 4, 6, 1)):
    """Dense arrays [T + 1, B, ...] of uneven episodes, in which agents die and join and inputs are sparse."""
    rng, shape = np.random.default_rng(seed), (max(lengths) + 1, len(lengths), SPEC.n_agents)
    lengths = np.array(lengths)
    terminated = np.arange(len(lengths)) % 2 == 1
    alive = rng.random(shape) < 0.75
    alive[..., 0] = True
    alive &= (np.arange(shape[0])[:, None] <= lengths - terminated)[..., None]
    available = rng.random((*shape, SPEC.n_actions)) < 0.6
    available[..., 1] = True
    actions = np.roll((rng.random(available.shape) * available).argmax(-1) * alive, 1, axis=0)
    actions[0] = SPEC.n_actions
    obs = rng.standard_normal((*shape, SPEC.obs_dim), np.float32)
    return {
        "alive": alive,
        "state": rng.standard_normal((*shape[:2], SPEC.state_dim), np.float32),
        "actions": actions,
        "reward": rng.standard_normal((*shape[:2], 1), np.float32),
        "obs": obs * (rng.random(obs.shape) < 0.7),
        "available": available,
        "lengths": lengths,
        "terminated": terminated,
    }


def record(frames):
    recorder = Recorder(SPEC)
    for t, alive in enumerate(frames["alive"]):
        dense = (frames[name][t] for name in ("state", "actions", "reward"))
        recorder.add(alive, *dense, frames["obs"][t][alive], frames["available"][t][alive])
    return recorder.episodes(frames["lengths"], frames["terminated"])


def whole(episodes, spec=SPEC, device=CPU):
    return collate([Window(episode, 0, 0, len(episode)) for episode in episodes], spec, device)


def valued(batch):
    return scatter(torch.ones_like(batch.valued, dtype=bool), batch.valued, batch.learned.shape)


def make_batch(seed=0):
    return whole(record(random_frames(seed)))
