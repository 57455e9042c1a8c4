"""Draws a dump's adjacency, ordered by group."""

import os
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from hibcg.analysis.dumps import find_dump, load_dump
from hibcg.analysis.folders import RunError, atomic_write

COLUMNS = 4
MAX_LABELLED_AGENTS = 20
WEIGHT_COLOURS, GROUP_COLOURS = colormaps["Blues"], colormaps["Dark2"]


def inspect(
    source: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, episode: int = 0
) -> Path:
    """Write a PNG of one episode of a dump, or of a run's newest dump, and return its path."""
    path = find_dump(source)
    out = Path(out or path.with_suffix(".png"))
    if out.suffix.lower() != ".png":
        raise RunError(f"can't write {out}: give a name that ends in .png")
    dump = load_dump(path)
    if "adjacency" not in dump:
        raise RunError(f"{path} has no graph, as its agents don't communicate. Train with --config=hibcg.")
    if not 0 <= episode < len(dump["filled"]):
        raise RunError(f"{path} has episodes 0 to {len(dump['filled']) - 1}, not {episode}")
    figure = draw_episode(dump, episode)
    figure.suptitle(f"{path.name}, episode {episode}: each row receives from the columns", parse_math=False)
    try:
        with atomic_write(out) as file:
            figure.savefig(file, format="png", dpi=110)
    except OSError as error:
        raise RunError(f"can't write {out}: {error.strerror}. Choose another file with --out.") from None
    return out


def draw_episode(dump: dict[str, np.ndarray], episode: int) -> Figure:
    """One row a layer, and one column for each of a few steps spread over the episode."""
    talking = np.flatnonzero(dump["alive"][episode].sum(-1) > 1)
    steps = np.unique(np.linspace(0, talking.max(initial=0), COLUMNS).round().astype(int))
    layers = dump["adjacency"].shape[2]
    figure = Figure(figsize=(3 * len(steps) + 1.5, 3 * layers + 0.5), layout="constrained")
    grid = figure.subplots(layers, len(steps), squeeze=False)
    for (layer, column), axes in np.ndenumerate(grid):
        t = steps[column]
        image = _draw_matrix(axes, dump["adjacency"][episode, t, layer], dump["groups"][episode, t])
        axes.set_title(f"step {t}, layer {layer + 1}: {axes.get_title()}", fontsize=10)
    figure.colorbar(image, ax=grid, label="edge weight (0 is no edge)", shrink=0.7)
    return figure


def order_by_group(groups: np.ndarray) -> np.ndarray:
    """The living agents, by group and then by index."""
    return np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]


def _draw_matrix(axes: Axes, adjacency: np.ndarray, groups: np.ndarray) -> AxesImage:
    order = order_by_group(groups)
    matrix, living = adjacency[np.ix_(order, order)], len(order)
    image = axes.imshow(matrix, cmap=WEIGHT_COLOURS, vmin=0, vmax=1, interpolation="nearest")
    for group, first, size in zip(
        *np.unique(groups[order], return_index=True, return_counts=True), strict=True
    ):
        low, high = first - 0.5, first + size - 0.5
        colour = GROUP_COLOURS(group % GROUP_COLOURS.N)
        axes.plot([low, high, high, low, low], [low, low, high, high, low], color=colour, lw=2, clip_on=False)
    ticks = range(living if living <= MAX_LABELLED_AGENTS else 0)
    labels = [str(order[tick]) for tick in ticks]
    axes.set_xticks(ticks, labels, fontsize=7)
    axes.set_yticks(ticks, labels, fontsize=7)
    axes.set_xlabel(f"{living} living agents", fontsize=8)
    axes.set_title(f"{np.count_nonzero(matrix) / max(living * (living - 1), 1):.0%} on")
    return image
