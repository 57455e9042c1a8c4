"""Copies of the run's record for TensorBoard, Weights & Biases and sacred's other observers."""

import copy
import hashlib
import logging
import os
import pkgutil
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hibcg.configs import ConfigError
from hibcg.configs.schema import Config

type Curves = dict[str, dict[str, list[Any]]]  # each metric's `steps`, `values` and `timestamps`
OBSERVERS = {
    "file": "FileStorageObserver",
    "gcs": "GoogleCloudStorageObserver",
    "mongo": "MongoObserver",
    "s3": "S3Observer",
    "slack": "SlackObserver",
    "sql": "SqlObserver",
    "telegram": "TelegramObserver.from_config",
    "tinydb": "TinyDbObserver",
}


class Loggers:
    """Hands sacred's events on. A logger that can't start stops the run; one that fails later does not."""

    def __init__(self, config: Config) -> None:
        self.observers: dict[str, Any] = {}  # by the key that asks for each
        self.info: dict[str, dict[str, Any]] = defaultdict(dict)  # where an observer notes its metrics
        self.started: list[str] = []
        self.failing: set[str] = set()
        for key, kind in {"use_tensorboard": TensorBoard, "use_wandb": WandB}.items():
            if getattr(config, key):
                with _starting(key):
                    self.observers[key] = kind(config)
        for name, options in config.observers.items():
            if options is not False:
                with _starting(key := f"observers.{name}"):
                    build = pkgutil.resolve_name(f"sacred.observers:{OBSERVERS[name]}")
                    self.observers[key] = build(**_expanded({} if options is True else options))

    def start(self, folder: Path, event: dict[str, Any], history: Curves) -> None:
        """Each begins an entry with the curves so far, except W&B, which goes on with the one it has."""
        event = event | {"meta_info": event["meta_info"] | {"run_folder": str(folder.absolute())}}
        for key, observer in self.observers.items():
            with _starting(key):
                observer.started_event(**copy.deepcopy(event))
                self.started.append(key)
                if history and not isinstance(observer, WandB):
                    observer.log_metrics(_dated(history), self.info[key])

    def log(self, points: Curves, now: datetime, result: float | None) -> None:
        for key in self.started:
            with self._guarded(key) as observer:
                observer.log_metrics(_dated(points), self.info[key])
            with self._guarded(key) as observer:
                observer.heartbeat_event(self.info[key], "", now, result)

    def end(self, event: str, *arguments: Any) -> None:
        for key in self.started:
            with self._guarded(key) as observer:
                getattr(observer, event)(*arguments)
        if (key := "observers.sql") in self.observers:
            with self._guarded(key) as sql:  # sacred leaves its connections open
                sql.session.remove()
                sql.engine.dispose()

    @contextmanager
    def _guarded(self, key: str) -> Iterator[Any]:
        try:
            yield self.observers[key]
        except Exception as error:
            if key not in self.failing:
                logging.getLogger("hibcg").warning("%s failed, and the run goes on: %s", key, error)
            self.failing.add(key)


class _Plotter(ABC):
    """An observer that wants only the metrics, and to know when the run is over."""

    @abstractmethod
    def close(self, failed: bool) -> None: ...

    def heartbeat_event(self, *_: object) -> None:  # noqa: B027
        pass

    def completed_event(self, *_: object) -> None:
        self.close(failed=False)

    interrupted_event = completed_event

    def failed_event(self, *_: object) -> None:
        self.close(failed=True)


class TensorBoard(_Plotter):
    def __init__(self, config: Config) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.open = SummaryWriter

    def started_event(self, meta_info: dict[str, Any], **_: object) -> None:
        folder = Path(meta_info["run_folder"], "tensorboard")
        for old in folder.glob("events.out.tfevents.*"):  # they may go beyond the checkpoint
            old.unlink()
        self.writer = self.open(str(folder), purge_step=0)

    def log_metrics(self, curves: Curves, info: object) -> None:
        for name, curve in curves.items():
            for step, value, time in zip(curve["steps"], curve["values"], curve["timestamps"], strict=True):
                self.writer.add_scalar(name, value, step, time.replace(tzinfo=UTC).timestamp())
        self.writer.flush()

    def close(self, failed: bool) -> None:
        self.writer.close()


class WandB(_Plotter):
    def __init__(self, config: Config) -> None:
        import wandb

        self.wandb, self.config = wandb, config

    def started_event(self, meta_info: dict[str, Any], start_time: datetime, **_: object) -> None:
        config = self.config
        name = f"{config.name} {config.scenario} seed {config.seed}"
        self.run = self.wandb.init(
            entity=config.wandb_team,
            project=config.wandb_project,
            mode=config.wandb_mode,
            dir=meta_info["run_folder"],
            id=hashlib.sha256(f"{name} {start_time}".encode()).hexdigest()[:16],  # the same after a resume
            resume="allow" if config.wandb_mode == "online" else None,
            name=name,
            group=f"{config.name} {config.scenario}"[:128],
            config=config.model_dump(mode="json", exclude={"observers"}),
            reinit="create_new",
            settings=self.wandb.Settings(console="off"),
        )
        # W&B's own step can't go back, as a run does when it resumes after a kill.
        self.run.define_metric("*", step_metric="t_env")

    def log_metrics(self, curves: Curves, info: object) -> None:
        (t_env,) = {step for curve in curves.values() for step in curve["steps"]}
        self.run.log({"t_env": t_env} | {name: curve["values"][0] for name, curve in curves.items()})

    def close(self, failed: bool) -> None:
        self.run.finish(exit_code=int(failed))


@contextmanager
def _starting(key: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise ConfigError(f"{key} needs the module {package}. Install it, or set {key}=false.") from None
    except Exception as error:
        raise ConfigError(f"{key} could not start: {error}\nFix that, or set {key}=false.") from error


def _expanded(options: dict[str, Any]) -> dict[str, Any]:
    """With `$NAME` taken from the environment, so that config.json need hold no password."""
    return {key: os.path.expandvars(item) if isinstance(item, str) else item for key, item in options.items()}


def _dated(curves: Curves) -> Curves:
    return {
        name: curve | {"timestamps": list(map(datetime.fromisoformat, curve["timestamps"]))}
        for name, curve in curves.items()
    }
