"""Redraws the study's tables and figures from the summaries in results/study/runs.

    python benchmarks/study [FOLDER]

It first adds a summary of each finished run under FOLDER, if that is given.
"""

import argparse
import contextlib
import shutil
import tempfile
from pathlib import Path

import claims
from measures import Study
from PIL import Image
from summaries import keep

from hibcg.analysis.pools import run_folders
from hibcg.analysis.report import Options, report
from hibcg.analysis.runs import Run

STUDY = Path(__file__).parents[2] / "results/study"
METRICS = {
    "fast": ("test_return_mean", "test_battle_won_mean", "battle_won_mean", "graph_density"),
    "paper": ("rate_aib_intra", "rate_aib_cross", "message_rate", "graph_density"),
}


def redraw() -> None:
    """In the working folder: a report for each recipe, without its bulkier files, and the claims."""
    runs = [Run.read(folder) for folder in run_folders([Path("runs")])]
    for recipe, metrics in METRICS.items():
        if folders := [run.folder for run in runs if run.config["recipe"] == recipe]:
            with tempfile.TemporaryDirectory() as scratch:
                report(folders, drawn := Path(scratch, recipe), Options(metrics, band="range"))
                for figure in drawn.glob("*.png"):  # a palette takes a third of the room
                    with Image.open(figure) as image:
                        image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(figure)
                unwanted = shutil.ignore_patterns("*.pdf", "*.tex", "curves.csv", "runs.csv", "aggregate.csv")
                shutil.copytree(drawn, recipe, ignore=unwanted, dirs_exist_ok=True)
    measured = Study(runs, Path("overhead.txt").read_text())
    Path("claims.md").write_text(claims.page(measured), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", metavar="FOLDER")
    if folder := parser.parse_args().folder:
        keep(folder, STUDY / "runs")
    with contextlib.chdir(STUDY):  # so that the reports name runs by relative paths
        redraw()
