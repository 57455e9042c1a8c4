"""Episodes as replay stores them: living agents only, and of their observations only the non-zeros."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numba
import numpy as np
import torch

from hibcg.comm import Layout
from hibcg.envs import Spec
from hibcg.learning.batch import Batch, Inputs

OBJECT_BYTES = 2000  # Python's and NumPy's headers for one episode


@dataclass
class Episode:
    """T steps and the frame after the last. Rows are the living agents, frame by frame."""

    alive: np.ndarray  # [T + 1, N]; all false after termination
    state: np.ndarray  # [T + 1, S]
    actions: np.ndarray  # [T + 1, N]: those that led to each frame, A before the first
    reward: np.ndarray  # [T, 1 or N]
    terminated: bool
    available: np.ndarray  # [rows, A / 8] bits
    obs_bits: np.ndarray  # [rows, D / 8] bits: which inputs are not zero
    obs_values: np.ndarray  # those inputs
    row_starts: np.ndarray  # [T + 2] each frame's first row
    value_starts: np.ndarray  # [T + 2] each frame's first value

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def nbytes(self) -> int:
        return sum(getattr(self, name).nbytes for name in ARRAYS)

    @staticmethod
    def most_bytes(spec: Spec) -> int:
        """The size of a full-length episode in which nobody dies and observations are at their fullest."""
        values = (spec.obs_nonzero or spec.obs_dim) * np.dtype(spec.obs_dtype).itemsize
        agent = values + -(-spec.obs_dim // 8) + -(-spec.n_actions // 8) + 1 + 4 + 4
        return (spec.episode_limit + 2) * (spec.n_agents * agent + 4 * spec.state_dim + 16) + OBJECT_BYTES


ARRAYS = [field.name for field in fields(Episode) if field.type is np.ndarray]


def pack(episodes: Sequence[Episode]) -> dict[str, np.ndarray]:
    """A few plain arrays that hold any number of episodes."""
    packed = {"terminated": np.array([episode.terminated for episode in episodes])}
    for name in ARRAYS:
        arrays = [getattr(episode, name) for episode in episodes]
        packed[name] = np.concatenate(arrays)
        packed[f"{name}_starts"] = _starts(np.array([len(array) for array in arrays]))
    return packed


def unpack(packed: Mapping[str, np.ndarray]) -> list[Episode]:
    columns = {name: np.split(packed[name], packed[f"{name}_starts"][1:-1]) for name in ARRAYS}
    return [
        Episode(terminated=terminated, **{name: column[index] for name, column in columns.items()})
        for index, terminated in enumerate(packed["terminated"].tolist())
    ]


class Recorder:
    """Collects the frames of episodes that run side by side, then parts them."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.frames: list[tuple[np.ndarray, ...]] = []
        self.rows: list[tuple[np.ndarray, ...]] = []

    def add(
        self,
        alive: np.ndarray,
        state: np.ndarray,
        actions: np.ndarray,
        reward: np.ndarray,
        obs: np.ndarray,
        available: np.ndarray,
    ) -> None:
        """One frame: `alive` [B, N], `state`, the `actions` and `reward` that led to it, and its rows."""
        nonzero = obs != 0
        self.frames.append((alive.copy(), state.astype(np.float32), actions.astype(np.int32), reward.copy()))
        values = obs[nonzero].astype(self.spec.obs_dtype)
        self.rows.append((np.packbits(available, axis=1), np.packbits(nonzero, axis=1), values))

    def episodes(self, lengths: np.ndarray, terminated: np.ndarray) -> list[Episode]:
        alive, state, actions, reward = (np.stack(part, axis=1) for part in zip(*self.frames, strict=True))
        available, bits, values = (np.concatenate(part) for part in zip(*self.rows, strict=True))
        row_counts = alive.sum(-1).T  # [T, B], the order in which they were added
        row_ends = row_counts.cumsum().reshape(row_counts.shape)
        values_before = _starts(np.bitwise_count(bits).sum(1))
        value_ends = values_before[row_ends]
        value_counts = value_ends - values_before[row_ends - row_counts]

        episodes = []
        for b, length in enumerate(lengths):
            frames = slice(length + 1)
            rows, row_starts = _gather(row_ends[frames, b], row_counts[frames, b])
            kept, value_starts = _gather(value_ends[frames, b], value_counts[frames, b])
            episodes.append(
                Episode(
                    alive=alive[b, frames].copy(),
                    state=state[b, frames].copy(),
                    actions=actions[b, frames].copy(),
                    reward=reward[b, 1 : length + 1].astype(np.float32),
                    terminated=bool(terminated[b]),
                    available=available[rows],
                    obs_bits=bits[rows],
                    obs_values=values[kept],
                    row_starts=row_starts,
                    value_starts=value_starts,
                )
            )
        return episodes


class Window(NamedTuple):
    """Steps `start` to `stop` of an episode are learned, after those from `first` have warmed the memory."""

    episode: Episode
    first: int
    start: int
    stop: int


def collate(windows: Sequence[Window], spec: Spec, device: torch.device) -> Batch:
    shape = max(window.stop - window.first for window in windows) + 1, len(windows)
    alive = np.zeros((*shape, spec.n_agents), bool)
    actions = np.zeros((shape[0] + 1, *alive.shape[1:]), np.int64)
    state = np.zeros((*shape, spec.state_dim), np.float32)
    reward = np.zeros((*shape, windows[0].episode.reward.shape[1]), np.float32)
    valued, learned = np.zeros((2, *shape), bool)
    available, bits, values = [], [], []
    for b, (episode, first, start, stop) in enumerate(windows):
        steps, frames = stop - first, slice(first, stop + 1)
        alive[: steps + 1, b] = episode.alive[frames]
        actions[: steps + 1, b] = episode.actions[frames]
        state[: steps + 1, b] = episode.state[frames]
        reward[:steps, b] = episode.reward[first:stop]
        valued[: steps + (stop < len(episode) or not episode.terminated), b] = True
        learned[start - first : steps, b] = True
        rows = slice(episode.row_starts[first], episode.row_starts[stop + 1])
        available.append(episode.available[rows])
        bits.append(episode.obs_bits[rows])
        values.append(episode.obs_values[episode.value_starts[first] : episode.value_starts[stop + 1]])

    layout = Layout(alive, device)
    cells = layout.host_cells
    stored = alive.swapaxes(0, 1).cumsum().reshape(shape[1], shape[0], -1).swapaxes(0, 1).ravel()[cells] - 1
    obs = _expand(np.concatenate(bits), np.concatenate(values, dtype=np.float32), stored, spec.obs_dim)
    allowed = np.unpackbits(np.concatenate(available)[stored], axis=1, count=spec.n_actions).view(bool)

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=device)

    return Batch(
        Inputs(layout, tensor(obs), tensor(actions[:-1].ravel()[cells])),
        available=tensor(allowed),
        action=tensor(actions[1:].ravel()[cells]),
        state=tensor(state),
        reward=tensor(reward),
        valued=tensor(np.flatnonzero(valued)),
        learned=tensor(learned),
        steps=int(learned.sum()),
    )


def _starts(counts: np.ndarray) -> np.ndarray:
    """Where each of a row of stretches starts, and where the last ends."""
    return np.concatenate([[0], counts.cumsum(dtype=np.int64)])


def _gather(ends: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of several stretches, joined, and where each starts among them."""
    starts = _starts(counts)
    return np.arange(starts[-1]) + np.repeat(ends - starts[1:], counts), starts


@numba.njit(cache=True)
def _expand(bits: np.ndarray, values: np.ndarray, order: np.ndarray, width: int) -> np.ndarray:
    """The dense rows, such that row r is stored row `order[r]`."""
    dense = np.zeros((len(bits), width), np.float32)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    value = 0
    for stored, place in enumerate(places):
        for byte in range(bits.shape[1]):
            flags = bits[stored, byte]
            if flags:
                for bit in range(8):
                    if flags & (128 >> bit):
                        dense[place, 8 * byte + bit] = values[value]
                        value += 1
    return dense
