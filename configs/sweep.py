"""A sweep file: a grid of configs, and what each run needs of a machine."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from hibcg.configs import ConfigError
from hibcg.configs.changes import differences, identity
from hibcg.configs.loader import PRESETS, Settings, deep_merge, load_config, preset_names, undot
from hibcg.configs.schema import Config
from hibcg.configs.validation import build_model, section_of, suggest
from hibcg.envs.text import YamlError, read_mapping

MAX_RUNS = 10_000
SECTIONS = ("grid", "with", "resources", "slurm")
Lines = Annotated[list[str], BeforeValidator(lambda lines: [lines] if isinstance(lines, str) else lines)]


class Resources(BaseModel, extra="forbid"):
    cores: int | None = Field(None, ge=1, le=1024, description="Cores for each run.")
    gpus: float = Field(0, ge=0, le=1, description="1 for a GPU each, or the share of one.")
    memory_gb: float | None = Field(None, ge=0.01, le=1e6, description="Memory for each run.")
    time_minutes: int = Field(24 * 60, ge=1, description="Slurm's time limit for each job.")
    max_parallel: int = Field(256, ge=1, description="Most runs at once.")
    retries: int = Field(3, ge=0, le=1000, description="Times that a killed run is resumed.")


class Slurm(BaseModel, extra="forbid"):
    partition: str | None = Field(None, description="Null is the cluster's default.")
    setup: Lines = Field([], description="Shell lines that come before each run.")
    signal_seconds: int = Field(120, ge=1, le=65_535, description="Warning given before the time limit.")
    max_requeues: int = Field(100, ge=0, description="Times that a job may reach its time limit and go on.")
    options: dict[str, str | int | bool] = Field({}, description="More of sbatch's options, by long name.")


@dataclass
class Cell:
    label: str  # what the grid chose for it
    config: Config


@dataclass
class Sweep:
    file: Path
    cells: list[Cell]
    resources: Resources
    slurm: Slurm


def load_sweep(source: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Sweep:
    """Precedence rises through the file's `with`, its grid and the overrides. Checks every run's config."""
    file, typed = _find(os.fspath(source)), undot(overrides or {})
    try:
        content = read_mapping(file)
        if unknown := [key for key in content if key not in SECTIONS]:
            raise ConfigError(
                f"unknown section '{unknown[0]}'; a run's keys go under `grid` or `with`. "
                + suggest(unknown[0], SECTIONS)
            )
        resources = _section(Resources, "resources", content, typed)
        slurm = _section(Slurm, "slurm", content, typed)
        typed = {key: value for key, value in typed.items() if key not in ("resources", "slurm")}
        cells = [
            _cell(choice, section_of(content, "with"), typed, file.parent)
            for choice in _choices(content.get("grid"))
        ]
        return Sweep(file, _distinct(cells), resources, slurm)
    except YamlError as error:
        raise ConfigError(error) from None
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None


def _find(name: str) -> Path:
    shipped, file = preset_names("sweeps"), Path(name).expanduser()
    if name in shipped:
        return PRESETS / "sweeps" / f"{name}.yaml"
    if not file.suffix and not file.is_file():
        raise ConfigError(f"unknown sweep '{name}'. {suggest(name, shipped)} Or give a YAML file.")
    return file


def _section[Model: BaseModel](model: type[Model], name: str, content: Settings, typed: Settings) -> Model:
    settings = deep_merge(section_of(content, name), section_of(typed, name))
    if unknown := [key for key in settings if key not in model.model_fields]:
        raise ConfigError(f"unknown key '{name}.{unknown[0]}'. {suggest(unknown[0], model.model_fields)}")
    return build_model(model, settings, f"{name}.")


def _choices(written: Any) -> Iterator[Settings]:
    """The settings of every combination of each grid's axes."""
    grids = written if isinstance(written, list) else [written]
    if not grids or not all(isinstance(grid, dict) for grid in grids):
        raise ConfigError("`grid` must hold keys with their values, such as `seed: [1, 2, 3]`")
    all_axes = [[_axis(key, values) for key, values in grid.items()] for grid in grids]
    if (runs := sum(math.prod(map(len, axes)) for axes in all_axes)) > MAX_RUNS:
        raise ConfigError(f"the grid has {runs:,} runs, over the limit of {MAX_RUNS:,}. Split it.")
    for axes in all_axes:
        for combination in itertools.product(*axes):
            yield _merged(*combination)


def _axis(key: str, values: Any) -> list[Settings]:
    """A mapping among the values sets several keys together, unless the axis is itself a key of a run."""
    if values == []:
        raise ConfigError(f"grid.{key} has no values")
    is_key = "." in key or key in Config.model_fields
    return [
        value if isinstance(value, dict) and not is_key else {key: value}
        for value in (values if isinstance(values, list) else [values])
    ]


def _cell(choice: Settings, common: Settings, typed: Settings, folder: Path) -> Cell:
    settings = _merged(common, choice, typed)
    label = " ".join(_words(settings, choice))
    try:
        sources = [
            _source(settings, "config", "algs", folder),
            _source(settings, "env_config", "envs", folder),
        ]
        config = load_config(sources[0], sources[1], settings)
    except ConfigError as error:
        raise ConfigError(f"in the run with {label or 'no settings'}: {error}") from None
    if "seed" not in config.model_fields_set:
        raise ConfigError("each run needs a seed, to be found again: add `seed: [1, 2, 3]` under `grid`")
    return Cell(label, config)


def _source(settings: Settings, key: str, kind: str, folder: Path) -> str | Path:
    """Take out a preset's name, or a path that is relative to the sweep file."""
    name = settings.pop(key, None)
    if not (name and isinstance(name, str | os.PathLike)):
        raise ConfigError(f"set `{key}` to a preset or a file; to try several, list them under `grid`")
    path = folder / Path(name).expanduser()
    return path if name not in preset_names(kind) and (path.suffix or path.is_file()) else str(name)


def _distinct(cells: list[Cell]) -> list[Cell]:
    firsts: dict[str, Cell] = {}
    for cell in cells:
        first = firsts.setdefault(identity(cell.config), cell)
        if keys := ", ".join(differences(first.config, cell.config)):
            raise ConfigError(
                f"two runs differ only in {keys}, and so would share a folder. Give each its own `name`."
            )
    return list(firsts.values())


def _merged(*layers: Settings) -> Settings:
    return reduce(deep_merge, map(undot, layers), {})


def _words(settings: Settings, wanted: Settings, prefix: str = "") -> Iterator[str]:
    """`key=value` for the keys that `wanted` has."""
    for key, part in wanted.items():
        if isinstance(part, dict) and isinstance(settings[key], dict):
            yield from _words(settings[key], part, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={settings[key]}"
