"""A run that is stopped, in any way, and resumed is the run that was never stopped."""

import errno
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY_RUN, curves, read, tiny

from hibcg.analysis.dumps import load_dump
from hibcg.analysis.folders import numbered_files
from hibcg.configs.loader import load_config, preset_names
from hibcg.runners import checkpoints, evaluate, record, replay_files, resume
from hibcg.runners.cli import main
from hibcg.runners.training import Training

# Replay wraps round, targets are copied and several updates follow each batch of episodes.
SETTINGS = {"buffer_size": 22, "save_model_interval": 90, "target_update_interval": 7, "replay_ratio": 2}
HIBCG = [sys.executable, "-m", "hibcg"]


class Killed(BaseException):
    """Stands in for SIGKILL: nothing is saved."""


def kill():
    raise Killed


def terminate():
    signal.raise_signal(signal.SIGTERM)


@contextmanager
def stopped(task, call, stop=terminate):
    """Stops the run inside, as it begins that call of one of its tasks."""
    original, calls = getattr(Training, task), count(1)

    def patched(self):
        if next(calls) == call:
            stop()
        original(self)

    with pytest.MonkeyPatch.context() as patch, pytest.raises((KeyboardInterrupt, Killed)):
        patch.setattr(Training, task, patched)
        yield


def broken_run(task="collect", call=10, stop=terminate, **overrides):
    with stopped(task, call, stop):
        tiny(local_results_path="broken", **SETTINGS | overrides)
    return next(Path("broken").glob("sacred/*/*/1"))


def newest(run):
    return numbered_files(run / "checkpoints", ".pt")[-1]


def files(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and path.name != ".lock"}


def assert_same_weights(run, other):
    ours, theirs = map(checkpoints.load_newest, (run, other))
    assert ours["t_env"] == theirs["t_env"]
    torch.testing.assert_close(ours["learner"], theirs["learner"], rtol=0, atol=0)
    torch.testing.assert_close(ours["optimizer"]["state"], theirs["optimizer"]["state"], rtol=0, atol=0)


def assert_same(run, other):
    assert_same_weights(run, other)
    assert curves(run) == curves(other)
    dumps = [{path.name: load_dump(path) for path in each.glob("graphs/*")} for each in (run, other)]
    np.testing.assert_equal(*dumps)
    assert read(run, "run")["status"] == "COMPLETED"


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return tiny(local_results_path=str(tmp_path_factory.mktemp("runs")), **SETTINGS)


@pytest.mark.parametrize(
    ("task", "call", "stop"),
    [
        *[
            ("test", 1, terminate),
            ("learn", 15, terminate),
            ("log", 2, terminate),
            ("collect", 17, terminate),
        ],
        *[("collect", 1, kill), ("collect", 11, kill), ("test", 3, kill)],
    ],
)
def test_a_run_stopped_in_any_task_ends_the_same(unbroken, task, call, stop):
    run = broken_run(task, call, stop)
    assert_same(resume(run.rename("moved")), unbroken)
    assert [resumed["exact"] for resumed in read(Path("moved"), "run")["meta"]["resumes"]] == [True]


@pytest.mark.parametrize(
    "settings",
    [
        *({"preset": preset} for preset in preset_names("algs")),
        {"recipe": "paper"},
        {"env": "magent", "env_args.map_name": "battle_9", "t_max": 450, "replay_ratio": 0.1},
        {"env": "skirmish", "t_max": 150},
    ],
    ids=lambda settings: next(iter(settings.values())),
)
def test_every_method_and_built_in_environment_resumes_exactly(settings, monkeypatch):
    monkeypatch.setattr(replay_files, "PART_BYTES", 10_000)
    short = {"t_max": 40, "batch_size_run": 1, "batch_size": 2, "test_nepisode": 1, "test_interval": 1000}
    settings = short | settings
    assert_same(resume(broken_run("learn", 2, **settings)), tiny(**SETTINGS | settings))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_each_signal_saves_and_says_how_to_go_on(name, monkeypatch, capsys):
    number, learn = signal.Signals[name], Training.learn
    before = signal.getsignal(number)
    monkeypatch.setattr(Training, "learn", lambda self: (signal.raise_signal(number), learn(self)))
    assert main(["train", "--config=qmix", "--env-config=planted"]) == 128 + number
    run = Path(capsys.readouterr().out.split("hibcg resume ")[1].strip())
    assert read(run, "run")["status"] == "INTERRUPTED"
    assert checkpoints.load_newest(run)["learner"]["updates"] == 1
    assert signal.getsignal(number) == before


def test_a_second_ctrl_c_quits_without_saving(unbroken):
    run = broken_run(stop=lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    assert newest(run).stem == "192"
    assert_same(resume(run), unbroken)


def test_a_run_can_be_trained_outside_the_main_thread():
    with ThreadPoolExecutor() as pool:
        assert read(pool.submit(tiny, t_max=1).result(), "run")["status"] == "COMPLETED"


def test_a_real_process_holds_its_run_and_resumes_after_sigterm(capsys):
    settings = TINY_RUN | SETTINGS | {"t_max": 1000}
    run = record.create(load_config("hibcg", "planted", settings))
    with subprocess.Popen([*HIBCG, "resume", run], stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "steps/s" in line)
        process.send_signal(signal.SIGSTOP)
        status = main(["resume", str(run)])
        process.terminate()
        process.send_signal(signal.SIGCONT)
        process.stdout.read()
    assert status == 2 and "already running" in capsys.readouterr().err
    assert process.returncode == 143 and int(newest(run).stem) < 1000
    assert_same(resume(run), tiny(**settings))


def test_a_finished_run_is_left_alone_or_extended(unbroken, capsys):
    run = tiny(**SETTINGS, t_max=150)
    before, first = files(run), curves(run)
    assert main(["resume", str(run)]) == 0
    assert "has finished" in capsys.readouterr().out and files(run) == before
    assert main(["resume", str(run), "with", "t_max=4e2"]) == 0
    assert_same_weights(run, unbroken)
    assert read(run, "config")["t_max"] == 400
    assert read(run, "run")["meta"]["resumes"][0]["changes"] == {"t_max": 400}
    for name, (steps, values) in curves(run).items():
        assert steps == sorted(set(steps)) and values[: len(first[name][1])] == first[name][1]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [("240.pt", flip_a_bit), ("240.pt", lambda path: os.truncate(path, 999)), ("replay/240-*", flip_a_bit)],
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(unbroken, pattern, damage, caplog, capsys):
    run = broken_run()
    damage(*run.glob(f"checkpoints/{pattern}"))
    assert evaluate(run)["t_env"] == (192 if pattern == "240.pt" else 240)  # it never reads the replay
    caplog.clear()
    assert_same(resume(run), unbroken)
    assert "240.pt is damaged" in caplog.text and "Resuming from step 192" in capsys.readouterr().out
    assert (run / "checkpoints/240.damaged").exists()


@pytest.mark.parametrize("loss", ["checkpoint_replay=false", "is missing", "replay is damaged"])
def test_without_its_replay_a_run_resumes_inexactly_and_says_so(unbroken, loss, caplog):
    run = broken_run("learn", 17, checkpoint_replay="false" not in loss)
    step = int(newest(run).stem)
    if "damaged" in loss:
        flip_a_bit(*run.glob("checkpoints/replay/192-*"))
    elif "missing" in loss:
        shutil.rmtree(run / "checkpoints/replay")
    else:
        assert not (run / "checkpoints/replay").exists()
    resume(run)
    assert "inexact" in caplog.text and loss in caplog.text
    (resumed,) = read(run, "run")["meta"]["resumes"]
    assert (resumed["step"], resumed["exact"]) == (step, False)
    assert curves(run)["episode"] == curves(unbroken)["episode"]


def test_disk_use_is_bounded():
    run = tiny("vdn", **SETTINGS, t_max=1000)
    stored = 0
    for path in run.glob("checkpoints/replay/*"):
        with np.load(path) as part:
            stored += len(part["terminated"])
    assert len(list(run.glob("checkpoints/*.pt"))) == 2
    assert 22 <= stored <= 22 + 2 * 16  # the replay, and at most two intervals' episodes


def test_a_write_that_fails_half_way_loses_nothing(unbroken, capsys):
    run = broken_run()
    before, limits = files(run / "checkpoints"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (newest(run).stat().st_size // 2, limits[1]))
    try:
        status = main(["resume", str(run)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and os.strerror(errno.EFBIG) in capsys.readouterr().err
    assert files(run / "checkpoints") == before
    assert_same(resume(run), unbroken)


@pytest.mark.parametrize(
    ("words", "spoiled", "message"),
    [
        ("nowhere", "", "not a run folder"),
        ("run with lr=0.5", "", "lr can't change"),
        ("run with env_args.n_secrets=5", "", "env_args.n_secrets can't change"),
        ("run with tmax=900", "", "Did you mean 't_max'"),
        ("run with t_max=100", "", "already at step 408"),
        ("run", "checkpoints/*.pt", "none before it"),
        ("run", "metrics.json", "metrics.json is missing or damaged"),
        ("run", "run.json", "run.json is missing or damaged"),
    ],
)
def test_what_cannot_be_resumed_exits_2_and_is_not_touched(unbroken, words, spoiled, message, capsys):
    run = shutil.copytree(unbroken, Path("run"))
    for path in run.glob(spoiled or "nothing"):
        os.truncate(path, 50)
    before = files(run)
    assert main(["resume", *words.split()]) == 2
    assert message in capsys.readouterr().err and files(run) == before


def test_curves_whose_checkpoints_were_deleted_are_not_overwritten(unbroken, capsys):
    run = shutil.copytree(unbroken, Path("run"), ignore=shutil.ignore_patterns("checkpoints"))
    assert main(["resume", "run"]) == 2
    assert "no checkpoints" in capsys.readouterr().err and curves(run) == curves(unbroken)


@pytest.mark.slow
def test_twenty_sigkills_change_nothing():
    settings = TINY_RUN | SETTINGS | {"t_max": 12_000}
    run, dice, in_saves = record.create(load_config("hibcg", "planted", settings)), random.Random(), 0
    for attempt in range(20):
        with subprocess.Popen([*HIBCG, "resume", run], stdout=subprocess.PIPE, text=True) as process:
            next(line for line in process.stdout if "Run folder" in line)
            saved = set(run.glob("checkpoints/*.pt"))
            # One in five is killed as it starts. The others get further, and half of all aim at a save.
            while attempt % 10 not in (0, 4) and set(run.glob("checkpoints/*.pt")) <= saved:
                assert process.poll() is None
                time.sleep(0.01)
            time.sleep(dice.uniform(0, 0.2))
            while attempt % 2 and process.poll() is None and not any(run.glob("checkpoints/**/.*.partial")):
                pass
            process.kill()
        assert process.returncode == -signal.SIGKILL
        in_saves += attempt % 2 and any(run.glob("checkpoints/**/.*.partial"))
    print(f"{in_saves} kills left a checkpoint half written; the last was at {newest(run)}")
    assert in_saves >= 3 and int(newest(run).stem) > 1000
    assert_same(resume(run), tiny(**settings))
    assert not any(run.rglob("*.partial"))
