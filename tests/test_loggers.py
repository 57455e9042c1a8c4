"""Each logger gets the curves of metrics.json, also across a resume. Nothing here uses the network."""

import json
import pkgutil
import sqlite3
import sys
import typing
from contextlib import closing
from pathlib import Path

import pytest
from conftest import curves, read, tiny
from sqlalchemy import Engine
from test_resume import broken_run, kill

from hibcg.configs.schema import Config
from hibcg.runners import loggers, resume
from hibcg.runners.cli import main


def test_tensorboard_has_every_point_once_after_a_kill():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = resume(broken_run("collect", 11, kill, preset="vdn", use_tensorboard=True))
    events = EventAccumulator(str(run / "tensorboard"), purge_orphaned_data=False).Reload()
    for name, (steps, values) in curves(run).items():
        assert [event.step for event in events.Scalars(name)] == steps
        assert [event.value for event in events.Scalars(name)] == pytest.approx(values)


def test_wandb_logs_offline_under_one_id_across_a_resume(monkeypatch):
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(Path.cwd()))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    import wandb

    logged, log = [], wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda self, row: (log(self, row), logged.append((self.id, row))))
    try:
        run = resume(broken_run(preset="vdn", use_wandb=True))
    finally:
        wandb.teardown()
    (identity,) = {identity for identity, _ in logged}
    points = [(row["t_env"], row["loss"]) for _, row in logged if "loss" in row]
    assert points == list(zip(*curves(run)["loss"], strict=True))
    stored = [path.read_bytes() for path in run.glob(f"wandb/offline-run-*/run-{identity}.wandb")]
    assert stored and all(b"test_return_mean" in content for content in stored)


# Sacred uses SQLAlchemy in ways that it warns of.
with_sql = pytest.mark.filterwarnings("ignore:The ``declarative_base", "ignore::sqlalchemy.exc.SAWarning")


@with_sql
def test_sacreds_observers_get_the_whole_record_and_config_json_no_secret(monkeypatch):
    monkeypatch.setenv("DATABASE", "sqlite:///private.db")
    observers = {"file": {"basedir": "copies"}, "sql": {"url": "$DATABASE"}, "mongo": False}
    run = resume(broken_run(preset="vdn", observers=observers))
    assert curves(Path("copies/2")) == curves(run)
    assert "private" not in (run / "config.json").read_text()
    with closing(sqlite3.connect("private.db")) as database:
        rows = database.execute("select status, result, config from run order by id").fetchall()
    assert [row[0] for row in rows] == ["INTERRUPTED", "COMPLETED"]
    assert rows[1][1] == read(run, "run")["result"] and json.loads(rows[1][2]) == read(run, "config")


def test_a_logger_that_fails_later_does_not_stop_the_run(monkeypatch, caplog):
    monkeypatch.setattr("sacred.observers.FileStorageObserver.log_metrics", lambda *_: 1 / 0)
    run = tiny("vdn", t_max=100, observers={"file": {"basedir": "copies"}})
    assert read(run, "run")["status"] == "COMPLETED" and caplog.text.count("observers.file failed") == 1


@with_sql
def test_a_database_that_fails_as_it_closes_does_not_stop_the_run(monkeypatch, caplog):
    dispose = Engine.dispose
    monkeypatch.setattr(Engine, "dispose", lambda engine: (dispose(engine), 1 / 0))
    run = tiny("vdn", t_max=100, observers={"sql": {"url": "sqlite:///runs.db"}})
    assert read(run, "run")["status"] == "COMPLETED" and "goes on: division by zero" in caplog.text


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("use_wandb=true", "needs the module wandb"),
        ("observers.mongo=true", "needs the module pymongo"),
        ("observers.mongodb=true", "'mongo'"),
        ("observers.file.folder=copies", "unexpected keyword argument 'folder'"),
    ],
)
def test_a_logger_that_cannot_be_built_exits_2_before_the_run(word, message, monkeypatch, capsys):
    for module in ("wandb", "pymongo"):
        monkeypatch.setitem(sys.modules, module, None)
    assert main(["train", "--config=vdn", "--env-config=planted", "with", word]) == 2
    assert message in capsys.readouterr().err and not Path("results").exists()


def test_every_observer_that_the_schema_allows_is_one_of_sacreds():
    names = typing.get_args(typing.get_args(Config.model_fields["observers"].annotation)[0])
    assert set(names) == loggers.OBSERVERS.keys()
    assert all(
        callable(pkgutil.resolve_name(f"sacred.observers:{path}")) for path in loggers.OBSERVERS.values()
    )
