"""The statistics of a report: the paper's for each run, and the interquartile mean over runs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from hibcg.analysis.runs import Curve

RESAMPLES = 10_000
BANDS = {
    "std": "±1 standard deviation",
    "half-std": "±0.5 standard deviation",
    "ci": "95% t-interval of the mean",
    "range": "lowest to highest",
}


class Scores(NamedTuple):
    tail: float
    auc: float
    peak: float


class Band(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def score(curve: Curve) -> Scores:
    """The mean over the last tenth of training, the area under the curve per step, and the best value."""
    steps, values = curve
    tail = values[10 * steps >= 9 * steps[-1]].mean()
    auc = np.trapezoid(values, steps) / (steps[-1] - steps[0]) if len(steps) > 1 else values[0]
    return Scores(float(tail), float(auc), float(values.max()))


def deviation(values: np.ndarray) -> np.ndarray:
    """The sample's, over the first axis; NaN for one seed."""
    return values.std(0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan)


def margin(values: np.ndarray) -> np.ndarray:
    """Half the width of the mean's 95% t-interval, over the first axis; NaN for one seed."""
    return stats.t.ppf(0.975, len(values) - 1) * deviation(values) / math.sqrt(len(values))


def interquartile_mean(tasks: Sequence[np.ndarray]) -> tuple[float, float, float]:
    """Of all the tasks' scores, and its 95% interval from resampling the seeds within each task."""

    def statistic(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    if min(map(len, tasks)) < 2:
        return float(statistic(*tasks)), math.nan, math.nan
    ordered = [np.sort(scores) for scores in tasks]  # so that folder names don't move the interval
    result = stats.bootstrap(ordered, statistic, n_resamples=RESAMPLES, method="percentile", rng=0)
    low, high = result.confidence_interval
    return float(statistic(*tasks)), float(low), float(high)


def chance_of_beating(scores: np.ndarray, baseline: np.ndarray) -> float:
    """The share of pairs of seeds that it wins, with a tie as half."""
    return float(stats.mannwhitneyu(scores, baseline).statistic / (len(scores) * len(baseline)))


def band(curves: Sequence[Curve], kind: str) -> Band:
    """Seeds test at different steps, so each is interpolated to all of those in the span that they share."""
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    steps = steps[(steps >= max(c.steps[0] for c in curves)) & (steps <= min(c.steps[-1] for c in curves))]
    values = np.array([np.interp(steps, *curve) for curve in curves])
    mean = values.mean(0)
    if kind == "range":
        return Band(steps, mean, values.min(0), values.max(0))
    reach = {"std": deviation(values), "half-std": deviation(values) / 2, "ci": margin(values)}[kind]
    return Band(steps, mean, mean - reach, mean + reach)
