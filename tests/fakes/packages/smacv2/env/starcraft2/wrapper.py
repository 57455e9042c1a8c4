"""SMACv2's wrapper, which draws from unseeded generators: its own, nested ones and the global ones."""

import random

import numpy as np
from fakes.battle import Battle

ADDED = ["obs_own_pos", "use_unit_ranges", "min_attack_range", "conic_fov", "num_fov_actions"]


class Teams:
    def __init__(self, size):
        self.size, self.rng = size, np.random.default_rng()

    def generate(self):
        team = list(self.rng.integers(3, size=self.size))
        random.shuffle(team)
        return team


class Starts:
    def __init__(self, size):
        self.inner = Teams(size)

    def generate(self):
        return np.add(self.inner.generate(), np.random.rand())


class StarCraftCapabilityEnvWrapper:
    def __init__(self, *, capability_config, prob_obs_enemy=1.0, action_mask=True, **arguments):
        assert arguments["map_name"] in ("10gen_protoss", "10gen_terran", "10gen_zerg")
        self.env = Battle(**{name: value for name, value in arguments.items() if name not in ADDED})
        self.env.n_agents = size = capability_config["n_units"]
        assert capability_config["n_enemies"] and "env_key" not in capability_config["team_gen"]
        capability_config["team_gen"]["env_key"] = "team_gen"
        self.retries_from = capability_config["team_gen"].get("retries_from", np.inf)
        self.env_key_to_distribution_map = {"team_gen": Teams(size), "start_positions": Starts(size)}

    def reset(self):
        shown = self.env.reset(*(source.generate() for source in self.env_key_to_distribution_map.values()))
        return None if self.battles_game >= self.retries_from else shown

    def __getattr__(self, name):
        return getattr(self.env, name)
