"""Fits agents with Gymnasium spaces of any size into arrays of one size, padded with zeros."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np
from gymnasium import spaces

from hibcg.envs.base import EnvError, Spec
from hibcg.envs.contract import as_vector
from hibcg.envs.simulator import Frame, Profile

MASK = "action_mask"
MAX_ACTIONS = 65_536


class Flattener:
    """Turns one space's values into float32 vectors. Inputs that range from 0 to 255 are scaled to 0 to 1."""

    def __init__(self, space: spaces.Space, owner: str, field: str) -> None:
        self.space, self.owner, self.field = space, owner, field
        flat = spaces.flatten_space(space)
        if not isinstance(flat, spaces.Box):
            raise EnvError(f"{owner} has the space {space} for `{field}`; expected one of a fixed size.")
        self.size = flat.shape[0]
        self.scale = np.where((flat.low == 0) & (flat.high == 255), 255, 1).astype(np.float32)

    def __call__(self, value: Any) -> np.ndarray:
        try:
            flat = spaces.flatten(self.space, value)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise EnvError(
                f"{self.owner} has an unreadable `{self.field}` ({error!r}); expected {self.space}."
            ) from error
        return as_vector(flat, self.size, self.owner, self.field) / self.scale


class Agent:
    """Translates one agent's observations, masks and actions."""

    def __init__(self, name: Any, observations: spaces.Space, actions: spaces.Space) -> None:
        self.name, self.owner = name, f"Agent {name}"
        if isinstance(observations, spaces.Dict) and MASK in observations.spaces:
            observations = spaces.Dict({key: part for key, part in observations.items() if key != MASK})
        self.flatten = Flattener(observations, self.owner, "obs")
        if isinstance(actions, spaces.Discrete):
            self.n_actions = int(actions.n)
        elif isinstance(actions, spaces.MultiDiscrete):
            self.n_actions = math.prod(actions.nvec.ravel().tolist())
        else:
            raise EnvError(
                f"{self.owner} has the action space {actions}; expected Discrete or MultiDiscrete. "
                "Q-learning cannot choose continuous actions: use the environment's discrete mode."
            )
        if self.n_actions > MAX_ACTIONS:
            raise EnvError(f"{self.owner} has {self.n_actions} actions; expected at most {MAX_ACTIONS}.")
        self.actions = actions

    def action(self, index: int) -> Any:
        """The environment's action for one of ours, which number a MultiDiscrete's combinations."""
        space = self.actions
        if isinstance(space, spaces.Discrete):
            return int(space.start) + index
        choices = np.reshape(np.unravel_index(index, space.nvec.ravel()), space.shape)
        return (space.start + choices).astype(space.dtype)

    def available(self, observation: Any, mask: Any) -> np.ndarray | bool:
        if isinstance(observation, Mapping):
            mask = observation.get(MASK, mask)
        return mask is None or as_vector(mask, self.n_actions, self.owner, MASK) > 0


class Team:
    """All the agents that an environment may have, in a fixed order."""

    def __init__(self, agents: Iterable[Agent]) -> None:
        self.agents = list(agents)
        self.obs_dim = max(agent.flatten.size for agent in self.agents)
        self.n_actions = max(agent.n_actions for agent in self.agents)

    def profile(self, limit: int, individual_rewards: bool, state_dim: int | None = None) -> Profile:
        n_agents = len(self.agents)
        state_dim = state_dim or n_agents * self.obs_dim
        spec = Spec(n_agents, self.obs_dim, state_dim, self.n_actions, limit, individual_rewards)
        return Profile(spec, [str(agent.name) for agent in self.agents])

    def frame(self, observations: Mapping[Any, Any], masks: Mapping[Any, Any], reward: np.ndarray) -> Frame:
        """The agents with an observation are alive, and the state is everything that they observe."""
        obs = np.zeros((len(self.agents), self.obs_dim), np.float32)
        available = np.zeros((len(self.agents), self.n_actions), bool)
        alive = np.array([agent.name in observations for agent in self.agents])
        available[~alive, 0] = True
        for row in np.flatnonzero(alive):
            agent = self.agents[row]
            observation = observations[agent.name]
            obs[row, : agent.flatten.size] = agent.flatten(observation)
            available[row, : agent.n_actions] = agent.available(observation, masks.get(agent.name))
        return Frame(obs, obs.ravel(), available, alive, reward)

    def rewards(self, rewards: Mapping[Any, Any]) -> np.ndarray:
        return np.concatenate(
            [as_vector(rewards.get(agent.name, 0), 1, agent.owner, "reward") for agent in self.agents]
        )


def finish(frame: Frame, terminated: bool, truncated: bool, infos: Sequence[Mapping[Any, Any]]) -> Frame:
    """Set how a frame ends, and its statistics: the mean of each number in the infos."""
    frame.terminated, frame.truncated = terminated, truncated
    if truncated:  # some environments clear their masks at the end, which leaves nothing to bootstrap from
        frame.alive &= frame.available.any(axis=-1)
    numbers: dict[str, list[float]] = {}
    for info in infos:
        for name, value in info.items():
            if isinstance(value, Real | np.bool_):
                numbers.setdefault(str(name), []).append(float(value))
    frame.stats = {name: fmean(values) for name, values in numbers.items()}
    return frame
