"""SMAClite: SMAC's battles in Python, without the game."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hibcg.envs.base import Spec, among_maps
from hibcg.envs.batched import Batched, workers_field
from hibcg.envs.sc2 import ROLES
from hibcg.envs.simulator import Frame, Profile, Simulator, require
from hibcg.envs.smac_rules import KIND_STARTS

MAPS = [
    *("10m_vs_11m", "27m_vs_30m", "2s3z", "3s5z", "3s5z_vs_3s6z", "MMM", "MMM2"),
    *("2s_vs_1sc", "3s_vs_5z", "corridor", "2c_vs_64zg", "bane_vs_bane"),
]


class _Battle(Simulator):
    def __init__(self, options: SMAClite.Options) -> None:
        require("smaclite")
        import gymnasium

        key = f"smaclite:smaclite/{options.map_name}-v0"
        env: Any = gymnasium.make(key, seed=0, use_cpp_rvo2=options.use_cpp_rvo2).unwrapped
        self.env = env
        spec = Spec(
            env.n_agents,
            env.obs_size,
            env.state_size,
            env.n_actions,
            options.time_limit,
            kind_starts=KIND_STARTS,
        )
        self.profile = Profile(spec)

    def reset(self, seed: int) -> Frame:
        env = self.env
        observations, info = env.reset(seed=seed)
        env.last_actions[:] = 0  # or the first state would show the previous episode's
        type_ids = env.map_info.unit_type_ids or {}
        self.roles = np.array([type_ids.get(env.agents[index].type, 0) for index in range(env.n_agents)])
        self.positions = np.zeros((env.n_agents, 2), np.float32)
        return self._frame(observations, 0.0, False, False, info)

    def step(self, actions: list[int]) -> Frame:
        return self._frame(*self.env.step(actions))

    def close(self) -> None:
        self.env.close()

    def _frame(
        self, observations: Any, reward: float, terminated: bool, truncated: bool, info: dict
    ) -> Frame:
        env = self.env
        for index, unit in env.agents.items():  # only the living are listed
            self.positions[index] = unit.pos
        return Frame(
            obs=np.array(observations, np.float32),
            state=np.array(env.get_state(), np.float32),
            available=np.array(env.get_avail_actions(), bool),
            alive=np.array([index in env.agents for index in range(env.n_agents)]),
            reward=np.array([reward], np.float32),
            terminated=terminated,
            truncated=truncated,
            stats={
                "battle_won": float(info["battle_won"]),
                "dead_allies": float(env.n_agents - len(env.agents)),
                "dead_enemies": float(env.n_enemies - len(env.enemies)),
            },
            positions=self.positions,
            roles=self.roles,
        )


class SMAClite(Batched):
    """It has no time limit of its own."""

    simulator = _Battle

    class Options(Batched.Options):
        map_name: Annotated[str, among_maps(MAPS)] = Field("2s3z", description="One of SMAClite's maps.")
        time_limit: int = Field(150, ge=1, le=100_000, description="Steps before truncation.")
        use_cpp_rvo2: bool = Field(False, description="Avoid collisions with SMAClite's C++ extension.")
        workers: int | None = workers_field(None)

        @property
        def n_roles(self) -> int:
            return ROLES[self.map_name]
