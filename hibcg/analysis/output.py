"""Writes what the user asked for, or says why it can't be."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hibcg.analysis.folders import RunError, atomic_write


def file_format(path: Path, formats: Sequence[str]) -> str:
    """Which of the formats the name ends in."""
    if (ending := path.suffix.lower()[1:]) not in formats:
        raise RunError(f"can't write {path}: give a name that ends in .{' or .'.join(formats)}")
    return ending


@contextmanager
def output(path: Path) -> Iterator[BinaryIO]:
    try:
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        raise RunError(f"can't write {path}: {error.strerror or error}. Choose another place.") from None


def printable(text: str) -> str:
    """The text on one line, with control characters spelled out so that they can't drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
