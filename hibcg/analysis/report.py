"""`hibcg report`: learning curves and tables for a tree of runs."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hibcg.analysis import tables
from hibcg.analysis.curves import draw_curves
from hibcg.analysis.folders import RunError
from hibcg.analysis.output import output, printable
from hibcg.analysis.pools import Pool, find_pools
from hibcg.analysis.results import Result, Row, aggregate_rows, judge, run_rows, summary_rows
from hibcg.analysis.scores import band

DEFAULT_METRICS = ("test_return_mean", "test_battle_won_mean")
LEGEND = (
    "Mean ± sample standard deviation over seeds. Tail is the mean over the last 10% of training, and AUC "
    "the area under the curve per step. A seed converged if its tail is above {threshold:g}. "
    "IQM is the interquartile mean of the tails, with a 95% bootstrap interval."
)


@dataclass
class Options:
    metrics: Sequence[str] = ()
    until: float | None = None
    threshold: float = 0.0
    baseline: str | None = None
    band: str = "std"


def report(folders: Sequence[Path], out: Path, options: Options) -> str:
    """Write the report's files into `out`, and return its tables as plain text."""
    pools, unreadable = find_pools(folders)
    _check(options, pools, unreadable)
    sheets: dict[str, list[Row]] = {"summary": [], "aggregate": [], "runs": [], "curves": []}
    titled: dict[str, tables.Table] = {}
    flagged, figures = dict(unreadable), {}
    for metric in options.metrics or DEFAULT_METRICS:
        # A task that has no such metric, as `teams` has no wins, is not a task with every run missing.
        tasks = {pool.task for pool in pools for run in pool.runs if metric in run.metrics}
        shown = [pool for pool in pools if pool.task in tasks or metric == DEFAULT_METRICS[0]]
        if not (results := [judge(pool, metric, options.until) for pool in shown]):
            continue
        rows = {
            "summary": summary_rows(results, options.threshold, options.baseline),
            "aggregate": aggregate_rows(results),
            "runs": run_rows(results),
            "curves": _curve_rows(results, options.band),
        }
        for name, added in rows.items():
            sheets[name] += [{"metric": metric} | row for row in added]
        titled |= _tables(printable(metric), rows["summary"], rows["aggregate"], options.baseline)
        flagged = {folder: why for result in results for folder, why in result.left_out.items()} | flagged
        figures[re.sub(r"[^\w-]", "_", metric, flags=re.ASCII)] = draw_curves(results, metric, options.band)

    flags = [printable(f"{folder}: {why}") for folder, why in sorted(flagged.items())]
    legend = LEGEND.format(threshold=options.threshold)
    if options.until is not None:
        legend += f" Only the first {options.until:,.0f} steps count."
    texts = {f"{name}.csv": tables.comma_separated(rows) for name, rows in sheets.items()} | {
        "report.md": _markdown(titled, legend, flags, list(figures)),
        "report.tex": "".join(
            tables.latex(table, f"{title}. {legend}") + "\n\n" for title, table in titled.items()
        ),
    }
    for name, text in texts.items():
        with output(out / name) as file:
            file.write(text.encode(errors="backslashreplace"))
    for name, figure in figures.items():
        for kind in ("png", "pdf"):
            with output(out / f"{name}.{kind}") as file:
                figure.savefig(file, format=kind, dpi=130)
            figure.set_layout_engine("none")  # laying out is half of the time, and once is enough
    blocks = [
        [title, *(f"  {line.rstrip()}" for line in tables.aligned(table))] for title, table in titled.items()
    ]
    blocks += [["Left out", *(f"  {flag}" for flag in flags)]] if flags else []
    return "\n\n".join(map("\n".join, blocks)) + "\n"


def _check(options: Options, pools: Sequence[Pool], unreadable: Mapping[Path, str]) -> None:
    if not pools:
        raise RunError(f"no run can be read: {next(iter(unreadable.values()))}")
    if options.until is not None and not 0 < options.until < math.inf:
        raise RunError(f"--until {options.until:g}: give a step above 0")
    if not math.isfinite(options.threshold):
        raise RunError(f"--threshold {options.threshold}: give a finite number")
    recorded = {metric for pool in pools for run in pool.runs for metric in run.metrics}
    for metric in options.metrics:
        _require(metric, recorded, "metric")
    if options.baseline is not None:
        _require(options.baseline, {pool.label for pool in pools}, "label")


def _require(name: str, known: set[str], kind: str) -> None:
    if name not in known:
        nearest = ", ".join(map(repr, difflib.get_close_matches(name, known, 5, 0))) or "none"
        raise RunError(f"no run has the {kind} {name!r}. The nearest: {nearest}")


def _curve_rows(results: Sequence[Result], kind: str) -> list[Row]:
    return [
        {
            "task": result.pool.task,
            "method": result.pool.label,
            "seeds": len(result.curves),
            "step": int(step),
            "mean": float(mean),
            "low": float(low),
            "high": float(high),
        }
        for result in results
        if result.curves
        for step, mean, low, high in zip(*band(list(result.curves.values()), kind), strict=True)
    ]


def _tables(
    metric: str, summary: list[Row], aggregate: list[Row], baseline: str | None
) -> dict[str, tables.Table]:
    heading = ["Method", "Seeds", "Steps", "Tail", "AUC", "Peak", "Converged", "IQM"]
    heading += [f"Beats {baseline}"] if baseline else []
    titled: dict[str, Any] = {}
    for row in summary:
        cells = _cells(row)
        cells += ["-"] * (len(heading) - len(cells))
        titled.setdefault(f"{metric} on {row['task']}", [heading]).append(cells)
    if aggregate:
        title = f"{metric} over {aggregate[0]['tasks']} tasks, each from 0 (worst seed) to 1 (best)"
        titled[title] = [
            ["Method", "Runs", "IQM"],
            *([r["method"], str(r["seeds"]), _iqm(r)] for r in aggregate),
        ]
    return titled


def _cells(row: Mapping[str, Any]) -> list[str]:
    seeds = row["seeds"]
    cells = [row["method"], f"{seeds} ({row['left_out']} left out)" if row["left_out"] else str(seeds)]
    if seeds:
        spread = "{:z.3f} ± {:.3f}" if seeds > 1 else "{:z.3f}"
        means = (spread.format(row[f"{name}_mean"], row[f"{name}_std"]) for name in ("tail", "auc", "peak"))
        cells += [f"{row['steps']:,}", *means, f"{row['converged']}/{seeds}", _iqm(row)]
    return cells + ([f"{row['beats_baseline']:.2f}"] if "beats_baseline" in row else [])


def _iqm(row: Mapping[str, Any]) -> str:
    interval = "" if math.isnan(row["iqm_low"]) else " [{iqm_low:z.3f}, {iqm_high:z.3f}]"
    return ("{iqm:z.3f}" + interval).format_map(row)


def _markdown(titled: Mapping[str, tables.Table], legend: str, flags: list[str], figures: list[str]) -> str:
    parts = ["# Report", legend]
    if flags:
        parts += ["## Left out", tables.markdown([["Run, and why"], *([flag] for flag in flags)])]
    for title, table in titled.items():
        parts += [f"## {tables.markdown_text(title)}", tables.markdown(table)]
    return "\n\n".join([*parts, "## Curves", *(f"![{name}]({name}.png)" for name in figures)]) + "\n"
