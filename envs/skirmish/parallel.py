"""One battle behind PettingZoo's parallel API."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from hibcg.envs.base import EnvError, Step
from hibcg.envs.skirmish.env import Skirmish
from hibcg.envs.skirmish.records import STOP


class ParallelSkirmish(ParallelEnv):
    """Dead agents stay until the battle ends, with only no-op, so that each gets the whole team reward."""

    metadata: ClassVar[dict[str, Any]] = {
        "name": "skirmish_v0",
        "render_modes": ["rgb_array"],
        "render_fps": 8,
    }

    def __init__(self, options: Skirmish.Options, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self.render_mode = render_mode
        self.battle = Skirmish(options, size=1)
        self.rng = np.random.default_rng()
        spec = self.battle.spec
        self.possible_agents = [f"agent_{index}" for index in range(spec.n_agents)]
        self.agents: list[str] = []
        self.state_space = spaces.Box(-1, np.inf, (spec.state_dim,))  # a cooldown can show as more than 1
        self.action_spaces = {agent: spaces.Discrete(spec.n_actions) for agent in self.possible_agents}
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=spaces.Box(-1, 1, (spec.obs_dim,)),
                action_mask=spaces.Box(0, 1, (spec.n_actions,), np.int8),
            )
            for agent in self.possible_agents
        }

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        shown = self.battle.reset([int(self.rng.integers(2**31))])
        return self._observations(shown), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> tuple[dict, dict, dict, dict, dict]:
        """An agent whose action is missing or masked stops."""
        agents = self.agents
        if not agents:
            raise EnvError("no battle is under way; call reset() first")
        if unknown := [agent for agent in actions if agent not in self.action_spaces]:
            raise EnvError(f"no agent is called {unknown[0]!r}; they are {agents[0]} to {agents[-1]}")
        shown = self.battle.step(np.array([[actions.get(agent, STOP) for agent in agents]]))
        info = {}
        if shown.terminated[0] or shown.truncated[0]:
            self.agents = []
            info = {name: int(values[0]) for name, values in shown.stats.items()}
            info["battle_won"] = bool(info["battle_won"])
        return (
            self._observations(shown),
            dict.fromkeys(agents, shown.reward.item()),
            dict.fromkeys(agents, shown.terminated.item()),
            dict.fromkeys(agents, shown.truncated.item()),
            {agent: dict(info) for agent in agents},
        )

    def state(self) -> np.ndarray:
        return self.battle.state[0].copy()

    def render(self) -> np.ndarray | None:
        return self.battle.render() if self.render_mode else None

    def _observations(self, shown: Step) -> dict[str, dict[str, np.ndarray]]:
        rows = zip(self.possible_agents, shown.obs[0].copy(), shown.available[0].astype(np.int8), strict=True)
        return {agent: {"observation": obs, "action_mask": mask} for agent, obs, mask in rows}
