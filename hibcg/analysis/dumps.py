"""Graph dumps: `graphs/<t_env>.npz`, whose arrays docs/run-folder.md lists."""

import os
import zipfile
import zlib
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np

from hibcg.analysis.folders import RunError, atomic_write, numbered_files

FORMAT_VERSION = 1
MAX_BYTES = 1_000_000_000  # unpacked; far above any dump that a run writes


def save_dump(path: Path, arrays: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays)


def find_dump(source: str | os.PathLike[str]) -> Path:
    """A dump itself, or the newest one of a run folder."""
    source = Path(source)
    if source.is_file():
        return source
    if dumps := numbered_files(source / "graphs", ".npz"):
        return dumps[-1]
    raise RunError(f"{source} is neither a dump nor a run folder with graphs/<step>.npz")


def load_dump(source: str | os.PathLike[str], skip: Container[str] = ()) -> dict[str, np.ndarray]:
    """The arrays of a dump, or of a run folder's newest, other than those named in `skip`."""
    path = find_dump(source)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise RunError(f"{path} unpacks to over the limit of {MAX_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as file:
            dump = {name: file[name] for name in file if name not in skip}
        version = int(dump["format_version"])
    except OSError, ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error:
        raise RunError(f"{path} is damaged or not a graph dump; give a run's graphs/<step>.npz") from None
    if version > FORMAT_VERSION:
        raise RunError(f"{path} has format {version}, from a later hibcg. Upgrade to open it.")
    return dump
