"""What an adapter implements: a simulator that plays one episode at a time. `Batched` runs several."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np

from hibcg.envs.base import EnvError, Spec


@dataclass
class Frame:
    """One episode's row of a `Step`."""

    obs: np.ndarray
    state: np.ndarray
    available: np.ndarray
    alive: np.ndarray
    reward: np.ndarray
    terminated: bool = False
    truncated: bool = False
    stats: dict[str, float] = field(default_factory=dict)
    positions: np.ndarray | None = None
    roles: np.ndarray | None = None


@dataclass(frozen=True)
class Profile:
    """What a simulator says of itself before its first episode."""

    spec: Spec
    agents: Sequence[str] = ()  # names for error messages
    versions: Mapping[str, str] = field(default_factory=dict)


class Simulator(ABC):
    """An `EnvError` from any method stops the run. Any other exception restarts the simulator's worker."""

    profile: Profile

    @abstractmethod
    def __init__(self, options: Any) -> None:
        """Check the install and set `profile`, without starting a game."""

    @abstractmethod
    def reset(self, seed: int) -> Frame:
        """Start an episode, whether or not the last one has ended."""

    @abstractmethod
    def step(self, actions: list[int]) -> Frame:
        """Apply one action for each agent. The caller truncates the episode at its limit."""

    @abstractmethod
    def close(self) -> None:
        """Release whatever the simulator holds."""


def require(package: str) -> None:
    """Raise an `EnvError` unless a package that is distributed through GitHub is installed."""
    if find_spec(package) is None:
        raise EnvError(f"The `{package}` package is not installed. Run: {install_command(package)}")


def install_command(package: str) -> str:
    """Without their own dependencies: pygame has no build for our Python, and MAgent2 brings pygame-ce."""
    github = "git+https://github.com"
    if package == "smaclite":
        return f"pip install rtree scikit-learn && pip install --no-deps {github}/uoe-agents/smaclite.git"
    needs = 'absl-py portpicker "protobuf<3.21" s2clientprotocol websocket-client'
    return f"pip install {needs} && pip install --no-deps pysc2 {github}/oxwhirl/{package}.git"
