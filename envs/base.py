"""The protocol that every environment follows. Axes: B episodes, N agents, D inputs, A actions."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import AfterValidator, BaseModel
from pydantic_core import PydanticCustomError


class EnvError(Exception):
    """An environment is missing or misbehaves. The message names the cause and the fix."""


def add_working_folder() -> None:
    """Let the user's own modules be imported, though never in place of an installed one."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def unknown_map(choices: Iterable[str]) -> PydanticCustomError:
    """The error for a `map_name` validator to raise; the config loader adds the nearest choice."""
    return PydanticCustomError("unknown_name", "unknown map", {"choices": list(choices)})


def among_maps(choices: Collection[str]) -> AfterValidator:
    """The validator of a `map_name` that has a fixed list."""

    def check(name: str) -> str:
        if name not in choices:
            raise unknown_map(choices)
        return name

    return AfterValidator(check)


@dataclass(frozen=True)
class Spec:
    """The sizes of an environment, known before its first episode."""

    n_agents: int
    obs_dim: int
    state_dim: int
    n_actions: int
    episode_limit: int
    individual_rewards: bool = False
    kind_starts: tuple[int, ...] = ()  # where actions come in kinds, the first action of each but the first
    # What replay may assume: the most non-zero inputs an agent can have, and a type that holds them exactly.
    obs_nonzero: int | None = None
    obs_dtype: type[np.floating] = np.float32


@dataclass
class Step:
    """What a batch of episodes shows after a reset or a step.

    The arrays may be overwritten by the next call. Rows of episodes that ended earlier are never read,
    nor are the observations and available actions of dead agents.
    """

    obs: np.ndarray  # [B, N, D] float32
    state: np.ndarray  # [B, state_dim] float32
    available: np.ndarray  # [B, N, A] bool
    alive: np.ndarray  # [B, N] bool
    reward: np.ndarray  # [B, N] float32 with individual rewards, else [B, 1]
    terminated: np.ndarray  # [B] bool: the task is over, so nothing follows
    truncated: np.ndarray  # [B] bool: time ran out, so the learner bootstraps from this step
    stats: dict[str, np.ndarray] = field(default_factory=dict)  # each [B], read when an episode ends
    dropped: np.ndarray | None = None  # [B] bool: truncated by a failing simulator, and so discarded
    positions: np.ndarray | None = None  # [B, N, 2]; for graph dumps only
    roles: np.ndarray | None = None  # [B, N] int from 0; the learner sees them only with group_source=roles
    truth: np.ndarray | None = None  # [B, N, N] bool: the right graph, row from column; for metrics and dumps


class VectorEnv(ABC):
    """Up to `size` episodes, stepped together. Built as `Env(options, size)`."""

    Options: ClassVar[type[BaseModel]]  # the keys under `env_args`; its `n_roles`, if any, sets `group_num`
    spec: Spec

    def __init__(self, options: Any, size: int) -> None:
        self.options = options
        self.size = size

    @abstractmethod
    def reset(self, seeds: Sequence[int]) -> Step:
        """Start one episode for each of B <= `size` seeds, which are below 2**31."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step:
        """Apply actions [B, N]. Those of dead agents are 0, and episodes that have ended ignore theirs.

        Every episode is terminated or truncated by step `spec.episode_limit`.
        """

    def set_testing(self, testing: bool) -> None:  # noqa: B027
        """Say whether the episodes that follow are tests, which may differ from those of training."""

    def render(self, episode: int = 0) -> np.ndarray | None:
        """A picture of one episode as it stands, [height, width, 3] uint8, if there is a way to draw it."""
        return None

    def versions(self) -> dict[str, str]:
        """Versions of whatever lies outside Python, such as a game, for the run's record."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release whatever the environment holds."""
