"""Draws a report's learning curves."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from hibcg.analysis.results import Result
from hibcg.analysis.scores import BANDS, band

COLUMNS, COLOURS, DASHES = 3, colormaps["tab10"], ["-", "--", "-."]


def draw_curves(results: Sequence[Result], metric: str, kind: str) -> Figure:
    """A panel for each task. A method has one colour in all of them."""
    tasks = {result.pool.task: [r for r in results if r.pool.task == result.pool.task] for result in results}
    methods = sorted({result.pool.label for result in results})
    columns = min(len(tasks), COLUMNS)
    rows, height = math.ceil(len(tasks) / columns), 3.4 + 0.2 * max(map(len, tasks.values()))
    figure = Figure(figsize=(max(4.8 * columns, 6), height * rows + 0.4), layout="constrained")
    for index, (task, members) in enumerate(tasks.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        lines = [_draw_pool(axes, result, methods.index(result.pool.label), kind) for result in members]
        legend = axes.legend(
            lines,
            list(map(_legend, members)),
            loc="upper left",
            bbox_to_anchor=(0, -0.17),
            frameon=False,
            fontsize=8,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        axes.set_title(textwrap.fill(task, 55), fontsize=10, parse_math=False)
        axes.set_ylabel(metric, parse_math=False)
        axes.set_xlabel("environment steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params(nbins=6)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    dotted = " Dotted: unfinished." * any(result.unfinished for result in results)
    figure.supxlabel(f"Mean over seeds. Band: {BANDS[kind]}. Thin: each seed.{dotted}", fontsize=8)
    return figure


def _draw_pool(axes: Axes, result: Result, method: int, kind: str) -> Line2D:
    """Returns the line that stands for it in the legend."""
    colour, dashes = COLOURS(method % COLOURS.N), DASHES[method // COLOURS.N % len(DASHES)]
    for curve in result.unfinished:
        axes.plot(*curve, ":", c=colour, lw=1)
    if not result.curves:
        return Line2D([], [], c=colour, ls=":")
    for curve in result.curves.values():
        axes.plot(*curve, c=colour, lw=0.5, alpha=0.35)
    steps, mean, low, high = band(list(result.curves.values()), kind)
    axes.fill_between(steps, low, high, color=colour, alpha=0.18, lw=0)
    return axes.plot(steps, mean, c=colour, ls=dashes, lw=1.8, marker="o" if len(steps) == 1 else "")[0]


def _legend(result: Result) -> str:
    left_out = f", {len(result.left_out)} left out" if result.left_out else ""
    # Matplotlib hides a label that starts with an underscore.
    return f" {textwrap.fill(result.pool.label, 50)}: n = {len(result.curves)}{left_out}"
