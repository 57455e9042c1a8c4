"""Reports, against figures worked by hand."""

import csv
import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from made_up import write_run
from matplotlib.figure import Figure

from hibcg.analysis.curves import draw_curves
from hibcg.analysis.pools import find_pools
from hibcg.analysis.results import judge
from hibcg.analysis.runs import Curve
from hibcg.analysis.scores import band, interquartile_mean
from hibcg.runners.cli import main

# Tested at different steps, a different number of times, and to different ends.
UNEVEN = [
    {0: 0, 50: 2, 90: 4, 100: 6},  # tail (4 + 6) / 2, area 50 + 120 + 50
    {0: 0, 20: 4, 98: 4, 110: 2},  # tail 2, as 98 is before 99; area 40 + 312 + 36
    {10: -3, 105: -1},  # tail -1, area -190
    {0: 10, 100: 10},
]


@pytest.fixture
def report(monkeypatch):
    """Runs the command without its slow figures, and gives a reader of its CSV files."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)

    def run(*words):
        assert main(["report", "runs", *words]) == 0
        return lambda name: list(csv.DictReader(Path(f"report/{name}.csv").read_text().splitlines()))

    return run


def write_uneven():
    for seed, curve in enumerate(UNEVEN):
        write_run(f"runs/a/{seed}", curve, seed=seed, threads=seed + 1, local_results_path=str(seed))


def pooled():
    return {(pool.task, pool.label): len(pool.runs) for pool in find_pools([Path("runs")])[0]}


def test_the_figures_of_uneven_runs_equal_those_worked_by_hand(report):
    write_uneven()
    write_run("runs/b/1", {0: 0, 100: 2}, name="b")
    sheet = report("--baseline", "b")
    row, alone = sheet("summary")
    expected = {
        "seeds": 4,
        "steps": 100,
        "tail_mean": (5 + 2 - 1 + 10) / 4,
        "tail_std": ((1 + 4 + 25 + 36) / 3) ** 0.5,
        "auc_mean": (220 / 100 + 388 / 110 - 190 / 95 + 10) / 4,
        "peak_mean": (6 + 4 - 1 + 10) / 4,
        "convergence_rate": 3 / 4,
        "iqm": (2 + 5) / 2,
        "beats_baseline": 2.5 / 4,
    }
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected)
    assert alone["tail_std"] == alone["iqm_low"] == ""
    curve = {int(row["step"]): float(row["mean"]) for row in sheet("curves") if row["method"] == "a"}
    assert list(curve) == [10, 20, 50, 90, 98, 100]
    assert curve[10] == pytest.approx((0.4 + 2 - 3 + 10) / 4)
    assert "4.000 ± 4.690" in Path("report/report.md").read_text()
    assert r"4.000 $\pm$ 4.690 & " in Path("report/report.tex").read_text()
    assert report("--threshold", "2")("summary")[0]["converged"] == "2"


def test_the_interval_is_that_of_all_the_resamples():
    tails = np.array([5.0, 2, -1, 10])
    exact = np.sort(list(product(tails, repeat=4)))[:, 1:3].mean(1)
    assert interquartile_mean([tails]) == pytest.approx((3.5, *np.quantile(exact, [0.025, 0.975])))
    assert interquartile_mean([np.zeros(2), np.ones(2)]) == (0.5, 0.5, 0.5)  # no resample mixes the tasks


@pytest.mark.parametrize(
    ("kind", "reach"), [("std", 2), ("half-std", 1), ("ci", 4.3027 * 2 / 3**0.5), ("range", 2)]
)
def test_bands(kind, reach):
    curves = [Curve(np.array([0, 1]), np.full(2, value)) for value in (1, 3, 5)]
    assert np.array(band(curves, kind))[1:, 0] == pytest.approx([3, 3 - reach, 3 + reach], abs=1e-3)


def test_the_figure_names_its_band_and_counts_its_seeds():
    write_uneven()
    write_run("runs/a/9", {0: 0, 30: 1}, "FAILED", seed=9)
    assert main(["report", "runs", "--out", "out"]) == 0
    assert Path("out/test_return_mean.pdf").read_bytes().startswith(b"%PDF")
    assert "![test_return_mean](test_return_mean.png)" in Path("out/report.md").read_text()
    (pool,), _ = find_pools([Path("runs")])
    figure = draw_curves([judge(pool, "test_return_mean", None)], "test_return_mean", "half-std")
    assert "±0.5 standard deviation" in figure.get_supxlabel()
    assert figure.axes[0].get_legend().get_texts()[0].get_text().strip() == "a: n = 4, 1 left out"


def test_runs_that_cannot_count_are_flagged_and_move_no_figure(report, capsys):
    write_uneven()
    reasons = {
        write_run("runs/a/4", {0: 0, 60: 99}, "FAILED", seed=4): "crashed, with a record up to step 60",
        write_run("runs/a/5", {0: 99}, "RUNNING", seed=5): "was killed or is still running",
        write_run("runs/a/6", {0: 0, 100: float("nan")}, seed=6): "has a test_return_mean that is not finite",
        write_run("runs/a/7", {}, seed=7): "has no test_return_mean",
        write_run("runs/a/8", seed=8): "runs/a/8/metrics.json is damaged",
        Path("runs/a/3"): "has the same config and seed as runs/a/10",
    }
    write_run("runs/a/10", UNEVEN[3], seed=3)
    Path("runs/a/8/metrics.json").write_text('{"test_ret')
    (row,) = report()("summary")
    assert (row["seeds"], row["tail_mean"]) == ("4", "4.0")
    for text in (capsys.readouterr().out, Path("report/report.md").read_text()):
        assert all(f"{folder}: {why}" in text for folder, why in reasons.items())


def test_until_scores_the_runs_that_got_that_far(report):
    write_run("runs/1", {0: 0, 40: 1, 50: 3, 100: 9})
    write_run("runs/2", {0: 0, 50: 5, 60: 9}, "FAILED", seed=2)
    write_run("runs/3", {0: 0, 40: 9}, "FAILED", seed=3)
    write_run("runs/4", {0: 0, 40: 9}, t_max=40)
    assert [row["tail"] for row in report("--until", "5e1")("runs")] == ["3.0", "5.0", "", ""]


def test_only_runs_with_one_config_are_pooled():
    write_run("runs/1", lr=1, comm_args={"layers": 2})
    write_run("runs/2", lr=1.0, comm_args={"layers": 2}, seed=2, use_cuda=True, wandb_project="x")
    write_run("runs/3", lr=1, comm_args={"layers": 3})
    write_run("runs/4", name="b")
    write_run("runs/5", name="b", recipe="paper", gamma=1, lr=2, window=3)
    write_run("runs/6", env="skirmish")
    for opponent in ("random", "scripted"):
        write_run(f"runs/{opponent}", env="magent", env_args={"map_name": "battle_9", "opponent": opponent})
    Path("runs/again").symlink_to(Path("runs").resolve())
    assert pooled() == {
        ("3m (sc2)", "a (comm_args.layers=2)"): 2,
        ("3m (sc2)", "a (comm_args.layers=3)"): 1,
        ("3m (sc2)", "b (recipe=unset, ...)"): 1,
        ("3m (sc2)", "b (recipe=paper, ...)"): 1,
        ("3m (Skirmish, hibcg's own simulator)", "a"): 1,
        ("battle_9 (magent), env_args.opponent=random", "a"): 1,
        ("battle_9 (magent), env_args.opponent=scripted", "a"): 1,
    }


def test_tasks_are_scaled_before_they_are_aggregated(report):
    tails = {("3m", "a"): (0, 1), ("3m", "b"): (2, 4), ("8m", "a"): (100, 150), ("8m", "b"): (200, 200)}
    for (task, name), seeds in tails.items():
        for seed, tail in enumerate(seeds):
            write_run(
                f"runs/{name}/{task}/{seed}", {100: tail}, name=name, seed=seed, env_args={"map_name": task}
            )
    # Scaled, a has 0, 0.25, 0 and 0.5, and b has 0.5, 1, 1 and 1.
    assert [(row["method"], row["iqm"]) for row in report()("aggregate")] == [("a", "0.125"), ("b", "1.0")]


def test_epymarl_folders_and_files_saved_on_windows_are_read(report):
    scalar = {"dtype": "float64", "py/object": "numpy.float64", "value": 0.5}
    run = write_run(
        "runs/qmix/lbf/1", {50: 0, 2050: scalar}, env="gymma", env_args={"key": "lbf", "seed": None}
    )
    Path("runs/qmix/lbf/_sources").mkdir()
    config = json.dumps(json.loads((run / "config.json").read_text()), indent=2)
    (run / "config.json").write_text(config, "utf-8-sig", newline="\r\n")
    (row,) = report()("summary")
    assert (row["task"], row["tail_mean"]) == ("lbf (gymma)", "0.5")


def test_names_stay_text(report, capsys):
    write_run("runs/1", name="=<script>|\\input{x}_[a](b)%\n\x1b")
    assert report()("summary")[0]["method"] == r"'=<script>|\input{x}_[a](b)%\n\x1b"
    assert r"| =\<script\>\|\\input{x}\_[a\](b)%\\n\\x1b |" in Path("report/report.md").read_text()
    assert r"\textbar{}\textbackslash{}input\{x\}\_{[}a](b)\%" in Path("report/report.tex").read_text()
    assert "\x1b" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nowhere", "not a folder"),
        ("empty", "no run folder"),
        ("runs --metric test_retrun_mean", "nearest: 'test_return_mean'"),
        ("runs --baseline b", "nearest: 'a'"),
        ("runs --until 0", "above 0"),
        ("runs --threshold nan", "finite"),
        ("runs --out runs/1/run.json", "can't write"),
    ],
)
def test_bad_input_exits_2(words, message, capsys):
    write_run("runs/1")
    Path("empty").mkdir()
    assert main(["report", *words.split()]) == 2
    assert message in capsys.readouterr().err
