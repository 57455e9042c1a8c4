"""Greedy test episodes, during a run and after it."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from hibcg.analysis.output import printable
from hibcg.analysis.runs import task_name
from hibcg.configs import ConfigError
from hibcg.runners import checkpoints, machine
from hibcg.runners.build import build_controller, build_env
from hibcg.runners.episodes import EpisodeRunner, Result, Watcher, draw_seeds, summarise
from hibcg.runners.graphs import GraphWatcher
from hibcg.runners.record import read_config


def play_tests(
    runner: EpisodeRunner, seeds: list[int], mute: bool = False, camera: Watcher | None = None
) -> tuple[list[Result], GraphWatcher]:
    """One episode for each seed, and what was seen of their graphs."""
    watcher = GraphWatcher(runner.controller.comm, runner.config.dump_episodes, runner.env.spec.episode_limit)

    def watch(*seen: Any) -> None:
        watcher(*seen)
        if camera:
            camera(*seen)

    return runner.test(seeds, mute, watch), watcher


def evaluate(
    run: str | os.PathLike[str],
    episodes: int | None = None,
    mute: bool = False,
    seed: int = 0,
    video: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Play a run's newest checkpoint greedily, for `test_nepisode` episodes unless told otherwise.

    `video` names a GIF or MP4 file for the first of them.
    """
    if episodes is not None and episodes < 1:
        raise ConfigError(f"episodes={episodes}: should be at least 1")
    if seed < 0:
        raise ConfigError(f"seed={seed}: should be at least 0")
    config = read_config(Path(run))
    checkpoint = checkpoints.load_newest(Path(run))
    device = machine.prepare(None if config.use_cuda else config.use_cuda, config.threads)
    with closing(build_env(config)) as env:
        controller = build_controller(config, env.spec).to(device)
        checkpoints.restore_controller(checkpoint, controller)
        seeds = draw_seeds(np.random.default_rng(seed), episodes or config.test_nepisode)
        runner = EpisodeRunner(env, controller, config, device)
        if video is None:
            results, watcher = play_tests(runner, seeds, mute)
        else:
            results, watcher = _film(runner, seeds, mute, Path(video), checkpoint["t_env"])
    return {"t_env": checkpoint["t_env"], **summarise(results), **watcher.metrics(), "episodes": results}


def _film(
    runner: EpisodeRunner, seeds: list[int], mute: bool, path: Path, t_env: int
) -> tuple[list[Result], GraphWatcher]:
    from hibcg.runners.video import Camera, video_file, write_video  # matplotlib is slow to import

    config = runner.config
    title = f"{printable(config.name)} on {task_name(config.model_dump(mode='json'))}"
    title += f", after {t_env:,} training steps{', muted' * mute}"
    with video_file(path) as (file, kind):
        camera = Camera(runner.env)
        results, watcher = play_tests(runner, seeds, mute, camera)
        write_video(file, kind, camera, watcher.dump(), title)
    return results, watcher
