"""Run folders and dumps written by hand, so that the right answers are known."""

import json
from pathlib import Path

import numpy as np

from hibcg.analysis.dumps import save_dump


def write_run(folder, curve=None, status="COMPLETED", **config):
    """`curve` maps steps to test returns."""
    curve = {0: 0.0, 100: 1.0} if curve is None else curve
    files = {
        "config": {"name": "a", "env": "sc2", "env_args": {"map_name": "3m"}, "seed": 1, "t_max": 100}
        | config,
        "run": {"status": status},
        "metrics": {"test_return_mean": {"steps": list(curve), "values": list(curve.values())}},
    }
    Path(folder).mkdir(parents=True)
    for name, content in files.items():
        Path(folder, f"{name}.json").write_text(json.dumps(content))
    return Path(folder)


def write_dump(path, arrays):
    save_dump(Path(path), arrays)
    return Path(path)


def small_dump():
    """Four agents for two steps and one of padding. Agent 3 falls, and groups 1 and 3 are never used.

    Step 0 has 0 -> 1 and 0 -> 3 in layer 1, and 0 -> 1 and 3 -> 2 in layer 2. Step 1 has 0 -> 1 in layer 1.
    The right graph is 0 -> 1 and 1 -> 3.
    """
    adjacency, truth = np.zeros((1, 3, 2, 4, 4), np.float32), np.zeros((1, 3, 4, 4), bool)
    for t, layer, sender, receiver, weight in [
        (0, 0, 0, 1, 0.75),
        (0, 0, 0, 3, 0.5),
        (0, 1, 0, 1, 1.0),
        (0, 1, 3, 2, 0.001),
        (1, 0, 0, 1, 0.75),
        (1, 0, 2, 2, 1.0),  # a self-loop is no edge
    ]:
        adjacency[0, t, layer, receiver, sender] = weight
    truth[0, :, 1, 0] = truth[0, :, 3, 1] = True
    groups = np.array([[[2, 2, 0, 0], [2, 2, 0, -1], [-1] * 4]])
    return {
        "adjacency": adjacency,
        "truth": truth,
        "groups": groups,
        "alive": groups >= 0,
        "filled": np.array([[True, True, False]]),
        "roles": np.where(groups >= 0, [0, 0, 0, 1], -1),
        "positions": np.tile(np.float32([[0, 0], [3, 0], [3, 4], [0, 4]]), (1, 3, 1, 1)),
        "message_kl": np.float32([[[1, 2, 3, 4], [1, 1, 2, 0], [0] * 4]]),
        "block_kl": np.arange(96, dtype=np.float32).reshape(1, 3, 2, 4, 4),
    }


def noisy_dump(steps, agents=100, layers=2):
    """The worst case for a page: every edge is on, with a weight that doesn't compress."""
    rng = np.random.default_rng(0)
    return {
        "adjacency": rng.random((1, steps, layers, agents, agents), np.float32),
        "groups": rng.integers(3, size=(1, steps, agents)),
        "positions": 50 * rng.random((1, steps, agents, 2), np.float32),
        "message_kl": rng.random((1, steps, agents), np.float32),
    }
