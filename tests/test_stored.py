"""What users stored with an earlier release still opens. Never regenerate these folders."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import curves, read, tiny

from hibcg.analysis.dumps import load_dump
from hibcg.analysis.runs import Run
from hibcg.configs.loader import load_config
from hibcg.runners import evaluate, record
from hibcg.runners.cli import main

STORED = FORMAT_1, FORMAT_2 = [Path(__file__).parent / f"stored/format_{number}" for number in (1, 2)]


@pytest.mark.parametrize("run", STORED, ids=lambda run: run.name)
def test_a_checkpoint_still_plays_well(run):
    assert evaluate(run, episodes=100)["return_mean"] > 0.95
    assert evaluate(run, episodes=100, mute=True)["return_mean"] == pytest.approx(0.5, abs=0.05)


def test_a_format_1_run_resumes_inexactly(caplog):
    run = shutil.copytree(FORMAT_1, Path("run"))
    assert main(["resume", "run", "with", "t_max=21000"]) == 0
    assert "inexact: a format 1 checkpoint" in caplog.text
    after = curves(run)
    assert after["test_return_mean"][0] == [0, 20160, 21120] and after["test_return_mean"][1][-1] > 0.95
    assert after["episode"][1] == [3360, 3520]
    assert after["updates"][1][1] > after["updates"][1][0] == curves(FORMAT_1)["updates"][1][0]


def test_a_format_2_run_resumes_with_all_its_state():
    run = shutil.copytree(FORMAT_2, Path("run"))
    assert main(["resume", "run", "with", "t_max=15300"]) == 0
    assert read(run, "run")["meta"]["resumes"][-1]["exact"]
    steps, returns = curves(run)["test_return_mean"]
    assert steps == [0, 15168, 15360] and returns[-1] > 0.95


@pytest.mark.parametrize("run", STORED, ids=lambda run: run.name)
def test_a_stored_config_still_repeats_its_run(run):
    assert load_config(run / "config.json", "planted") == record.read_config(run)


def test_a_run_that_predates_an_option_keeps_its_method_and_its_pool():
    earlier = {"comm_args.group_centred": False, "mixer_args.additive": False}
    run = tiny(env="pettingzoo", t_max=1, **earlier, **{"env_args.key": "fakes.own:Shifts"})
    config, settings, stored = record.read_config(run), Run.read(run).settings, read(run, "config")
    del stored["comm_args"]["group_centred"], stored["mixer_args"]["additive"]
    (run / "config.json").write_text(json.dumps(stored))
    assert record.read_config(run) == load_config(run / "config.json", "pettingzoo") == config
    assert Run.read(run).settings == settings


@pytest.mark.parametrize("run", STORED, ids=lambda run: run.name)
def test_a_dump_still_opens(run):
    assert load_dump(run)["adjacency"].shape == (1, 6, 2, 9, 9)
    assert main(["inspect", str(run), "--out", "graph.png"]) == 0
