"""The run folder's sacred record."""

import json
import platform
import re
import sys
import traceback
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from hibcg.analysis.folders import RunError, atomic_write
from hibcg.configs import ConfigError
from hibcg.configs.schema import Config
from hibcg.configs.validation import validate

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    from sacred.observers import FileStorageObserver


class _AtomicObserver(FileStorageObserver):
    """Sacred's file observer, except that a crash never leaves a file half written."""

    def save_json(self, obj: Any, filename: str) -> None:
        with atomic_write(Path(self.dir, filename)) as file:
            file.write(
                json.dumps(obj, indent=None if filename == "metrics.json" else 2, sort_keys=True).encode()
            )


class Record:
    """Creates `<local_results_path>/sacred/<name>/<map>/<id>/`. As a context, records how the run ended."""

    def __init__(self, config: Config, device: str, versions: Mapping[str, str]) -> None:
        names = map(_folder_name, (config.name, config.scenario))
        base = Path(config.local_results_path, "sacred", *names).expanduser()
        self.observer = _AtomicObserver(base)
        self.result: float | None = None
        dependencies = [f"{name}=={version}" for name, version in versions.items()]
        try:
            self.observer.started_event(
                ex_info={"name": config.name, "base_dir": "", "sources": [], "dependencies": dependencies},
                command="train",
                host_info={
                    "hostname": platform.node(),
                    "os": [platform.system(), platform.platform()],
                    "python_version": platform.python_version(),
                    "device": device,
                },
                start_time=_now(),
                config=config.model_dump(mode="json"),
                meta_info={"command": "train", "argv": sys.argv[1:]},
                _id=None,
            )
        except OSError as error:
            raise ConfigError(f"can't write to {base}: {error.strerror}. Set local_results_path.") from None
        self.folder = Path(self.observer.dir)

    def log(self, t_env: int, metrics: Mapping[str, float]) -> None:
        now = _now()
        self.result = metrics.get("test_return_mean", self.result)
        entries = {
            name: {"steps": [t_env], "values": [value], "timestamps": [now]}
            for name, value in metrics.items()
        }
        self.observer.log_metrics(entries, info={})
        self.observer.heartbeat_event(info={}, captured_out="", beat_time=now, result=self.result)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is None:
            self.observer.completed_event(_now(), self.result)
        elif isinstance(error, KeyboardInterrupt):
            self.observer.interrupted_event(_now(), "INTERRUPTED")
        else:
            self.observer.failed_event(_now(), traceback.format_exception(error))


def read_config(run: Path) -> Config:
    path = run / "config.json"
    try:
        return validate(json.loads(path.read_bytes()))
    except OSError:
        raise RunError(
            f"{run} is not a run folder: give the one that `train` printed, with config.json"
        ) from None
    except (ValueError, ConfigError) as error:
        raise RunError(f"{path} can't be used: {error}") from None


def _folder_name(text: str) -> str:
    """One path component on any system, whatever the text."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|\.$', "_", text).encode()[:200].decode(errors="ignore")


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)  # sacred's times are UTC without a zone
