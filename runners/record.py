"""The run folder's sacred record."""

import json
import pkgutil
import platform
import re
import sys
import traceback
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import filelock

from hibcg.analysis.folders import RunError, atomic_write, numbered_files, remove_partial_files
from hibcg.analysis.migrations import migrate_config
from hibcg.configs import ConfigError
from hibcg.configs.schema import Config
from hibcg.configs.validation import validate
from hibcg.runners.loggers import Curves, Loggers

vars(pkgutil).setdefault("find_loader", find_spec)  # Python has dropped it, and sacred still calls it
with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # from pkg_resources, which it imports
    from sacred.observers import FileStorageObserver


class BusyError(RunError):
    """Another process is running the run."""


class _AtomicObserver(FileStorageObserver):
    """Sacred's file observer, except that a crash never leaves a file half written, and a run can go on."""

    dir: str | None

    def _make_run_dir(self, _id: object) -> None:
        if self.dir is None:
            super()._make_run_dir(_id)

    def save_json(self, obj: Any, filename: str) -> None:
        with atomic_write(Path(str(self.dir), filename)) as file:
            file.write(
                json.dumps(obj, indent=None if filename == "metrics.json" else 2, sort_keys=True).encode()
            )


def parent_folder(config: Config) -> Path:
    """`<local_results_path>/sacred/<name>/<map>/`, in which runs are numbered."""
    names = map(_folder_name, (config.name, config.scenario))
    return Path(config.local_results_path, "sacred", *names).expanduser()


def create(config: Config) -> Path:
    """A new run folder, queued: `resume` can start it."""
    observer = _AtomicObserver(parent_folder(config))
    try:
        observer.queued_event(
            ex_info={"name": config.name, "base_dir": "", "sources": [], "dependencies": []},
            command="train",
            host_info={},
            queue_time=_now(),
            config=config.model_dump(mode="json"),
            meta_info={"command": "train", "argv": sys.argv[1:]},
            _id=None,
        )
    except OSError as error:
        raise ConfigError(
            f"can't write to {observer.basedir}: {error.strerror}. Set local_results_path."
        ) from None
    return Path(str(observer.dir))


@contextmanager
def hold(run: Path, patience: float = 0) -> Iterator[Record]:
    """A run's record, for one process at a time. The system lets go of it however that process ends."""
    lock = filelock.FileLock(run / ".lock")
    try:
        lock.acquire(timeout=patience)
    except filelock.Timeout:
        raise BusyError(f"{run} is already running in another process. Stop that one first.") from None
    try:
        yield Record(run)
    finally:
        lock.release()


class Record:
    """Get one from `hold`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.observer = _AtomicObserver(folder.parent)
        self.observer.dir = str(folder)
        self.entry = _read_json(folder / "run.json")
        self.curves: Curves = {}

    @property
    def has_curves(self) -> bool:
        return (self.folder / "metrics.json").exists()

    @property
    def lengths(self) -> dict[str, int]:
        return {name: len(curve["steps"]) for name, curve in self.curves.items()}

    def latest(self, name: str) -> Any:
        return self.curves[name]["values"][-1] if name in self.curves else None

    def queue(self, config: Config) -> None:
        """Leave the run for `resume` to continue with this config."""
        self.observer.save_json(self.entry | {"status": "QUEUED"}, "run.json")
        self.observer.save_json(config.model_dump(mode="json"), "config.json")

    def recall(self, t_env: int, lengths: Mapping[str, int] | None) -> None:
        """Take up the curves as they were at a checkpoint. One of format 1 does not know their lengths."""
        stored = _read_json(self.folder / "metrics.json") if self.has_curves else {}
        for name, curve in stored.items():
            if kept := bisect_right(curve["steps"], t_env) if lengths is None else lengths.get(name):
                self.curves[name] = {column: items[:kept] for column, items in curve.items()}

    @contextmanager
    def running(
        self,
        config: Config,
        device: str,
        versions: Mapping[str, str],
        resumed: Mapping[str, Any],
        loggers: Loggers,
    ) -> Iterator[None]:
        """Records the start, or the resumption at `resumed["step"]`, and how the run ended."""
        start, self.loggers = self._start(config, device, versions, resumed), loggers
        self.observer.started_event(**start)
        try:
            self._forget_after(resumed["step"])
            loggers.start(self.folder, start, self.curves)
            yield
        except KeyboardInterrupt:
            self._end("interrupted_event", "INTERRUPTED")
            raise
        except BaseException as error:
            with suppress(OSError):  # a full disk may be the very cause
                self._end("failed_event", traceback.format_exception(error))
            raise
        self._end("completed_event", self.latest("test_return_mean"))

    def log(self, t_env: int, metrics: Mapping[str, float]) -> None:
        now = _now()
        points: Curves = {
            name: {"steps": [t_env], "values": [value], "timestamps": [now.isoformat()]}
            for name, value in metrics.items()
        }
        for name, point in points.items():
            for column, items in point.items():
                self.curves.setdefault(name, {}).setdefault(column, []).extend(items)
        result = self.latest("test_return_mean")
        self.observer.save_json(self.curves, "metrics.json")
        self.observer.heartbeat_event({}, "", now, result)
        self.loggers.log(points, now, result)

    def _end(self, event: str, outcome: object) -> None:
        try:
            getattr(self.observer, event)(_now(), outcome)
        finally:
            self.loggers.end(event, _now(), outcome)

    def _start(
        self, config: Config, device: str, versions: Mapping[str, str], resumed: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The arguments of sacred's `started_event`. They stay those of the first start."""
        entry, now = self.entry, _now().isoformat()
        dependencies = [f"{name}=={version}" for name, version in versions.items()]
        host = {
            "hostname": platform.node(),
            "os": [platform.system(), platform.platform()],
            "cpu": platform.machine(),
            "python_version": platform.python_version(),
            "device": device,
        }
        if "start_time" in entry:
            resumption = {**resumed, "time": now, "host": host, "dependencies": dependencies}
            entry["meta"].setdefault("resumes", []).append(resumption)
        else:
            entry |= {"start_time": now, "host": host}
            entry["experiment"]["dependencies"] = dependencies
        return {
            "ex_info": entry["experiment"] | {"sources": [], "repositories": []},
            "command": "train",
            "host_info": entry["host"],
            "start_time": datetime.fromisoformat(entry["start_time"]),
            "config": config.model_dump(mode="json"),
            "meta_info": entry["meta"],
            "_id": None,
        }

    def _forget_after(self, t_env: int) -> None:
        """Drop what a killed process recorded beyond its last checkpoint: those steps will be run again."""
        remove_partial_files(self.folder)
        for dump in numbered_files(self.folder / "graphs", ".npz"):
            if int(dump.stem) > t_env:
                dump.unlink()
        if self.has_curves:
            self.observer.save_json(self.curves, "metrics.json")


def read_config(run: Path) -> Config:
    path = run / "config.json"
    try:
        return validate(migrate_config(dict(json.loads(path.read_bytes()))))
    except OSError:
        raise RunError(
            f"{run} is not a run folder: give the one that `train` printed, with config.json"
        ) from None
    except (ValueError, TypeError, ConfigError) as error:
        raise RunError(f"{path} can't be used: {error}") from None


def read_status(run: Path) -> str:
    """Sacred's word for it. A run that was killed is still RUNNING."""
    return _read_json(run / "run.json").get("status", "")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        raise RunError(f"{path} is missing or damaged. Restore it from a copy, or train a new run.") from None


def _folder_name(text: str) -> str:
    """One path component on any system, whatever the text."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|\.$', "_", text).encode()[:200].decode(errors="ignore")


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)  # sacred's times are UTC without a zone
