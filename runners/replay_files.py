"""Replay on disk. Each episode is written once, so a save takes only as long as what is new."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hibcg.analysis.folders import atomic_write
from hibcg.learning.episode import Episode, pack, unpack
from hibcg.learning.replay import Replay

PART_BYTES = 32_000_000  # bounds the memory that a save needs
DAMAGE = (OSError, ValueError, LookupError, EOFError, RuntimeError, zipfile.BadZipFile)
type Part = tuple[int, int]  # the step at which a file was written, and the episodes added up to its last


class ReplayFiles:
    """The files `<step>-<episodes added>.npz` that hold a replay's episodes, oldest first."""

    def __init__(self, folder: Path, replay: Replay) -> None:
        self.folder, self.replay = folder, replay
        self.parts: list[Part] = []

    def write(self, t_env: int) -> list[Part]:
        """Store the episodes that `parts` lack, and return the parts that now make up the replay."""
        replay = self.replay
        oldest = replay.added - len(replay.episodes)
        parts = [(step, added) for step, added in self.parts if added > oldest]
        added = parts[-1][1] if parts else oldest
        for episodes in _split(replay.since(added)):
            added += len(episodes)
            parts.append((t_env, added))
            arrays: dict[str, Any] = pack(episodes)
            with atomic_write(self._path(parts[-1])) as file:
                np.savez(file, **arrays)
        return parts

    def read(self, parts: list[Part]) -> None:
        """Fill the replay. Raises one of `DAMAGE`, and changes nothing, unless every part is whole."""
        episodes = []
        for part in parts:
            with self._path(part).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                episodes += unpack(arrays)
        self.replay.restore(episodes, parts[-1][1] if parts else 0)
        self.parts = parts

    def keep_only(self, parts: list[Part]) -> None:
        for path in set(self.folder.glob("*.npz")) - set(map(self._path, parts)):
            path.unlink()

    def discard_after(self, t_env: int) -> None:
        for path in self.folder.glob("*.npz"):
            step = path.stem.partition("-")[0]
            if step.isdecimal() and int(step) > t_env:
                path.unlink()

    def _path(self, part: Part) -> Path:
        return self.folder / "{:d}-{:d}.npz".format(*part)


def _split(episodes: Sequence[Episode]) -> Iterator[Sequence[Episode]]:
    first = size = 0
    for count, episode in enumerate(episodes, 1):
        size += episode.nbytes
        if size >= PART_BYTES or count == len(episodes):
            yield episodes[first:count]
            first, size = count, 0
