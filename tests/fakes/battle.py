"""A toy battle with SMAC's interface and its traps."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

NOOP, WAIT, WIN, SACRIFICE, DISCONNECT = range(5)  # the first agent's actions; the last is never offered
ARGUMENTS = {
    *("step_mul", "move_amount", "difficulty", "game_version", "heuristic_ai", "heuristic_rest", "debug"),
    *("obs_all_health", "obs_own_health", "obs_last_action", "obs_pathing_grid", "obs_terrain_height"),
    *("obs_instead_of_state", "obs_timestep_number", "state_timestep_number", "reward_sparse", "reward_win"),
    *("reward_only_positive", "reward_death_value", "reward_defeat", "reward_negative_scale", "reward_scale"),
    *("reward_scale_rate", "replay_dir", "replay_prefix"),
}


class Battle:
    def __init__(self, map_name, seed=None, continuing_episode=False, state_last_action=True, **arguments):
        if unknown := arguments.keys() - ARGUMENTS:
            raise TypeError(f"unexpected arguments {unknown}")
        self.game_seed, self.continuing_episode, self.arguments = seed, continuing_episode, arguments
        self.state_size = 2 if state_last_action else 1
        self.unit_type_bits = 0 if map_name == "3m" else 3
        self.n_agents, self.episode_limit = 3, 4
        self.battles_game = self.timeouts = self.force_restarts = self.launches = 0
        self.agents = {}

    def get_env_info(self):
        sizes = {"n_agents": self.n_agents, "obs_shape": 2, "state_shape": self.state_size, "n_actions": 5}
        return {**sizes, "episode_limit": self.episode_limit}

    def reset(self, types=(0, 1, 2), xs=(9, 10, 11)):
        self.launches += self.battles_game == 0
        self.t = 0
        self.agents = {
            index: SimpleNamespace(health=45, unit_type=1970 + kind, pos=SimpleNamespace(x=x, y=16))
            for index, (kind, x) in enumerate(zip(types, xs, strict=True))
        }
        return self.get_obs(), self.get_state()

    def step(self, actions):
        pairs = zip(self.get_avail_actions(), actions, strict=True)
        assert all(mask[action] or action == DISCONNECT for mask, action in pairs)
        if self.arguments.get("heuristic_ai"):  # as in SMAC, the agents are then ignored
            actions = [DISCONNECT if self.game_seed % 2 else WAIT]
        if actions[0] == DISCONNECT:
            self.force_restarts += 1
            return 0, True, {}
        self.t += 1
        if actions[0] == SACRIFICE:
            self.agents[1].health = 0
        won = actions[0] == WIN
        info = {"battle_won": won, "dead_allies": int(not self.agents[1].health), "dead_enemies": 3 * won}
        timed_out = not won and self.t >= self.episode_limit
        if timed_out and self.continuing_episode:
            info["episode_limit"] = True
        self.timeouts += timed_out
        self.battles_game += won or timed_out
        return 20 * won / self.launches, won or timed_out, info

    def get_obs(self):
        return [np.float32([self.agents[index].health, self.t]) for index in range(self.n_agents)]

    def get_state(self):
        return np.full(self.state_size, self.game_seed % 100, np.float32)

    def get_avail_actions(self):
        return [[0, 1, 1, 1, 0] if unit.health else [1, 0, 0, 0, 0] for unit in self.agents.values()]

    def get_unit_type_id(self, unit, ally):
        assert self.unit_type_bits and ally
        return unit.unit_type - 1970

    def save_replay(self):
        assert self.launches
        Path(self.arguments["replay_dir"], self.arguments["replay_prefix"]).touch()

    def close(self):
        pass
