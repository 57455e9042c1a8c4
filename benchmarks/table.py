"""Tabulates the last values of some metrics over the runs of a sweep, as Markdown.

    python benchmarks/table.py FOLDER METRIC... [--last N] [--csv FILE]

A row pools the finished runs that have one map, number of agents and name. A cell is their mean and range.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from hibcg.analysis.graphs import load_graphs
from hibcg.analysis.pools import run_folders
from hibcg.analysis.runs import Run


def score(run: Run, metric: str, last: int) -> float | None:
    """The mean of a metric's last values, unless it was not measured at the run's end."""
    curve, tests = run.curve(metric), run.curve("test_return_mean")
    return curve.values[-last:].mean().item() if curve and curve.steps[-1] == tests.steps[-1] else None


def cell(values: list[float | None]) -> str:
    if not (known := [value for value in values if value is not None]):
        return ""
    mean, low, high = (
        f"{value:z.3f}".rstrip("0").rstrip(".") for value in (np.mean(known), min(known), max(known))
    )
    return mean if low == high else f"{mean} ({low} to {high})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("metrics", nargs="+")
    parser.add_argument("--last", type=int, default=1, help="how many records to average")
    parser.add_argument("--csv", type=Path, help="also write a line for each run")
    args = parser.parse_args()

    pools = defaultdict(dict)
    for run in map(Run.read, run_folders([args.folder])):
        if run.status == "COMPLETED":
            agents = load_graphs(run.folder).alive.shape[-1]
            scores = [score(run, metric, args.last) for metric in args.metrics]
            pools[run.config["env_args"]["map_name"], agents, run.name][run.config["seed"]] = scores

    head = ["Map", "Agents", "Name", "Seeds", *(f"`{metric}`" for metric in args.metrics)]
    rows = [
        [*key, len(pools[key]), *map(cell, zip(*pools[key].values(), strict=True))] for key in sorted(pools)
    ]
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|")
    if args.csv:
        with args.csv.open("w", newline="") as file:
            lines = ([*key, seed, *pools[key][seed]] for key in sorted(pools) for seed in sorted(pools[key]))
            csv.writer(file, lineterminator="\n").writerows(
                [["map", "agents", "name", "seed", *args.metrics], *lines]
            )


if __name__ == "__main__":
    main()
