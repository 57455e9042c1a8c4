"""The study's statistics, and what it has published."""

import importlib
import math
import re
import runpy
import shutil
from pathlib import Path

import pytest
from conftest import TINY_RUN, read

from hibcg.analysis.runs import Run
from hibcg.envs.text import write
from hibcg.runners import train
from hibcg.runners.cli import main

ROOT = Path(__file__).parents[1]
STUDY = ROOT / "results/study"


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks/study")
    return importlib.import_module


def runs(name, tails, metric="test_battle_won_mean"):
    return [
        Run(
            Path(),
            {"name": name, "seed": seed, "env_args": {"map_name": "MMM2"}},
            "COMPLETED",
            {metric: {"steps": [50, 100], "values": [99, tail]}},
        )
        for seed, tail in enumerate(tails)
    ]


def test_intervals_equal_those_worked_by_hand(module):
    study = module("measures").Study([*runs("a", [4, 5, 6]), *runs("b", [1, 2, 3]), *runs("c", [1, 2.5])])
    won = "test_battle_won_mean"
    for estimate, value, reach in [
        (study.level("MMM2", "a", won), 5, 4.303 / 3**0.5),  # t with 2 degrees of freedom
        (study.lead("MMM2", "a", "b"), 3, 2.776 * (2 / 3) ** 0.5),  # and with 4
    ]:
        expected = value, value - reach, value + reach
        assert (estimate.value, estimate.low, estimate.high) == pytest.approx(expected, abs=1e-3)
    ratio = study.ratio("MMM2", ("a", won), ("c", won))
    assert (ratio.value, ratio.count) == (pytest.approx(8**0.5), 2)
    assert study.lead("MMM2", "a", "b", "auc").value == pytest.approx(1.5)
    study.timings = "| `gacg` | `hibcg` |\n| --- | --- |\n| 1.0 | 2.0 |\n| 0.5 | 4.0 |"
    assert study.overhead().value == pytest.approx(4)
    assert study.lead("MMM2", "a", "absent") is None and study.level("3s5z", "a", won) is None


@pytest.mark.parametrize(
    ("tails", "verdict"),
    [
        ([4, 5, 6], "supported"),
        ([2, 3, 4], "inconclusive"),
        ([-2, -1, 0], "not supported"),
        ([9], "untested"),
    ],
)
def test_a_lead_counts_only_if_its_whole_interval_does(module, tails, verdict):
    study = module("measures").Study([*runs("a", tails), *runs("b", [1, 2, 3])])
    assert module("claims").Claim("", (0, math.inf), study.lead("MMM2", "a", "b")).verdict == verdict


def test_one_runs_ratio_reaches_from_the_median_to_the_papers_statistic(module):
    (run,) = runs("a", [0])
    steps = [1, 6, 7, 10]
    run.metrics = {"kl": {"steps": steps, "values": [0, 8, 8, 2]}, "one": {"steps": steps, "values": [1] * 4}}
    ratio = module("measures").Study([run]).ratio("MMM2", ("a", "kl"), ("a", "one"))
    assert (ratio.value, ratio.low, ratio.high) == pytest.approx((8, 2, 8))


@pytest.mark.parametrize(("last", "falling"), [(5, True), (7.5, False), (50, False)])
def test_a_run_is_too_short_while_its_kl_falls(module, last, falling):
    (run,) = runs("a", [0])
    run.metrics = {"kl": {"steps": [1, 2, 3, 4, 5], "values": [90, 30, 9, 8, last]}}
    assert module("measures").Study([run]).is_falling("MMM2", "a", "kl") == falling


def test_a_summary_is_a_finished_run_without_the_machine(module, tmp_path, capsys):
    keys = TINY_RUN | {"local_results_path": str(tmp_path / "mine")}
    run = train("hibcg", "planted", **keys)
    module("summaries").keep(Path("mine"), Path("results/sacred"))
    summary = Path("results/sacred/hibcg/teams/1")
    whole, kept = (read(folder, "metrics")["test_return_mean"]["values"] for folder in (run, summary))
    assert kept == pytest.approx(whole, rel=1e-3)
    assert not any(re.search(f"{tmp_path.name}|hostname", path.read_text()) for path in summary.iterdir())
    Path("sweep.yaml").write_text(write({"grid": TINY_RUN | {"config": "hibcg", "env_config": "planted"}}))
    assert main(["sweep", "sweep.yaml", "--dry-run"]) == 0 and "\nfinished" in capsys.readouterr().out


def test_the_published_tables_follow_from_the_summaries(module):
    shutil.copytree(STUDY, ".", ignore=shutil.ignore_patterns("*.md"), dirs_exist_ok=True)
    runpy.run_path(str(ROOT / "benchmarks/study/__main__.py"))["redraw"]()
    pages = [path.relative_to(STUDY) for path in STUDY.glob("**/*.md")]
    assert len(pages) == 3
    for page in pages:
        assert page.read_text("utf-8") == (STUDY / page).read_text("utf-8"), "run `make results`"


def test_the_runs_share_one_clean_commit_and_the_results_are_small():
    versions = {
        version
        for path in STUDY.glob("runs/**/run.json")
        for version in read(path.parent, "run")["experiment"]["dependencies"]
        if version.startswith("hibcg==")
    }
    assert len(versions) == 1 and re.search(r"\+[0-9a-f]{12}$", versions.pop())
    published = [*STUDY.rglob("*"), *STUDY.parent.glob("*.*")]
    assert sum(path.stat().st_size for path in published if path.is_file()) < 5e6
