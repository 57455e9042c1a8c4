"""Decides which of a pool's runs count, and scores them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hibcg.analysis.folders import RunError
from hibcg.analysis.output import printable
from hibcg.analysis.pools import Pool
from hibcg.analysis.runs import Curve, Run
from hibcg.analysis.scores import chance_of_beating, deviation, interquartile_mean, score

type Row = dict[str, str | int | float]
ENDINGS = {
    "QUEUED": "is waiting to start",
    "FAILED": "crashed",
    "INTERRUPTED": "was interrupted",
    "RUNNING": "was killed or is still running",
}


@dataclass
class Result:
    """One metric of one pool."""

    pool: Pool
    curves: dict[Path, Curve] = field(default_factory=dict)  # of the runs that count
    left_out: dict[Path, str] = field(default_factory=dict)  # and why
    unfinished: list[Curve] = field(default_factory=list)  # drawn, but never scored

    @property
    def scores(self) -> np.ndarray:
        """The tail means, the areas and the peaks [3, seeds]."""
        return np.array([score(curve) for curve in self.curves.values()]).reshape(-1, 3).T

    @property
    def tails(self) -> np.ndarray:
        return self.scores[0]


def judge(pool: Pool, metric: str, until: float | None) -> Result:
    result, by_seed = Result(pool), dict[str, Path]()
    for run in reversed(pool.runs):  # of two runs with one seed, the later counts
        seed = repr(run.config.get("seed", run.folder))
        try:
            curve = run.curve(metric)
        except RunError as error:
            result.left_out[run.folder] = str(error)
            continue
        shortfall = _shortfall(run, curve, until)
        if curve and until is not None:
            curve = Curve(*np.array(curve)[:, curve.steps <= until]) if curve.steps[0] <= until else None
        if shortfall:
            result.left_out[run.folder] = shortfall
            result.unfinished += [curve] if curve else []
        elif not curve:
            result.left_out[run.folder] = f"has no {metric}"
        elif not np.isfinite(curve.values).all():
            result.left_out[run.folder] = f"has a {metric} that is not finite"
        elif by_seed.setdefault(seed, run.folder) != run.folder:
            result.left_out[run.folder] = f"has the same config and seed as {by_seed[seed]}"
        else:
            result.curves[run.folder] = curve
    return result


def summary_rows(results: Sequence[Result], threshold: float, baseline: str | None) -> list[Row]:
    baselines = {result.pool.task: result.tails for result in results if result.pool.label == baseline}
    rows = []
    for result in results:
        pool, tails = result.pool, result.tails
        row: Row = {
            "task": pool.task,
            "method": pool.label,
            "seeds": len(tails),
            "left_out": len(result.left_out),
        }
        if len(tails):
            row["steps"] = int(min(curve.steps[-1] for curve in result.curves.values()))
            for name, values in zip(("tail", "auc", "peak"), result.scores, strict=True):
                row |= {f"{name}_mean": float(values.mean()), f"{name}_std": float(deviation(values))}
            row["converged"] = converged = int((tails > threshold).sum())
            row["convergence_rate"] = converged / len(tails)
            row |= _iqm([tails])
            if pool.label != baseline and len(baselines.get(pool.task, ())):
                row["beats_baseline"] = chance_of_beating(tails, baselines[pool.task])
        rows.append(row)
    return rows


def aggregate_rows(results: Sequence[Result]) -> list[Row]:
    """For each method that ran on every task, the IQM of its tail means, scaled to 0..1 within each task."""
    tasks: dict[str, dict[str, np.ndarray]] = {}
    for result in results:
        if result.curves:
            tasks.setdefault(result.pool.task, {})[result.pool.label] = result.tails
    everywhere = sorted(set.intersection(*map(set, tasks.values()))) if len(tasks) > 1 else []
    if len(everywhere) < 2:
        return []
    scaled = []
    for methods in tasks.values():
        tails = np.concatenate([methods[label] for label in everywhere])
        scaled.append({label: (methods[label] - tails.min()) / (np.ptp(tails) or 1) for label in everywhere})
    return [
        {"method": label, "tasks": len(tasks), "seeds": sum(map(len, samples)), **_iqm(samples)}
        for label in everywhere
        for samples in [[task[label] for task in scaled]]
    ]


def run_rows(results: Sequence[Result]) -> list[Row]:
    return [
        {
            "task": result.pool.task,
            "method": result.pool.label,
            "seed": seed if isinstance(seed := run.config.get("seed"), int) else math.nan,
            "folder": str(run.folder),
            "left_out": result.left_out.get(run.folder, ""),
            **(score(result.curves[run.folder])._asdict() if run.folder in result.curves else {}),
        }
        for result in results
        for run in result.pool.runs
    ]


def _iqm(tasks: Sequence[np.ndarray]) -> Row:
    return dict(zip(("iqm", "iqm_low", "iqm_high"), interquartile_mean(tasks), strict=True))


def _shortfall(run: Run, curve: Curve | None, until: float | None) -> str | None:
    """Why the run does not cover the steps that are scored, if it doesn't."""
    reached, budget = curve.steps[-1] if curve else 0, run.config.get("t_max")
    if until is not None and reached >= until:
        return None
    if run.status != "COMPLETED":
        ending = ENDINGS.get(run.status, f"has the status {printable(run.status)}")
        return f"{ending}, with a record up to step {reached:,.0f}"
    if until is not None and not (isinstance(budget, int | float) and budget >= until):
        return f"ended before step {until:,.0f}"
    return None
