"""Sweep files, sweeps on this machine, and what Slurm is asked."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from conftest import TINY_RUN, curves, read

from hibcg.configs.loader import load_config, preset_names
from hibcg.configs.sweep import load_sweep
from hibcg.envs.text import write
from hibcg.runners import record, resume, sweep, sweeps
from hibcg.runners.cli import main
from hibcg.runners.sweeps import base, local
from hibcg.runners.training import Training, train_config

COMMON = {key: value for key, value in TINY_RUN.items() if key not in ("seed", "threads")}
GRID = "grid: {config: qmix, env_config: planted, seed: 1}\n"


def sweep_file(grid, **sections):
    common = COMMON | {"config": "vdn", "env_config": "planted"} | sections.pop("common", {})
    Path("sweep.yaml").write_text(write({"with": common, "grid": grid, **sections}))
    return "sweep.yaml"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture
def in_process(monkeypatch):
    """Runs the cluster's job here, which spares each run the start of a process. Lists the runs started."""
    started = []

    def execute(self, runs, stop):
        for run in runs:
            started.append(run)
            base.work(run, Path.cwd())
            yield run

    monkeypatch.setattr(local.Local, "execute", execute)
    monkeypatch.setattr(local, "available_cores", lambda: 1)
    return started


def test_a_grid_is_the_product_of_its_axes_and_grids_add_up():
    Path("study").mkdir()
    Path("study/deep.yaml").write_text("extends: hibcg\ncomm_args: {layers: 3}")
    text = """with: {env_config: planted, lr: 5e-4, env_args: {n_teams: 2}}
grid:
  - config: [qmix, {config: deep.yaml, lr: 0.1}]
    env_args.team_size: [2, 4]
    seed: 7
  - {config: qmix, env_args: [{team_size: 4}, {n_secrets: 5}], seed: 7}
"""
    Path("study/grid.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    cells = load_sweep("study/grid.yaml", {"gamma": 0.25}).cells
    common = {"lr": 5e-4, "env_args.n_teams": 2, "seed": 7, "gamma": 0.25}
    assert [cell.config for cell in cells] == [
        load_config(config, "planted", common | more)
        for config, more in [
            ("qmix", {"env_args.team_size": 2}),
            ("qmix", {"env_args.team_size": 4}),
            ("study/deep.yaml", {"env_args.team_size": 2, "lr": 0.1}),
            ("study/deep.yaml", {"env_args.team_size": 4, "lr": 0.1}),
            ("qmix", {"env_args.n_secrets": 5}),
        ]
    ]
    assert cells[2].label == "config=deep.yaml lr=0.1 env_args.team_size=2 seed=7"


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (GRID + "seeds: [1]", "", "unknown section 'seeds'"),
        (GRID + "resources: {core: 2}", "", "Did you mean 'cores'"),
        (GRID, "with resources.memory_gb=lots", "resources.memory_gb=lots"),
        (GRID, "with lrr=1", "Did you mean 'lr'"),
        (GRID, "with use_cuda=true", "resources.gpus=1"),
        (GRID, "with local_results_path=sweep.yaml", "can't write to"),
        ("with: {lr: 1}", "", "`grid` must hold"),
        ("grid: {seed: []}", "", "grid.seed has no values"),
        ("grid: {seed: 1, env_config: planted}", "", "set `config`"),
        ("grid: {config: qmix, env_config: planted}", "", "needs a seed"),
        (GRID.replace("qmix", "[qmix, qmx]"), "", "config=qmx env_config=planted seed=1: unknown preset"),
        (GRID.replace("}", ", t_max: [5, 6]}"), "", "differ only in t_max"),
        (f"grid: {{seed: {[*range(101)]}, lr: {[*range(100)]}}}", "", "10,100 runs, over the limit"),
        ("grid:\n\tseed: 1", "", "line 2"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_sweep_exits_2_and_starts_nothing(text, words, message, capsys):
    Path("sweep.yaml").write_text(text)
    assert main(["sweep", "sweep.yaml", *words.split()]) == 2
    assert message in capsys.readouterr().err and not Path("results").exists()


@pytest.mark.parametrize(("executor", "package"), [("ray", "ray"), ("slurm", "submitit")])
def test_a_missing_executor_names_its_package(executor, package, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"hibcg.runners.sweeps.{executor}", raising=False)
    assert main(["sweep", "demo", "--executor", executor]) == 2
    assert f"pip install {package}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("resources", "seeds", "at_once", "threads"),
    [({}, 3, 3, 4), ({}, 20, 12, 1), ({}, 1, 1, 8), ({"cores": 5}, 9, 2, 5), ({"max_parallel": 2}, 9, 2, 6)],
)
def test_cores_are_divided_among_runs(resources, seeds, at_once, threads, monkeypatch):
    monkeypatch.setattr(local, "available_cores", lambda: 12)
    loaded = load_sweep(sweep_file({"seed": list(range(seeds))}, resources=resources), {"env_config": "sc2"})
    executor = local.Local(loaded)
    config = sweeps._fit(loaded.cells[0].config, loaded, executor.cores)
    assert (len(executor.slots), config.threads, config.env_args["workers"]) == (at_once, threads, threads)


def test_memory_and_gpus_limit_the_runs_at_once(monkeypatch):
    monkeypatch.setattr(local, "available_cores", lambda: 12)
    file, memory_gb = sweep_file({"seed": list(range(9))}), psutil.virtual_memory().available / 2**30 / 2.5
    assert len(local.Local(load_sweep(file, {"resources.memory_gb": memory_gb})).slots) == 2
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    slots = local.Local(load_sweep(file, {"resources.gpus": 0.5})).slots
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots] == ["3", "5", "3", "5"]


def test_launching_again_skips_resumes_and_extends(in_process, capsys):
    file = sweep_file({"seed": [1, 2]}, common={"t_max": 100})
    assert main(["sweep", file, "--dry-run"]) == 0
    assert capsys.readouterr().out.count("new ") == 2 and not Path("results").exists()
    first, second = sweep(file)
    assert sweep(file, checkpoint_replay=False) == {first: True, second: True} and len(in_process) == 2

    with record.hold(second):
        assert sweep(file, t_max=200) == {first: True, second: False}
    assert "running in another process" in capsys.readouterr().out
    assert read(first, "run")["meta"]["resumes"][0]["step"] == 120 and curves(first)["loss"][0] == [120, 216]
    resume(second, t_max=300)
    assert sweep(file, t_max=200) == {first: True, second: True} and in_process == [first, second, first]

    assert {first, second}.isdisjoint(sweep(file, lr=0.1, t_max=1))


def test_a_run_whose_config_lacks_a_newer_key_is_found_again(in_process):
    file = sweep_file({"seed": 1}, common={"t_max": 1})
    (run,) = sweep(file)
    text = (run / "config.json").read_text()
    assert '"double_q": true,' in text
    (run / "config.json").write_text(text.replace('"double_q": true,', ""))
    assert sweep(file) == {run: True} and len(in_process) == 1


def test_a_killed_run_is_resumed_and_a_failed_one_stops_no_other(monkeypatch, capsys):
    monkeypatch.setattr(local, "available_cores", lambda: 1)
    Path("own_task.py").write_text("def make():\n    raise ValueError('from the working folder')")
    failing = {"env_config": "pettingzoo", "env_args.key": "own_task:make"}
    file = sweep_file({"run": [failing, {"t_max": 1500}], "seed": 1}, common={"save_model_interval": 100})
    run = Path("results/sacred/vdn/teams/1")

    def kill_the_run():
        wait_for(lambda: any(run.glob("checkpoints/[1-9]*.pt")))
        children = psutil.Process().children()
        next(child for child in children if str(run.absolute()) in child.cmdline()).kill()

    killer = threading.Thread(target=kill_the_run)
    killer.start()
    status = main(["sweep", file])
    killer.join()
    output = capsys.readouterr().out
    assert status == 1 and "1 of 2 runs have finished" in output and "from the working folder" in output
    assert read(run, "run")["meta"]["resumes"][0]["step"] > 0
    assert curves(run) == curves(train_config(record.read_config(run)))


@pytest.mark.slow
def test_sigterm_to_a_sweep_saves_its_runs():
    file = sweep_file({"seed": [1, 2]}, common={"t_max": 10**9}, resources={"max_parallel": 1, "cores": 1})
    runs = Path("results/sacred/vdn/teams")
    with subprocess.Popen([sys.executable, "-m", "hibcg", "sweep", file], stdout=subprocess.PIPE) as process:
        try:
            wait_for(lambda: any(runs.glob("1/graphs/[1-9]*")))
        finally:
            process.send_signal(signal.SIGTERM)
        output = process.stdout.read()
    assert process.returncode == 143 and b"same command" in output
    assert [record.read_status(runs / name) for name in "12"] == ["INTERRUPTED", "QUEUED"]
    assert any(runs.glob("1/checkpoints/[1-9]*.pt"))


@pytest.fixture
def slurm(monkeypatch):
    """Stand-ins for Slurm's commands. The queue is the file `queue`, and `sbatch` keeps its scripts."""
    scripts = {
        "sbatch": 'cat "$1" >> submitted; echo Submitted batch job 7',
        "squeue": "cat queue",
        "srun": "",
    }
    Path("bin").mkdir()
    Path("queue").touch()
    for name, script in scripts.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")
    monkeypatch.setattr("hibcg.runners.sweeps.slurm.POLL_SECONDS", 0)


def test_slurm_is_asked_for_the_resources_once(slurm):
    resources = {"cores": 3, "gpus": 1, "memory_gb": 1.5, "time_minutes": 90, "max_parallel": 2}
    options = {"setup": "export SC2PATH=/games", "signal_seconds": 200, "options": {"account": "lab"}}
    file = sweep_file({"seed": [1, 2, 3]}, resources=resources, slurm=options)
    assert main(["sweep", file, "--executor", "slurm", "with", "slurm.partition=long"]) == 1
    script = Path("submitted").read_text()
    asked = "cpus-per-task=3 gres=gpu:1 mem=1536M time=90 array=0-2%2 partition=long signal=USR2@200 requeue"
    assert all(f"#SBATCH --{flag}\n" in script for flag in [*asked.split(), "account=lab"])
    assert script.index("export SC2PATH=/games") < script.index("srun")

    Path("queue").write_text("7_0\n7_1\n7_2\n")
    Path("bin/squeue").write_text("#!/bin/sh\ncat queue; : > queue\n")  # the jobs end after one look
    sweep(file, "slurm")
    assert Path("submitted").read_text() == script


def test_a_job_hands_the_warning_signal_on_only_once_it_has_saved(monkeypatch):
    run, seen = record.create(load_config("vdn", "planted", TINY_RUN)), []
    learn = Training.learn
    monkeypatch.setattr(Training, "learn", lambda self: (signal.raise_signal(signal.SIGUSR2), learn(self)))
    before = signal.signal(signal.SIGUSR2, lambda *_: seen.append(record.read_status(run)))
    try:
        base.work(run, Path.cwd())
    finally:
        signal.signal(signal.SIGUSR2, before)
    assert seen == ["INTERRUPTED"] and "Saved" in (run / "cout.txt").read_text()


@pytest.mark.parametrize(
    ("name", "runs"),
    [("demo", 6), ("paper_comparison", 360), ("paper_ablation", 105), ("paper_sensitivity", 120)],
)
def test_shipped_sweeps_load_by_name(name, runs):
    assert len(load_sweep(name).cells) == runs


@pytest.mark.slow
@pytest.mark.parametrize("name", preset_names("sweeps"))
def test_every_cell_of_a_shipped_sweep_trains(name, game, in_process, monkeypatch):
    # One of the fake game's actions cuts its connection. In the workers, let it be an ordinary one.
    (game / "sitecustomize.py").write_text("import fakes.battle\nfakes.battle.DISCONNECT = None")
    monkeypatch.syspath_prepend(game)
    for map_name in ("3s5z", "1c3s5z", "MMM2", "25m", "8m_vs_9m"):
        (game / f"Maps/SMAC_Maps/{map_name}.SC2Map").touch()
    short = {"t_max": 1, "batch_size": 1, "buffer_size": 32, "replay_ratio": 0.01, "test_nepisode": 1}
    runs = sweep(name, seed=1, **short, **{"resources.cores": 1})
    assert runs and all(runs.values())
    assert all(np.isfinite(curves(run)["loss"][1]).all() for run in runs)
