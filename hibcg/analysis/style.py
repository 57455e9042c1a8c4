"""What the page, the figures and the videos share."""

import numpy as np

from hibcg.analysis.graphs import Graphs

GROUPS = ["#0f9d76", "#e8830c", "#7061d0", "#1f8fd6", "#c95fae", "#86991b", "#9a6a3a", "#39b5c0"]
ACROSS, WRONG = "#3d4757", "#d8213b"  # an edge between groups; one that differs from the right graph
MAX_EDGES = 1000  # drawn on a field; more would hide it
MAX_LABELLED_AGENTS = 30
BOW = 0.18  # of an edge, as a share of its length
CAMERA_STEPS = 5  # that a close-up looks over


def ring(episode: Graphs) -> np.ndarray:
    """[N, 2]: places on the unit circle, ordered by role, or else by the first step's groups."""
    kinds = (episode.membership if episode.roles is None else episode.roles)[0, 0]
    rank = np.argsort(np.argsort(kinds, kind="stable"))
    distinct, kind = np.unique(kinds, return_inverse=True)
    gap = 0.5 * (len(distinct) > 1)
    angle = 2 * np.pi * (rank + gap * kind) / (len(kinds) + gap * len(distinct))
    return np.stack([np.sin(angle), np.cos(angle)], -1)


def square(points: np.ndarray) -> np.ndarray:
    """The left, bottom and side of a square with a margin around points [M, 2]."""
    points = points[np.isfinite(points).all(-1)]
    low, high = (points.min(0), points.max(0)) if len(points) else np.zeros((2, 2))
    side = 1.2 * float((high - low).max()) or 4.0
    return np.array([*(low + high - side) / 2, side])


def close_up(positions: np.ndarray, alive: np.ndarray, t: int) -> np.ndarray:
    """A square around the living at step t. It is the mean of several that all hold them, so it glides."""
    windows = (slice(max(t - back, 0), t - back + CAMERA_STEPS) for back in range(CAMERA_STEPS))
    return np.mean([square(positions[window][alive[window]]) for window in windows], 0)
