"""Any PettingZoo `ParallelEnv` with discrete actions."""

import pkgutil
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv
from pydantic import Field, JsonValue, field_validator

from hibcg.envs.base import EnvError
from hibcg.envs.batched import Batched
from hibcg.envs.simulator import Frame, Simulator
from hibcg.envs.spaces import MASK, Agent, Flattener, Team, finish

DEFAULT_LIMIT = 500


class _ParallelEnv(Simulator):
    def __init__(self, options: PettingZoo.Options) -> None:
        self.env = env = _build(options)
        self.team = Team(
            Agent(name, env.observation_space(name), env.action_space(name)) for name in env.possible_agents
        )
        self.flatten_state = _state_flattener(env)
        self.profile = self.team.profile(
            limit=options.time_limit or getattr(env.unwrapped, "max_cycles", None) or DEFAULT_LIMIT,
            individual_rewards=True,
            state_dim=self.flatten_state.size if self.flatten_state else None,
        )

    def reset(self, seed: int) -> Frame:
        observations, infos = self.env.reset(seed=seed)
        return self._frame(observations, {}, {}, {}, infos)

    def step(self, actions: list[int]) -> Frame:
        choices = zip(self.team.agents, actions, strict=True)
        moves = {agent.name: agent.action(index) for agent, index in choices if agent.name in self.acting}
        return self._frame(*self.env.step(moves))

    def close(self) -> None:
        self.env.close()

    def _frame(
        self, observations: Mapping, rewards: Mapping, ended: Mapping, timed_out: Mapping, infos: Mapping
    ) -> Frame:
        self.acting = {name for name in self.env.agents if not (ended.get(name) or timed_out.get(name))}
        if strangers := self.acting.difference(self.env.possible_agents):
            raise EnvError(f"Agent {strangers.pop()} is in `agents`; expected it in `possible_agents` too.")
        if blind := self.acting.difference(observations):
            raise EnvError(f"Agent {blind.pop()} is in `agents` but has no `obs`; expected one at each step.")
        # When time runs out the survivors leave `agents`, but the learner bootstraps from what they see.
        living = self.acting or {name for name in observations if timed_out.get(name) and not ended.get(name)}
        frame = self.team.frame(
            {name: observations[name] for name in living},
            {name: infos.get(name, {}).get(MASK) for name in living},
            self.team.rewards(rewards),
        )
        terminated = not (self.acting or any(timed_out[name] and not ended.get(name) for name in timed_out))
        if flatten := self.flatten_state:
            # Nothing follows a termination, and MAgent2 cannot show a state once a side is gone.
            frame.state = np.zeros(flatten.size, np.float32) if terminated else flatten(self.env.state())
        by_agent = [infos.get(agent.name, {}) for agent in self.team.agents]
        return finish(frame, terminated, not (terminated or self.acting), by_agent)


class PettingZoo(Batched):
    """The learner plays every one of the environment's `possible_agents`."""

    simulator = _ParallelEnv

    class Options(Batched.Options):
        key: str = Field(
            "mpe2.simple_spread_v4:parallel_env", description="`module:callable` that returns a ParallelEnv."
        )
        kwargs: dict[str, JsonValue] = Field({}, description="Arguments for that callable.")
        time_limit: int | None = Field(
            None,
            ge=1,
            le=100_000,
            description=f"Steps before truncation. null: its own `max_cycles`, else {DEFAULT_LIMIT}.",
        )

        @field_validator("key")
        @classmethod
        def _names_a_callable(cls, key: str) -> str:
            if not re.fullmatch(r"[\w.]+:[\w.]+", key):
                raise ValueError("write it as module:callable, such as mpe2.simple_spread_v4:parallel_env")
            return key


def _build(options: PettingZoo.Options) -> Any:
    try:
        build = pkgutil.resolve_name(options.key)
    except (ImportError, AttributeError) as error:
        raise EnvError(
            f"Cannot import `{options.key}`: {error}. "
            "Check env_args.key, and install its package or run from the folder that holds it."
        ) from error
    env = build(**options.kwargs)
    if not isinstance(env, ParallelEnv) or not getattr(env, "possible_agents", None):
        raise EnvError(
            f"`{options.key}` returned {type(env).__name__}; expected a ParallelEnv with `possible_agents`. "
            "Name the module's `parallel_env`, or convert with pettingzoo.utils.aec_to_parallel."
        )
    return env


def _state_flattener(env: Any) -> Flattener | None:
    """None if the environment has no `state()`. Behind a wrapper, only calling it can tell."""
    if type(env).state is ParallelEnv.state:
        return None
    env.reset(seed=0)
    try:
        state = env.state()
    except NotImplementedError:
        return None
    space = env.state_space if hasattr(env, "state_space") else Box(-np.inf, np.inf, np.shape(state))
    return Flattener(space, "The environment", "state")
