"""Times one learner update beside the peers' own code, on the same episodes and network sizes.

    python benchmarks/update.py --epymarl PATH --gacg PATH [--shapes 3s5z MMM2 battle_64]
    python benchmarks/update.py --regularizers

Each path is a checkout that you already have; leave one out to skip that peer. Contenders run in processes
of their own and take short turns, so that a change in the machine's load hits all alike.
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import statistics
import sys
import time
import types
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
import yaml

from hibcg.configs.loader import load_config
from hibcg.envs import Spec
from hibcg.learning.episode import Recorder, Window, collate
from hibcg.runners import machine
from hibcg.runners.build import build_learner

EPISODES = 32
WARM = 10**9  # a step by which every penalty is on
TURN_SECONDS = 0.5  # a turn is at least one update
OUR_SPIN, OPENMP_SPIN = os.environ["GOMP_SPINCOUNT"], "300000"
Update = Callable[[], object]


class Shape(NamedTuple):
    spec: Spec
    hidden_dim: int
    message_ratio: float
    turns: int


# SMAC's sizes under EPyMARL's default flags.
SHAPES = {
    "3s5z": Shape(Spec(8, 128, 104, 14, 60), 64, 0.3, 30),
    "MMM2": Shape(Spec(10, 176, 142, 18, 90), 64, 0.3, 10),
    "battle_64": Shape(Spec(64, 338, 130, 21, 100), 128, 0.05, 2),
}


def random_episodes(spec: Spec) -> dict[str, np.ndarray]:
    """Full-length episodes with nobody dead and dense inputs, which is the worst case for packing."""
    rng, frames = np.random.default_rng(0), (EPISODES, spec.episode_limit + 1)
    return {
        "obs": rng.standard_normal((*frames, spec.n_agents, spec.obs_dim), np.float32),
        "state": rng.standard_normal((*frames, spec.state_dim), np.float32),
        "avail_actions": np.ones((*frames, spec.n_agents, spec.n_actions), bool),
        "actions": rng.integers(spec.n_actions, size=(*frames, spec.n_agents, 1)),
        "reward": rng.random((*frames, 1), np.float32),
        "terminated": np.zeros((*frames, 1), np.uint8),
    }


def our_update(preset: str, regularizer: str, shape: Shape) -> Update:
    spec, data = shape.spec, random_episodes(shape.spec)
    overrides: dict[str, Any] = {"hidden_dim": shape.hidden_dim, "regularizer": regularizer, "seed": 0}
    if preset == "hibcg":
        overrides |= {"group_num": 2, "comm_args.message_ratio": shape.message_ratio}
    device = machine.prepare(use_cuda=False, threads=torch.get_num_threads())
    learner = build_learner(load_config(preset, "planted", overrides), spec, device)
    recorder, alive = Recorder(spec), np.ones((EPISODES, spec.n_agents), bool)
    for t in range(spec.episode_limit + 1):
        obs, available = data["obs"][:, t][alive], data["avail_actions"][:, t][alive]
        actions = data["actions"][:, t - 1, :, 0]
        recorder.add(alive, data["state"][:, t], actions, data["reward"][:, t - 1], obs, available)
    episodes = recorder.episodes(np.full(EPISODES, spec.episode_limit), np.zeros(EPISODES, bool))
    batch = collate([Window(episode, 0, 0, len(episode)) for episode in episodes], spec, device)
    return lambda: learner.update(batch, WARM)


def peer_update(checkout: Path, preset: str, shape: Shape) -> Update:
    """The peer's learner under its own preset, with a GRU and the same sizes as ours."""
    sys.path.insert(0, str(checkout / "src"))
    sys.dont_write_bytecode = True
    # GACG calls .cuda() unconditionally, and imports torch_scatter for a method that is not timed.
    mock.patch.object(torch.Tensor, "cuda", lambda tensor: tensor).start()
    sys.modules["torch_scatter"] = types.ModuleType("torch_scatter")
    from components.episode_buffer import EpisodeBatch
    from components.transforms import OneHot
    from controllers import REGISTRY as CONTROLLERS
    from learners import REGISTRY as LEARNERS

    spec, settings = shape.spec, {}
    for file in ("default.yaml", f"algs/{preset}.yaml"):
        settings |= yaml.safe_load((checkout / "src/config" / file).read_text())
    settings |= {"n_agents": spec.n_agents, "n_actions": spec.n_actions, "state_shape": spec.state_dim}
    settings |= {"use_cuda": False, "device": "cpu", "use_rnn": True, "obs_last_action": True}
    settings |= {"hidden_dim": shape.hidden_dim, "rnn_hidden_dim": shape.hidden_dim}
    args = types.SimpleNamespace(**settings | {"gcn_message_dim": shape.message_ratio})

    scheme = {
        "state": {"vshape": spec.state_dim},
        "obs": {"vshape": spec.obs_dim, "group": "agents"},
        "actions": {"vshape": (1,), "group": "agents", "dtype": torch.long},
        "avail_actions": {"vshape": (spec.n_actions,), "group": "agents", "dtype": torch.int},
        "reward": {"vshape": (1,)},
        "terminated": {"vshape": (1,), "dtype": torch.uint8},
    }
    groups, frames = {"agents": spec.n_agents}, spec.episode_limit + 1
    one_hot = {"actions": ("actions_onehot", [OneHot(spec.n_actions)])}
    batch = EpisodeBatch(scheme, groups, EPISODES, frames, preprocess=one_hot)
    batch.update({k: torch.as_tensor(v, dtype=batch[k].dtype) for k, v in random_episodes(spec).items()})
    controller = CONTROLLERS[args.mac](batch.scheme, groups, args)
    learner = LEARNERS[args.learner](controller, batch.scheme, mock.Mock(), args)
    return lambda: learner.train(batch, *([frames] if preset == "gacg" else []), 0, 0)


def serve(pipe: Connection, threads: int, prepare: Callable[..., Update], *args: Any) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    with contextlib.redirect_stdout(io.StringIO()):
        update = prepare(*args)
        while pipe.recv():
            started, updates = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - started) < TURN_SECONDS:
                update()
                updates += 1
            pipe.send(elapsed / updates)


def race(contenders: list[tuple[Any, ...]], shape: Shape, threads: int) -> list[float]:
    """Each contender's median seconds an update, after one turn to warm up."""
    context, pipes = multiprocessing.get_context("spawn"), []
    for contender in contenders:
        # Each gets the OpenMP setting that it has in real use.
        os.environ["GOMP_SPINCOUNT"] = OUR_SPIN if contender[0] is our_update else OPENMP_SPIN
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, threads, *contender, shape), daemon=True).start()
        theirs.close()
        pipes.append(ours)

    def turn(pipe: Connection) -> float:
        time.sleep(0.05)  # lets the last contender's threads stop spinning
        pipe.send(True)
        return pipe.recv()

    rounds = [[turn(pipe) for pipe in pipes] for _ in range(shape.turns + 1)]
    for pipe in pipes:
        pipe.send(False)
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def compare_regularizers(shape: str, preset: str, threads: int) -> None:
    names = "dual_kl", "ceb", "shape"
    plain, *others = race([(our_update, preset, name) for name in ("none", *names)], SHAPES[shape], threads)
    added = "".join(f"  {name} {t / plain - 1:+.0%}" for name, t in zip(names, others, strict=True))
    print(f"{shape:<10} {preset:<6}{plain * 1e3:8,.0f} ms{added}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epymarl", type=Path, help="a checkout of uoe-agents/epymarl")
    parser.add_argument("--gacg", type=Path, help="a checkout of Wei9711/GACG")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--regularizers", action="store_true", help="time each against none, without peers")
    args = parser.parse_args()
    matches = [("qmix", "EPyMARL", args.epymarl, "qmix"), ("hibcg", "GACG", args.gacg, "gacg")]
    for _, peer, checkout, _ in matches:
        if checkout and not (checkout / "src/learners").is_dir():
            parser.error(f"{checkout} is not a checkout of {peer}: it has no src/learners")

    print(f"torch {torch.__version__}, {args.threads} threads, {EPISODES} episodes an update")
    for name in args.shapes:
        for preset, peer, checkout, their_preset in matches:
            if args.regularizers:
                compare_regularizers(name, preset, args.threads)
                continue
            contenders = [
                (our_update, preset, "none"),
                *([(peer_update, checkout, their_preset)] if checkout else []),
            ]
            ours, *theirs = race(contenders, SHAPES[name], args.threads)
            against = "".join(f"  {peer:>8} {t * 1e3:8,.0f} ms  {t / ours:5.1f}x" for t in theirs)
            print(f"{name:<10} {preset:<6}{ours * 1e3:8,.0f} ms{against}", flush=True)


if __name__ == "__main__":
    main()
