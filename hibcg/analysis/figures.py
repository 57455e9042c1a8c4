"""Draws an episode's steps: the agents with their edges, and each layer's adjacency ordered by group."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure, SubFigure
from matplotlib.image import AxesImage

from hibcg.analysis import style
from hibcg.analysis.graphs import Graphs, order_by_group
from hibcg.analysis.subjects import Subject, when

COLUMNS, INCHES = 4, 2.8
GROUP_COLOURS = to_rgba_array(style.GROUPS)
ACROSS, WRONG = to_rgba_array([style.ACROSS, style.WRONG])


def draw_subjects(subjects: Sequence[Subject], episode: int) -> Figure:
    """One block for each subject, the second below the first."""
    episodes = [subject.graphs.episode(episode) for subject in subjects]
    heights = [INCHES * (1 + graphs.layers) + 1 for graphs in episodes]
    figure = Figure(figsize=(INCHES * COLUMNS + 1, sum(heights)), layout="constrained")
    blocks = figure.subfigures(len(subjects), height_ratios=heights, squeeze=False)[:, 0]
    for subject, graphs, block in zip(subjects, episodes, blocks, strict=True):
        _draw_episode(block, graphs)
        block.suptitle(f"{subject.title}, {when(subject.dumps[-1])}, episode {episode}", parse_math=False)
    return figure


def _draw_episode(figure: SubFigure, episode: Graphs) -> None:
    """A column for each of a few steps spread over the episode: the field, and then a row for each layer."""
    talking = np.flatnonzero(episode.alive[0].sum(-1) > 1)
    steps = np.unique(np.linspace(0, talking.max(initial=0), COLUMNS).round().astype(int)).tolist()
    grid = figure.subplots(1 + episode.layers, len(steps), squeeze=False)
    for t, (field, *matrices) in zip(steps, grid.T, strict=True):
        draw_field(field, episode, t)
        order = order_by_group(episode.membership[0, t])
        names = list(map(str, order)) if len(order) <= style.MAX_LABELLED_AGENTS else []
        for layer, axes in enumerate(matrices):
            image = draw_matrix(axes, episode, t, layer)
            for set_ticks in (axes.set_xticks, axes.set_yticks):
                set_ticks(range(len(names)), names, fontsize=min(120 / (len(names) or 1), 7))
    if episode.layers:
        figure.colorbar(image, ax=grid[1:], label="edge weight (0 is no edge)", shrink=0.7)
        legend = "Each row receives from the columns. Colours are groups."
        if episode.truth is not None:
            legend += " Against the right graph, × is a spurious edge and ○ a missed one."
        figure.supxlabel(legend, fontsize=9)


def draw_field(axes: Axes, episode: Graphs, t: int) -> None:
    """The living agents coloured by group, and their edges of any layer."""
    alive, groups = episode.alive[0, t], episode.membership[0, t]
    if episode.positions is None:
        places = style.ring(episode)
        left, bottom, side = style.square(places)
        axes.set(xticks=[], yticks=[])
    else:
        places = episode.positions[0, t]
        left, bottom, side = style.close_up(episode.positions[0], episode.alive[0], t)
        axes.locator_params(nbins=4)
        axes.tick_params(labelsize=7, length=2)
    axes.set(xlim=(left, left + side), ylim=(bottom, bottom + side), aspect=1)
    colours = GROUP_COLOURS[groups % len(GROUP_COLOURS)]
    edges = np.argwhere(episode.on[0, t])
    drawn = edges[:: math.ceil(len(edges) / style.MAX_EDGES) or 1]
    receivers, senders = drawn.T
    shades = np.where(episode.within[0, t, receivers, senders, None], colours[senders], ACROSS)
    if episode.truth is not None:
        shades[~episode.truth[0, t, receivers, senders]] = WRONG
    shades[:, 3] = np.clip(5 / math.sqrt(len(drawn) or 1), 0.1, 0.8)
    axes.add_collection(
        LineCollection(list(_arcs(places[senders], places[receivers])), colors=shades, lw=0.8)
    )
    size = np.clip(1200 / len(alive), 14, 70)
    x, y = places[alive].T
    axes.scatter(x, y, s=size, c=colours[alive], edgecolors="white", linewidths=0.5, zorder=3)
    axes.set_title(f"step {t}: {alive.sum()} living agents", fontsize=10)
    notes = {
        "on a ring": episode.positions is None,
        f"{len(drawn):,} of {len(edges):,} edges drawn": len(drawn) < len(edges),
    }
    axes.set_xlabel(", ".join(note for note, applies in notes.items() if applies), fontsize=8)


def _arcs(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """[M, 9, 2]: curves that bow to the left, so that edges along one rank of agents stay apart."""
    along, span = np.linspace(0, 1, 9)[:, None], (ends - starts)[:, None]
    return starts[:, None] + along * span + 2 * style.BOW * along * (1 - along) * span[..., ::-1] * [-1, 1]


def draw_matrix(axes: Axes, episode: Graphs, t: int, layer: int) -> AxesImage:
    groups = episode.membership[0, t]
    order = order_by_group(groups)
    cells, living = np.ix_(order, order), len(order)
    matrix = (episode.adjacency[0, t, layer] * episode.pairs[0, t])[cells]
    shown = matrix if living else [[0]]
    image = axes.imshow(shown, "Blues", vmin=0, vmax=episode.heaviest, interpolation="nearest")
    if episode.groups is not None:
        for group, first, size in zip(
            *np.unique(groups[order], return_index=True, return_counts=True), strict=True
        ):
            low, high = first - 0.5, first + size - 0.5
            colour = GROUP_COLOURS[group % len(GROUP_COLOURS)]
            axes.plot(
                [low, high, high, low, low],
                [low, low, high, high, low],
                c=colour,
                lw=2,
                clip_on=False,
                zorder=3,
            )
    if episode.truth is not None:
        truth = (episode.truth[0, t] & episode.pairs[0, t])[cells]
        for marker, wrong in (("x", (matrix > 0) & ~truth), ("o", truth & ~episode.on[0, t][cells])):
            rows, columns = np.nonzero(wrong)
            axes.plot(columns, rows, marker, c=WRONG, mfc="none", ms=min(70 / max(living, 1), 8))
    axes.set(xlim=(-0.5, max(living, 1) - 0.5), ylim=(max(living, 1) - 0.5, -0.5))
    density = np.count_nonzero(matrix > 0) / max(living * (living - 1), 1)
    axes.set_title(f"layer {layer + 1}: {density:.0%} on", fontsize=10)
    return image
