"""A stand-in for SMAClite, which forgets its dead and remembers the previous episode's last actions."""

from types import SimpleNamespace

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete


class Battle(gymnasium.Env):
    observation_space = action_space = Discrete(1)
    n_agents, n_enemies, obs_size, state_size, n_actions = 2, 1, 1, 2, 2
    map_info = SimpleNamespace(unit_type_ids={"stalker": 0, "zealot": 1})

    def __init__(self, seed, use_cpp_rvo2):
        self.last_actions = np.zeros(2)

    def reset(self, seed):
        self.agents = {0: SimpleNamespace(type="zealot", pos=(seed, 1))}
        self.agents[1] = SimpleNamespace(type="stalker", pos=(seed, 2))
        self.enemies = {0: None}
        return np.zeros((2, 1)), {"battle_won": False}

    def step(self, actions):
        assert all(type(action) is int for action in actions)
        self.last_actions = np.array(actions, float)
        self.agents.pop(0, None)
        return np.zeros((2, 1)), 1.0, False, False, {"battle_won": False}

    def get_state(self):
        return self.last_actions

    def get_avail_actions(self):
        return [[0, 1] if index in self.agents else [1, 0] for index in range(2)]


gymnasium.register("smaclite/2s3z-v0", Battle)
