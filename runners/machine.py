"""Fits a run to the machine: device, threads, libraries and memory."""

import ctypes
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil
import torch

from hibcg.configs import ConfigError
from hibcg.envs import Spec
from hibcg.learning.episode import Episode

MAX_DEFAULT_THREADS = 8
REPLAY_SHARE = 0.8  # of the available memory; the rest is left for updates
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
LIBRARIES = {"gymnasium", "hibcg", "magent2", "numba", "numpy", "pettingzoo", "pydantic", "sacred", "torch"}
SIMULATORS = {"lbforaging", "mpe2", "rware", "smac", "smaclite", "smacv2"}
CORES = torch.get_num_threads()


def prepare(use_cuda: bool | None, threads: int | None) -> torch.device:
    """Set this process up for many similar updates, and choose their device."""
    if use_cuda and not torch.cuda.is_available():
        raise ConfigError(
            "use_cuda=true, but torch finds no GPU. Leave use_cuda out to run on the processor."
        )
    torch.set_num_threads(threads or min(CORES, MAX_DEFAULT_THREADS))
    if platform.libc_ver()[0] == "glibc":
        # Keep freed buffers for the next update, rather than faulting their pages in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    torch.backends.cudnn.allow_tf32 = False  # keeps a GPU's GRU in float32
    return torch.device("cuda" if use_cuda is not False and torch.cuda.is_available() else "cpu")


def versions() -> dict[str, str]:
    """The installed version of each library that a result may depend on."""
    found = {}
    for name in sorted(LIBRARIES | SIMULATORS):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    if "hibcg" in found and (commit := checkout_commit(Path(__file__))):
        found["hibcg"] += f"+{commit}"
    return found


def checkout_commit(source: Path) -> str | None:
    """The commit of the git checkout that tracks a file, with `.dirty` if any tracked file was edited."""

    def git(command: str, *words: str) -> str:
        line = ["git", "-C", str(source.parent), *command.split(), *words]
        return subprocess.check_output(line, stderr=subprocess.DEVNULL, text=True).strip()

    try:
        git("ls-files --error-unmatch", source.name)  # not a copy installed inside the user's own project
        return git("describe --always --exclude=* --abbrev=12 --dirty=.dirty")
    except OSError, subprocess.CalledProcessError:
        return None


def plan_replay(spec: Spec, buffer_size: int) -> str:
    """A report of the most memory that replay can take. Refuses a size that might not fit."""
    each, room = Episode.most_bytes(spec), REPLAY_SHARE * psutil.virtual_memory().available
    if buffer_size * each > room:
        fits = int(0.9 * room / each)  # with a margin, as the available memory drifts
        raise ConfigError(
            f"buffer_size={buffer_size} can take {buffer_size * each / 1e9:,.1f} GB, "
            f"and there is room for {room / 1e9:,.1f} GB. Set buffer_size={fits} or less."
        )
    return f"Replay: {buffer_size:,} episodes, at most {buffer_size * each / 1e6:,.0f} MB"
