"""Gymnasium environments in EPyMARL's convention: a tuple of observations in, a tuple of actions out."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from pydantic import Field, JsonValue, field_validator

from hibcg.envs.base import EnvError
from hibcg.envs.batched import Batched
from hibcg.envs.contract import as_vector
from hibcg.envs.simulator import Frame, Simulator
from hibcg.envs.spaces import MASK, Agent, Team, finish


class _TupleEnv(Simulator):
    def __init__(self, options: Gymma.Options) -> None:
        self.env = env = _build(options)
        pairs = zip(env.observation_space, env.action_space, strict=True)
        self.team = Team(Agent(index, *pair) for index, pair in enumerate(pairs))
        # Only a step tells whether the reward is the team's or each agent's.
        observations, info = env.reset(seed=0)
        allowed = self._frame(observations, np.zeros(1), info).available.argmax(axis=-1)
        reward = self._play(allowed.tolist())[1]
        self.profile = self.team.profile(options.time_limit, individual_rewards=np.size(reward) > 1)
        self.n_rewards = len(self.team.agents) if self.profile.spec.individual_rewards else 1

    def reset(self, seed: int) -> Frame:
        observations, info = self.env.reset(seed=seed)
        return self._frame(observations, np.zeros(self.n_rewards, np.float32), info)

    def step(self, actions: list[int]) -> Frame:
        observations, reward, terminated, truncated, info = self._play(actions)
        reward = as_vector(reward, self.n_rewards, "The environment", "reward")
        over = np.all(np.logical_or(terminated, truncated))  # either may be a flag for each agent
        terminated = np.all(terminated)
        frame = self._frame(observations, reward, info)
        return finish(frame, bool(terminated), bool(over and not terminated), [info])

    def close(self) -> None:
        self.env.close()

    def _play(self, actions: list[int]) -> Any:
        return self.env.step(list(map(Agent.action, self.team.agents, actions, strict=True)))

    def _frame(self, observations: Sequence, reward: np.ndarray, info: Mapping) -> Frame:
        expected = len(self.team.agents)
        if len(observations) != expected:
            raise EnvError(f"The environment has `obs` for {len(observations)} agents; expected {expected}.")
        return self.team.frame(dict(enumerate(observations)), dict(enumerate(info.get(MASK, ()))), reward)


class Gymma(Batched):
    """The state is all the agents' observations, joined."""

    simulator = _TupleEnv

    class Options(Batched.Options):
        key: str = Field(
            "lbforaging:Foraging-8x8-2p-3f-v3",
            min_length=1,
            description="`module:id`: a Gymnasium id, after the module that registers it.",
        )
        kwargs: dict[str, JsonValue] = Field({}, description="Arguments for `gymnasium.make`.")
        time_limit: int = Field(100, ge=1, le=100_000, description="Steps before truncation.")
        pretrained_wrapper: None = Field(None, description="EPyMARL's pretrained opponents are not included.")

        @field_validator("key")
        @classmethod
        def _is_not_pettingzoo(cls, key: str) -> str:
            if key.startswith("pz-"):
                raise ValueError(
                    "for PettingZoo use --env-config=pettingzoo, "
                    "with a key such as mpe2.simple_spread_v4:parallel_env"
                )
            return key


def _build(options: Gymma.Options) -> Any:
    # Gymnasium's own checker assumes a single agent.
    arguments: dict[str, Any] = {"disable_env_checker": True, **options.kwargs}
    try:
        env = gymnasium.make(options.key, **arguments)
    except (ImportError, gymnasium.error.Error) as error:
        raise EnvError(
            f"Cannot make `{options.key}`: {error}\n"
            "Write env_args.key as module:id, and install its package or run from the folder that holds it."
        ) from error
    for name in ("observation_space", "action_space"):
        if not isinstance(space := getattr(env, name), Sequence):
            raise EnvError(
                f"`{options.key}` has the {name} {space}; expected a Tuple, with one for each agent."
            )
    return env
