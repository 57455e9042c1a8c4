"""Estimates from the study's runs. One is None if the runs that it needs are missing."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from hibcg.analysis.runs import Curve, Run
from hibcg.analysis.scores import margin, score

type Source = tuple[str, str]  # a run's name, and a metric


@dataclass
class Estimate:
    what: str
    value: float
    low: float  # of the 95% interval; for one run, the lower of the statistics taken
    high: float
    count: int
    unit: str = "seeds"

    def __str__(self) -> str:
        spread = f" [{self.low:.3g}, {self.high:.3g}]" * (self.count > 1 or bool(self.low < self.high))
        sample = f"{self.count} {self.unit}" if self.count > 1 else "one run"
        return f"{self.what}: **{self.value:.3g}**{spread}, {sample}"


@dataclass
class Study:
    runs: Sequence[Run]
    timings: str = ""  # the table that `python benchmarks/speed overhead` prints

    def curves(self, map_name: str, name: str, metric: str) -> dict[int, Curve]:
        """By seed."""
        return {
            run.config["seed"]: curve
            for run in self.runs
            if (run.config["env_args"]["map_name"], run.name) == (map_name, name)
            and (curve := run.curve(metric))
        }

    def scores(self, map_name: str, name: str, metric: str, kind: str = "tail") -> np.ndarray:
        curves = self.curves(map_name, name, metric).values()
        return np.array([getattr(score(curve), kind) for curve in curves])

    def level(self, map_name: str, name: str, metric: str) -> Estimate | None:
        values = self.scores(map_name, name, metric)
        return Estimate(f"`{metric}` of `{name}`", *_interval(values), len(values)) if len(values) else None

    def lead(self, map_name: str, name: str, other: str, kind: str = "tail") -> Estimate | None:
        """Needs two seeds of each: one says nothing about an ordering."""
        metric = "test_return_mean" if map_name.startswith("battle") else "test_battle_won_mean"
        ours, theirs = (self.scores(map_name, one, metric, kind) for one in (name, other))
        if (seeds := min(len(ours), len(theirs))) < 2:
            return None
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if every seed always wins
            low, high = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
        what = f"`{name}` {ours.mean():.2f} less `{other}` {theirs.mean():.2f}"
        return Estimate(what, ours.mean() - theirs.mean(), low, high, seeds)

    def ratio(self, map_name: str, over: Source, under: Source) -> Estimate | None:
        """The geometric mean of each seed's ratio."""
        above, below = self.curves(map_name, *over), self.curves(map_name, *under)
        if not (seeds := sorted(above.keys() & below.keys())):
            return None
        what = " over ".join(f"`{metric}` of `{name}`" for name, metric in (over, under))
        logs = np.log([_late_ratio(above[seed], below[seed]) for seed in seeds])
        value, low, high = np.exp(_interval(logs))
        if len(seeds) == 1:  # the paper's statistic must agree
            low, high = sorted([value, score(above[seeds[0]]).tail / score(below[seeds[0]]).tail])
        return Estimate(what, value, low, high, len(seeds))

    def is_falling(self, map_name: str, name: str, metric: str) -> bool:
        """Whether any seed ends over a tenth below its median in the second half of training."""
        curves = self.curves(map_name, name, metric).values()
        return any(curve.values[-1] < 0.9 * np.median(_late(curve).values) for curve in curves)

    def overhead(self) -> Estimate | None:
        if not (turns := re.findall(r"\| ([\d.]+) \| ([\d.]+) \|", self.timings)):
            return None
        logs = np.log([float(hibcg) / float(gacg) for gacg, hibcg in turns])
        what = "an update of `hibcg` over one of `gacg`, under `recipe=paper`"
        return Estimate(what, *np.exp(_interval(logs)), len(turns), "turns")


def _late_ratio(above: Curve, below: Curve) -> float:
    """The median over the second half of training: a KL has brief spikes, which would decide a mean."""
    steps, values = _late(above)
    return np.median(values / np.interp(steps, *below))


def _late(curve: Curve) -> Curve:
    return Curve(*np.array(curve)[:, 2 * curve.steps > curve.steps[-1]])


def _interval(values: np.ndarray) -> tuple[float, float, float]:
    """The mean, and the ends of its t-interval."""
    reach = margin(values) if len(values) > 1 else 0
    return values.mean(), values.mean() - reach, values.mean() + reach
