"""Files in a run folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


class RunError(Exception):
    """A run folder, or a file in it, can't be used. The message names the cause and the fix."""


def numbered_files(folder: Path, suffix: str) -> list[Path]:
    """The files named `<t_env><suffix>`, oldest first."""
    paths = (path for path in folder.glob(f"*{suffix}") if path.stem.isdecimal())
    return sorted(paths, key=lambda path: int(path.stem))


def remove_partial_files(run: Path) -> None:
    """Clear away what `atomic_write` was writing when its process was killed."""
    for path in run.rglob(".*.partial"):
        path.unlink()


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
