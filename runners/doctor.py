"""`hibcg doctor`: does what a run would do first, and says what it finds."""

import platform
import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import torch

from hibcg.configs.schema import Config
from hibcg.envs import VectorEnv
from hibcg.envs.contract import check_step
from hibcg.runners import machine
from hibcg.runners.build import build_env


def examine(config: Config) -> Iterator[str]:
    """One line for each check that passes. The first that fails raises the error that `train` would."""
    libraries = ", ".join(f"{name} {version}" for name, version in machine.versions().items())
    yield f"Install: Python {platform.python_version()}, {libraries}"
    device = machine.prepare(config.use_cuda, config.threads)
    name = torch.cuda.get_device_name() if device.type == "cuda" else "the processor"
    yield f"Device: {name}, {torch.get_num_threads()} threads"
    with closing(build_env(config)) as env:
        spec = env.spec
        game = "".join(f", {name} {version}" for name, version in env.versions().items())
        yield (
            f"Environment: {config.env} {config.scenario}{game}: {spec.n_agents} agents, "
            f"{spec.obs_dim} inputs, {spec.n_actions} actions, at most {spec.episode_limit} steps"
        )
        yield machine.plan_replay(spec, config.buffer_size)
        started = time.perf_counter()
        steps = _play_randomly(env)
        yield f"Random episode: {steps} steps in {time.perf_counter() - started:.1f} s, all well formed"


def _play_randomly(env: VectorEnv) -> int:
    rng, step, steps = np.random.default_rng(0), env.reset([0]), 0
    while True:
        check_step(step, env.spec, np.ones(1, bool))
        if step.terminated[0] or step.truncated[0]:
            return steps
        step = env.step((rng.random(step.available.shape) * step.available).argmax(-1) * step.alive)
        steps += 1
