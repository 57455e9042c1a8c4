"""Finds runs, and pools those that differ only in their seeds."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hibcg.analysis.folders import RunError
from hibcg.analysis.runs import Run, describe, differing_keys, labels

TASK_KEYS = ("env_args.", "common_reward", "reward_scalarisation")  # they change what a return means


@dataclass
class Pool:
    task: str
    label: str
    runs: list[Run] = field(default_factory=list)


def find_pools(folders: Sequence[Path]) -> tuple[list[Pool], dict[Path, str]]:
    """The pools under the folders, and why each unreadable run could not be read."""
    runs, unreadable = [], {}
    for folder in run_folders(folders):
        try:
            runs.append(Run.read(folder))
        except RunError as error:
            unreadable[folder] = str(error)

    alike = defaultdict(list)
    for run in runs:
        alike[frozenset(run.settings.items())].append(run)
    pools = []
    for task, members in _by_task(list(alike.values())).items():
        names = labels([seeds[0] for seeds in members])
        pools += [Pool(task, name, seeds) for name, seeds in zip(names, members, strict=True)]
    return sorted(pools, key=lambda pool: (pool.task, pool.label)), unreadable


def run_folders(folders: Sequence[Path]) -> list[Path]:
    """Each once, however many ways lead to it, and in the order of sacred's ids."""
    found: dict[Path, Path] = {}
    for top in folders:
        if not top.is_dir():
            raise RunError(f"{top} is not a folder: give one that holds runs, such as results/sacred")
        seen = set()
        for name, children, files in os.walk(top, followlinks=True):
            folder = Path(name)
            is_run = len({"config.json", "run.json", "metrics.json"}.intersection(files)) > 1
            if is_run:
                found.setdefault(folder.resolve(), folder)
            if is_run or folder.resolve() in seen:
                children.clear()
            seen.add(folder.resolve())
    if not found:
        raise RunError(
            f"no run folder, with config.json and run.json, is under {', '.join(map(str, folders))}"
        )
    return sorted(found.values(), key=lambda folder: (folder.parent, len(folder.name), folder.name))


def _by_task(pools: list[list[Run]]) -> dict[str, list[list[Run]]]:
    """A map is split by the options that its runs disagree on, but not by those that only some have."""
    tasks = defaultdict(list)
    for name in {pool[0].task for pool in pools}:
        members = [pool for pool in pools if pool[0].task == name]
        settings = [pool[0].settings for pool in members]
        keys = [
            key
            for key in differing_keys(settings)
            if key.startswith(TASK_KEYS) and len({one[key] for one in settings if key in one}) > 1
        ]
        for pool, one in zip(members, settings, strict=True):
            tasks[f"{name}, {describe(one, keys)}" if keys else name].append(pool)
    return tasks
