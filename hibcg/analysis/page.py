"""Packs dumps into one HTML page, which viewer.js draws."""

import base64
import hashlib
import json
import math
import zlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from hibcg.analysis import style
from hibcg.analysis.graphs import Graphs, load_graphs
from hibcg.analysis.measures import by_step, findings, measure
from hibcg.analysis.runs import describe, differing_keys
from hibcg.analysis.subjects import Subject, t_env, when

MAX_BYTES = 13_000_000  # of episodes, which leaves room under 15 MB for the rest
MAX_DUMPS, MAX_EPISODES, MAX_CURVE_POINTS = 32, 8, 1000  # of each run
MAX_SETTINGS = 4  # named as the differences between two runs


def page(subjects: Sequence[Subject], episode: int = 0) -> str:
    """A page that opens on that episode of each subject's newest dump."""
    settings = [subject.run.settings for subject in subjects if subject.run]
    keys = [key for key in differing_keys(settings) if key != "name" and all(key in one for one in settings)]
    more = f" and {len(keys) - MAX_SETTINGS} more" * (len(keys) > MAX_SETTINGS)
    data = {
        "style": {name: value for name, value in vars(style).items() if name.isupper()},
        "episode": episode,
        "runs": [
            {
                "label": subject.label,
                "task": subject.run.task if subject.run else "",
                "settings": describe(subject.run.settings, keys[:MAX_SETTINGS]) + more if subject.run else "",
                "returns": {
                    name: _listed(np.array(curve)[:, _spread(len(curve.steps), MAX_CURVE_POINTS)])
                    for name, curve in subject.returns.items()
                },
                "dumps": _dumps(subject, episode, MAX_BYTES // len(subjects)),
            }
            for subject in subjects
        ],
    }
    html, css, script = (
        (files(__package__) / f"viewer.{ending}").read_text("utf-8") for ending in ("html", "css", "js")
    )
    return Template(html).substitute(
        css=css,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, allow_nan=False).replace("<", "\\u003c"),
    )


def _dumps(subject: Subject, episode: int, room: int) -> list[dict[str, Any]]:
    """The chosen episode may take half of the room. The others, and one of each earlier dump, share."""
    *earlier, newest = (subject.dumps[index] for index in _spread(len(subject.dumps), MAX_DUMPS))
    others = [index for index in range(len(subject.graphs.filled)) if index != episode][: MAX_EPISODES - 1]
    waiting = 1 + len(others) + len(earlier)

    def clip(graphs: Graphs, index: int, share: int) -> dict[str, Any]:
        nonlocal room, waiting
        packed = _clip(graphs.episode(index), room // min(share, waiting)) | {"episode": index}
        room, waiting = room - len(json.dumps(packed)), waiting - 1
        return packed

    chosen = clip(subject.graphs, episode, 2)
    dumps = []
    for path in earlier:
        graphs = load_graphs(path, initial=False)
        dumps.append(_dump(path, measure(graphs) | subject.tested(path), [clip(graphs, 0, waiting)]))
    clips = [chosen, *(clip(subject.graphs, index, waiting) for index in others)]
    return [*dumps, _dump(newest, subject.numbers, clips)]


def _dump(path: Path, numbers: dict[str, float], clips: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "t_env": t_env(path) or 0,
        "when": when(path),
        "numbers": numbers,
        "findings": findings(numbers),
        "clips": clips,
    }


def _clip(episode: Graphs, room: int) -> dict[str, Any]:
    """An episode, with every `stride`th step if all of them don't fit."""
    _, steps, agents = episode.alive.shape
    heaviest = episode.heaviest
    # A trial on a few steps spares packing the whole of a long episode only to throw it away.
    trial = math.ceil(steps / 8)
    stride = math.ceil(len(json.dumps(_pack(episode[:, ::trial], heaviest))) * trial / max(room, 1))
    while True:
        stride = min(stride, steps)
        packed = _pack(episode[:, ::stride], heaviest)
        if len(json.dumps(packed)) <= room or stride == steps:
            break
        stride = math.ceil(stride * 1.25)
    if episode.positions is not None:
        positions, alive = episode.positions[0], episode.alive[0]
        packed["field"] = style.square(positions[alive]).tolist()
        packed["closeUps"] = _listed(
            np.array([style.close_up(positions, alive, t) for t in range(0, steps, stride)])
        )
    return packed | {
        "steps": steps,
        "stride": stride,
        "agents": agents,
        "layers": episode.layers,
        "heaviest": heaviest,
        "grouped": episode.groups is not None,
        "ring": _listed(style.ring(episode)),
        "series": {name: _listed(values[0]) for name, values in by_step(episode).items()},
    }


def _pack(episode: Graphs, heaviest: float) -> dict[str, Any]:
    """Each array as deflated bytes. A weight takes one byte, and an edge never rounds to nothing."""
    used, density = episode.block_density()
    on = (episode.adjacency > 0) & episode.pairs[:, :, None]
    weights = np.zeros(on.shape, np.uint8)
    weights[on] = (episode.adjacency[on] * (255 / heaviest)).round().clip(1, 255)
    arrays = {
        "weights": (weights, "u1"),
        "truth": (None if episode.truth is None else episode.truth & episode.pairs, "u1"),
        "groups": (episode.membership, "i2"),
        "roles": (episode.roles, "i2"),
        "positions": (episode.positions, "f4"),
        "rates": (episode.message_kl, "f4"),
        "density": (density, "f4"),
        "kl": (None if episode.block_kl is None else episode.block_kl[..., used[:, None], used], "f4"),
    }
    return {
        "used": used.tolist(),
        "arrays": {
            name: [kind, base64.b64encode(zlib.compress(array.astype(f"<{kind}").tobytes(), 4)).decode()]
            for name, (array, kind) in arrays.items()
            if array is not None
        },
    }


def _spread(count: int, most: int) -> list[int]:
    """Evenly spaced indices, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _listed(array: np.ndarray) -> list[Any]:
    return np.where(np.isfinite(array), array.astype(float).round(4).astype(object), np.array(None)).tolist()
