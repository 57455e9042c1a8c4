"""Fits a run to the machine: device, threads and memory."""

import ctypes
import platform

import psutil
import torch

from hibcg.configs import ConfigError
from hibcg.envs import Spec
from hibcg.learning.episode import Episode

MAX_DEFAULT_THREADS = 8
REPLAY_SHARE = 0.8  # of the available memory; the rest is left for updates
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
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
    return torch.device("cuda" if use_cuda is not False and torch.cuda.is_available() else "cpu")


def replay_bytes(spec: Spec, buffer_size: int) -> int:
    """The most memory that replay can take. Refuses a size that might not fit."""
    each, room = Episode.most_bytes(spec), REPLAY_SHARE * psutil.virtual_memory().available
    if buffer_size * each > room:
        fits = int(0.9 * room / each)  # with a margin, as the available memory drifts
        raise ConfigError(
            f"buffer_size={buffer_size} can take {buffer_size * each / 1e9:,.1f} GB, "
            f"and there is room for {room / 1e9:,.1f} GB. Set buffer_size={fits} or less."
        )
    return buffer_size * each
