"""Drives a `VectorEnv` as a runner would."""

import copy
from contextlib import closing

import numpy as np


def opened(env_class, size=1, **options):
    return closing(env_class(env_class.Options(**options), size))


def play(env, seeds, action=None):
    """Every step of a batch of episodes. Agents take `action`, or else a random available one."""
    rng = np.random.default_rng(0)
    steps = [copy.deepcopy(env.reset(seeds))]
    while not (steps[-1].terminated | steps[-1].truncated).all():
        last = steps[-1]
        actions = (rng.random(last.available.shape) * last.available).argmax(-1) if action is None else action
        steps.append(copy.deepcopy(env.step(actions * last.alive)))
    return steps
