"""Every part of a HIBCG run under `recipe=fast`, from its first steps, and the command's start-up."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from episodes import CPU
from race import Work, duration, take_turns
from training import start
from updates import WARM

from hibcg.analysis.dumps import save_dump
from hibcg.analysis.inspection import write
from hibcg.analysis.subjects import open_subjects
from hibcg.configs.loader import load_config
from hibcg.runners.checkpoints import Checkpoints
from hibcg.runners.evaluation import play_tests

MAPS = {
    "3m": "skirmish",
    "MMM2": "skirmish",
    "battle_36": "magent",
    "battle_100": "magent",
    "battle_400": "magent",
}


def once(call: Callable[..., object], *args: Any, **options: Any) -> Work:
    return lambda: (call(*args, **options), 1)[1]


def by_size(args: Any) -> Iterator[dict[str, str]]:
    for name, env in MAPS.items():
        with tempfile.TemporaryDirectory() as folder:
            times = take_turns(_parts(env, name, Path(folder)), turns=1 + args.turns // 4)
        yield {"Map": f"`{name}`"} | {part: duration(seconds) for part, seconds in times.items()}


def start_up(args: Any) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        train = "train --config=hibcg --env-config=skirmish with"
        options = {"cwd": folder, "capture_output": True}
        works = {
            command: once(subprocess.run, [sys.executable, "-m", "hibcg", *command.split()], **options)
            for command in ("--help", f"{train} pior=flat", f"{train} t_max=1")
        }
        for command, seconds in take_turns(works, args.turns).items():
            yield {"Command": f"`hibcg {command}`", "Time": duration(seconds)}


def _parts(env: str, name: str, folder: Path) -> dict[str, Work]:
    run = start(load_config("hibcg", env, {"env_args.map_name": name, "seed": 0, "buffer_size": 32}))
    seeds, batch, dump = list(range(run.runner.env.size)), run.replay.sample(CPU), folder / "0.npz"
    graphs = play_tests(run.runner, seeds)[1].dump()
    state = {"t_env": 0, "learner": run.learner.state_dict(), "optimizer": run.learner.optimizer.state_dict()}

    def steps(results: list[dict[str, float]]) -> int:
        return int(sum(result["ep_length"] for result in results))

    return {
        "Acting, a step": lambda: steps(run.runner.explore(seeds, 0.05)[0]),
        "Testing, a step": lambda: steps(play_tests(run.runner, seeds)[0]),
        "Sampling": once(run.replay.sample, CPU),
        "Update": once(run.learner.update, batch, WARM),
        "Checkpoint": once(lambda: Checkpoints(folder, run.replay).save(state, with_replay=True)),
        "Dump": once(save_dump, dump, graphs),
        "Viewer": once(lambda: write(open_subjects([dump]), folder / "page.html")),
    }
