"""Where the living agents are in a batch, so that no work is done on padding or on the dead."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


class Layout:
    """Moves values between [T, B, N, ...], frames [F, N, ...] and rows [R, ...].

    A track is the living steps of one agent in one episode. Rows hold the first step of every track, longest
    track first, then every second step, and so on: the order of torch's `PackedSequence`.
    """

    def __init__(self, alive: np.ndarray, device: torch.device | str = "cpu") -> None:
        """`alive` [T, B, N] is false for dead agents and for padding."""
        self.device = device
        self.shape = steps, _, agents = alive.shape
        by_track = alive.reshape(steps, -1)
        lengths = by_track.sum(0)
        tracks = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        ordered = by_track[:, tracks]
        t, track = ordered.nonzero()
        age = ordered.cumsum(0)[t, track] - 1
        sizes = np.bincount(age)
        starts = sizes.cumsum() - sizes
        cells = np.empty_like(t)
        cells[starts[age] + track] = t * by_track.shape[1] + tracks[track]
        frame, agent = np.divmod(cells, agents)
        occupied = alive.any(-1).ravel()

        self.sizes: list[int] = sizes.tolist()  # tracks that have a first step, a second step, ...
        self.host_cells = cells
        self.cells = self._tensor(cells)  # [R] index into T * B * N
        self.agents = self._tensor(agent)  # [R]
        self.slots = self._tensor((occupied.cumsum() - 1)[frame] * agents + agent)  # [R] index into F * N
        self.frames = self._tensor(occupied.nonzero()[0])  # [F] index into T * B
        self.tracks = self._tensor(tracks)  # index into B * N
        self.last_rows = self._tensor(starts[lengths[tracks] - 1] + np.arange(len(tracks)))  # one a track
        self.alive = self._tensor(alive)

    def pack(self, values: Tensor) -> Tensor:
        """[T, B, N, ...] -> [R, ...]"""
        return values.flatten(0, 2).index_select(0, self.cells)

    def unpack(self, rows: Tensor) -> Tensor:
        """[R, ...] -> [T, B, N, ...], with zeros for the absent."""
        return scatter(rows, self.cells, self.shape)

    def to_frames(self, rows: Tensor) -> Tensor:
        """[R, ...] -> [F, N, ...], with zeros for the dead."""
        return scatter(rows, self.slots, (len(self.frames), self.shape[2]))

    def to_rows(self, frames: Tensor) -> Tensor:
        """[F, N, ...] -> [R, ...]"""
        return frames.flatten(0, 1).index_select(0, self.slots)

    def unframe(self, frames: Tensor) -> Tensor:
        """[F, ...] -> [T, B, ...], with zeros where nobody is alive."""
        return scatter(frames, self.frames, self.shape[:2])

    @cached_property
    def pairs(self) -> Tensor:
        """[F, N, N]: 1 for two different living agents, else 0."""
        alive = self.alive.flatten(0, 1)[self.frames].float()
        pairs = alive[:, :, None] * alive[:, None, :]
        pairs.diagonal(dim1=1, dim2=2).zero_()
        return pairs

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)


def scatter(rows: Tensor, index: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Zeros of [*shape, ...], with `rows` at the flat `index`."""
    spread = rows.new_zeros(math.prod(shape), *rows.shape[1:]).index_copy_(0, index, rows)
    return spread.view(*shape, *rows.shape[1:])
