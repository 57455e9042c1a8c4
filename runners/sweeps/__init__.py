"""Sweeps. Every run gets its folder first, so that a job anywhere, at any attempt, is just `hibcg resume`."""

import os
import pkgutil
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import filelock

from hibcg.analysis.folders import RunError
from hibcg.configs import ConfigError
from hibcg.configs.changes import adjust, flatten, identity
from hibcg.configs.schema import Config
from hibcg.configs.sweep import Cell, Sweep, load_sweep
from hibcg.configs.validation import suggest
from hibcg.runners import record, signals
from hibcg.runners.sweeps.base import LOG, Executor

EXECUTORS = {"local": "Local", "ray": "Ray", "slurm": "Slurm"}


def sweep(file: str | os.PathLike[str], executor: str = "local", **overrides: Any) -> dict[Path, bool]:
    """Run what `hibcg sweep FILE with key=value` runs. Returns each run folder, and whether it finished."""
    return launch(load_sweep(file, overrides), executor)


def survey(sweep: Sweep) -> Iterator[str]:
    """A line on each run, without writing anything."""
    yield f"{sweep.file}: {len(sweep.cells):,} runs"
    for cell, run in zip(sweep.cells, _find_runs(sweep.cells), strict=True):
        state = "new" if run is None else "finished" if _is_finished(run, cell.config) else "unfinished"
        yield f"{state:<12}{cell.label}  {run or ''}".rstrip()


def launch(sweep: Sweep, executor_name: str) -> dict[Path, bool]:
    if not sweep.resources.gpus and any(cell.config.use_cuda for cell in sweep.cells):
        raise ConfigError("use_cuda=true, but the sweep asks for no GPU: set resources.gpus=1")
    with closing(_executor(executor_name, sweep)) as executor:
        cells, waiting = _queue(sweep, executor)
        done = sum(_is_finished(run, cell.config) for run, cell in cells.items())
        print(f"{len(cells):,} runs: {done:,} finished, {len(waiting):,} to go", flush=True)
        with signals.deferred() as stop:
            for count, run in enumerate(executor.execute(waiting, stop), 1):
                state = "finished" if _is_finished(run, cells[run].config) else "stopped"
                print(f"[{count}/{len(waiting)}] {state:<10}{cells[run].label}  {run}", flush=True)

    finished = {run: _is_finished(run, cell.config) for run, cell in cells.items()}
    print(f"{sum(finished.values()):,} of {len(finished):,} runs have finished.")
    if stop.number:
        print(f"{executor.parting} Run the same command to go on.")
        raise signals.Interrupted(stop.number)
    for run in (run for run in finished if not finished[run]):
        print(f"{run / LOG}: {_last_line(run / LOG) if run in waiting else 'running in another process'}")
    return finished


def _executor(name: str, sweep: Sweep) -> Executor:
    if name not in EXECUTORS:
        raise ConfigError(f"unknown executor '{name}'. {suggest(name, EXECUTORS)}")
    try:
        kind = pkgutil.resolve_name(f"{__name__}.{name}:{EXECUTORS[name]}")
    except ModuleNotFoundError as error:
        raise ConfigError(f"--executor {name} needs {error.name}. Run: pip install {error.name}") from None
    return kind(sweep)


def _queue(sweep: Sweep, executor: Executor) -> tuple[dict[Path, Cell], list[Path]]:
    """Give every cell a run folder, and list those that the executor should see to the end."""
    cells, waiting = {}, []
    results = Path(sweep.cells[0].config.local_results_path).expanduser()
    try:
        with filelock.FileLock(results / "sacred" / ".lock"):  # or two launches could both create a run
            for cell, run in zip(sweep.cells, _find_runs(sweep.cells), strict=True):
                if run is None:
                    run = record.create(_fit(cell.config, sweep, executor.cores))
                    waiting.append(run)
                elif executor.has(run):
                    waiting.append(run)
                elif not _is_finished(run, cell.config):
                    with suppress(record.BusyError), record.hold(run) as held:
                        held.queue(_fit(cell.config, sweep, executor.cores))
                        waiting.append(run)
                cells[run] = cell
    except OSError as error:
        raise ConfigError(f"can't write to {results}: {error.strerror}. Set local_results_path.") from None
    return cells, waiting


def _fit(config: Config, sweep: Sweep, cores: int) -> Config:
    """Give the run its share of a machine, wherever its config would take the whole."""
    share = {"threads": cores, "env_args.workers": cores, "use_cuda": sweep.resources.gpus > 0}
    settings = flatten(config)
    return adjust(config, {key: value for key, value in share.items() if settings.get(key, 0) is None})


def _find_runs(cells: list[Cell]) -> list[Path | None]:
    """For each cell, the run that has its config: the newest that has finished, or else the newest."""
    found = []
    for folder in {record.parent_folder(cell.config) for cell in cells}:
        for run in (path.parent for path in folder.glob("*/config.json") if path.parent.name.isdecimal()):
            with suppress(RunError):
                rank = record.read_status(run) == "COMPLETED", int(run.name)
                found.append((rank, identity(record.read_config(run)), run))
    runs = {(run.parent, key): run for _, key, run in sorted(found)}
    return [runs.get((record.parent_folder(cell.config), identity(cell.config))) for cell in cells]


def _is_finished(run: Path, config: Config) -> bool:
    with suppress(RunError):
        return record.read_status(run) == "COMPLETED" and record.read_config(run).t_max >= config.t_max
    return False


def _last_line(log: Path) -> str:
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    return lines[-1] if lines else "it did not start"
