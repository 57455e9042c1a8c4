"""Sacred's record of a run, ours or EPyMARL's, and the names that runs go by."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from hibcg.analysis.folders import RunError
from hibcg.analysis.migrations import migrate_config
from hibcg.analysis.output import printable

MAX_BYTES = 256_000_000  # of one JSON file
MAX_LABEL_KEYS = 3
# Where a run works and what it writes. Runs that differ only in these are the same experiment.
INCIDENTAL = (
    *("threads", "use_cuda", "local_results_path", "save_model_interval", "checkpoint_replay"),
    *("use_tensorboard", "use_wandb", "wandb_mode", "wandb_team", "wandb_project", "observers"),
    *("env_args.workers", "env_args.timeout", "env_args.max_restarts"),
)
# Nor do these keep runs apart, with EPyMARL's own among them.
POOLED = """seed env_args.seed dump_episodes log_interval *_log_interval observers.*
    buffer_cpu_only save_model wandb_* repeat_id hypergroup"""
type Settings = Mapping[str, str]  # dotted keys, and their values as JSON


class Curve(NamedTuple):
    steps: np.ndarray  # rising
    values: np.ndarray


@dataclass
class Run:
    folder: Path
    config: dict[str, Any]
    status: str
    metrics: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Self:
        config, record, metrics = (_read(folder / f"{name}.json") for name in ("config", "run", "metrics"))
        return cls(folder, config, str(record.get("status")), metrics)

    @property
    def name(self) -> str:
        return printable(str(self.config.get("name", "unnamed")))

    @property
    def task(self) -> str:
        return task_name(self.config)

    @cached_property
    def settings(self) -> Settings:
        """The config without its incidental keys."""
        patterns = *INCIDENTAL, *POOLED.split()
        return {
            key: json.dumps(value, sort_keys=True, ensure_ascii=False)
            for key, value in _flatten(migrate_config(self.config))
            if not any(fnmatchcase(key, pattern) for pattern in patterns)
        }

    def curve(self, metric: str) -> Curve | None:
        """None if the metric was never recorded. A step that was recorded twice keeps its later value."""
        if metric not in self.metrics:
            return None
        try:
            entry = self.metrics[metric]
            # Sacred writes a NumPy scalar as an object, with the number under `value`.
            values = (value["value"] if isinstance(value, dict) else value for value in entry["values"])
            points = {int(step): float(value) for step, value in zip(entry["steps"], values, strict=True)}
        except LookupError, TypeError, ValueError, OverflowError:
            raise RunError(f"{self.folder / 'metrics.json'} has no plain numbers for {metric}") from None
        return Curve(*np.array(sorted(points.items())).T) if points else None

    def at(self, step: int | None, metrics: Iterable[str]) -> dict[str, float]:
        """Those of the metrics that have a finite value at a step."""
        return {
            name: value
            for name in metrics
            if (curve := self.curve(name))
            for value in curve.values[curve.steps == step].tolist()
            if math.isfinite(value)
        }


def task_name(config: dict[str, Any]) -> str:
    """The map and its environment. Skirmish borrows SMAC's map names, so it says whose it is."""
    env, keys = config.get("env"), dict(_flatten(config))
    scenario = keys.get("env_args.map_name", keys.get("env_args.key", env))
    source = "Skirmish, hibcg's own simulator" if env == "skirmish" else env
    return printable(f"{scenario} ({source})")


def differing_keys(settings: Sequence[Settings]) -> list[str]:
    """Those that a reader would look for come first: the recipe, then the top-level keys."""
    keys = {key for one in settings for key in one if any(other.get(key) != one[key] for other in settings)}
    return sorted(keys, key=lambda key: (key != "recipe", key.count("."), key))


def describe(settings: Settings, keys: Sequence[str]) -> str:
    return ", ".join(f"{printable(key)}={_plain(settings.get(key, 'unset'))}" for key in keys)


def labels(runs: Sequence[Run]) -> list[str]:
    """Each run's name, with the settings that tell it from the others of that name."""
    suffixes = {}
    for name in {run.name for run in runs}:
        namesakes = [run.settings for run in runs if run.name == name]
        keys = differing_keys(namesakes)
        shown = keys if len(keys) <= MAX_LABEL_KEYS else _enough_to_tell_apart(namesakes, keys)
        suffixes[name] = shown, ", ..." * (len(shown) < len(keys))
    return [
        f"{run.name} ({describe(run.settings, shown)}{more})" if shown else run.name
        for run in runs
        for shown, more in [suffixes[run.name]]
    ]


def _enough_to_tell_apart(settings: Sequence[Settings], keys: list[str]) -> list[str]:
    def kinds(chosen: list[str]) -> int:
        return len({tuple(one.get(key) for key in chosen) for one in settings})

    chosen: list[str] = []
    while kinds(chosen) < kinds(keys):
        chosen.append(max(keys, key=lambda key: kinds([*chosen, key])))
    return chosen


def _plain(value: str) -> str:
    return printable(json.loads(value) if value.startswith('"') else value)


def _flatten(config: dict[str, Any], prefix: str = "", depth: int = 3) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict) and depth:
            yield from _flatten(value, f"{prefix}{key}.", depth - 1)
        else:  # `with lr=1` and `lr: 1.0` are one setting
            yield prefix + key, int(value) if isinstance(value, float) and value.is_integer() else value


def _read(path: Path) -> dict[str, Any]:
    if path.name == "metrics.json" and not path.exists():  # a run that died before its first test
        return {}
    try:
        if path.stat().st_size > MAX_BYTES:
            raise RunError(f"{path} is over the limit of {MAX_BYTES:,} bytes")
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise RunError(f"can't read {path}: {error.strerror}") from None
    except ValueError, RecursionError:
        content = None
    if not isinstance(content, dict):
        raise RunError(f"{path} is damaged")
    return content
