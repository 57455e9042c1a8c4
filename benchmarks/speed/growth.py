"""How time and memory grow with agents, episode length, replay size and run length."""

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import psutil
from race import duration, take_turns
from training import start, training

from hibcg.configs.loader import load_config
from hibcg.configs.schema import Config
from hibcg.learning.episode import Episode


def planted(**overrides: Any) -> Config:
    """Nobody dies there, and observations don't grow with the teams."""
    return load_config("hibcg", "planted", {"seed": 0} | overrides)


def with_agents(args: Any) -> Iterator[dict[str, str]]:
    sizes = (1, 4, 12, 33, 66, 128)
    works = {3 * size: training(planted(**{"env_args.team_size": size})) for size in sizes}
    times, last = take_turns(works, args.turns), None
    for agents, seconds in times.items():
        power = f"{math.log(seconds / times[last], agents / last):.2f}" if last else ""
        yield {"Agents": str(agents), "A training step": duration(seconds), "Grows as N to the": power}
        last = agents


def with_lengths(args: Any) -> Iterator[dict[str, str]]:
    """The time of the same number of steps, which would stay level if the total grew in proportion."""
    episodes = {steps: training(planted(**{"env_args.episode_limit": steps})) for steps in (6, 60, 600)}
    replays = {
        size: training(planted(buffer_size=size, window=4), filled=True) for size in (500, 5000, 50_000)
    }
    for name, works in (("Episode length", episodes), ("Replay size", replays)):
        for size, seconds in take_turns(works, args.turns).items():
            yield {"": f"{name} {size:,}", "1,000 steps": duration(1000 * seconds), "Peak memory": ""}
    for steps in (10_000, 100_000):
        seconds, peak = _whole_run(f"t_max={steps}", "buffer_size=500")
        cells = {"1,000 steps": duration(1000 * seconds / steps), "Peak memory": f"{peak / 1e6:,.0f} MB"}
        yield {"": f"Run length {steps:,}", **cells}


def replay_memory(args: Any, size: int = 1000) -> Iterator[dict[str, str]]:
    """Against a random opponent, which kills few, so that episodes are long and full."""
    settings = {"env_args.map_name": "battle_100", "env_args.opponent": "random", "buffer_size": size}
    run = start(
        load_config("iql", "magent", settings | {"seed": 0, "hidden_dim": 8, "epsilon_finish": 1}),
        filled=True,
    )
    episodes, spec = run.replay.episodes, run.runner.env.spec
    dense = size * (spec.episode_limit + 1) * spec.n_agents * spec.obs_dim * 4
    yield {
        "Episodes": f"{size:,}",
        "Mean steps": f"{sum(map(len, episodes)) / size:.0f}",
        "Alive": f"{sum(episode.alive.mean() for episode in episodes) / size:.0%}",
        "Replay": f"{sum(episode.nbytes for episode in episodes) / 1e9:.2f} GB",
        "The process": f"{psutil.Process().memory_info().rss / 1e9:.2f} GB",
        "At worst": f"{size * Episode.most_bytes(spec) / 1e9:.2f} GB",
        "Dense observations": f"{dense / 1e9:.1f} GB",
    }


def _whole_run(*settings: str) -> tuple[float, int]:
    """The seconds and peak bytes of the command, with start-up, tests and checkpoints."""
    command = [sys.executable, "-m", "hibcg", "train", "--config=hibcg", "--env-config=planted", "with"]
    with tempfile.TemporaryDirectory() as folder:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([*command, *settings], cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:  # the system's own peak would include this parent's
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        assert process.returncode == 0
        return time.perf_counter() - started, peak
