"""What users stored with an earlier release still opens. Never regenerate these folders."""

import shutil
from pathlib import Path

import pytest
from conftest import curves

from hibcg.analysis.dumps import load_dump
from hibcg.runners import evaluate
from hibcg.runners.cli import main

FORMAT_1 = Path(__file__).parent / "stored/format_1"


def test_a_format_1_checkpoint_still_plays_well():
    assert evaluate(FORMAT_1, episodes=100)["return_mean"] > 0.95
    assert evaluate(FORMAT_1, episodes=100, mute=True)["return_mean"] == pytest.approx(0.5, abs=0.05)


def test_a_format_1_run_resumes_inexactly(caplog):
    run = shutil.copytree(FORMAT_1, Path("run"))
    assert main(["resume", "run", "with", "t_max=21000"]) == 0
    assert "inexact: a format 1 checkpoint" in caplog.text
    after = curves(run)
    assert after["test_return_mean"][0] == [0, 20160, 21120] and after["test_return_mean"][1][-1] > 0.95
    assert after["episode"][1] == [3360, 3520]
    assert after["updates"][1][1] > after["updates"][1][0] == curves(FORMAT_1)["updates"][1][0]


def test_a_format_1_dump_still_opens():
    assert load_dump(FORMAT_1)["adjacency"].shape == (1, 6, 2, 9, 9)
    assert main(["inspect", str(FORMAT_1), "--out", "graph.png"]) == 0
