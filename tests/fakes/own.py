"""Environments of the kind that a user brings."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from pettingzoo import ParallelEnv


class Shifts(ParallelEnv):
    """`camera` dies at step 2, `late` joins at step 3 and time runs out at step 4. Rewards echo actions."""

    possible_agents = ("camera", "masked", "late")

    def __init__(self, fault=None):
        self.fault = fault

    def observation_space(self, agent):
        return {
            "camera": Box(0, 255, (2, 2, 1), np.uint8),
            "masked": Dict(observation=Box(0, 9, (2,)), action_mask=Box(0, 1, (3,), np.int8)),
            "late": Dict(mood=Discrete(2), speed=Box(0, 9, (1,))),
        }[agent]

    def action_space(self, agent):
        return {"camera": Discrete(2, start=5), "masked": Discrete(3), "late": MultiDiscrete([2, 3])}[agent]

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["camera", "masked"]
        return self._observe(self.agents), {}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        self.t += 1
        present = self.agents + ["late"] * (self.t == 3)
        ended = {agent: (agent, self.t) == ("camera", 2) for agent in present}
        self.agents = [agent for agent in present if not ended[agent] and self.t < 4]
        rewards = {agent: np.sum(action) for agent, action in actions.items()}
        infos = {"late": {"action_mask": [0, 1, 0, 0, 0, 1], "score": 4}, "masked": {"score": 2, "log": "hi"}}
        observations = self._observe(present)
        match self.fault:
            case "shape":
                observations["masked"]["observation"] = np.zeros(3)
            case "key":
                del observations["masked"]["observation"]
            case "absent":
                del observations["masked"]
            case "nan":
                observations["masked"]["observation"][0] = np.nan
            case "reward":
                rewards["masked"] = np.inf
            case "mask":
                observations["masked"]["action_mask"] = [0, 0, 0]
            case "short mask":
                observations["masked"]["action_mask"] = [1]
            case "stranger":
                self.agents.append("gatecrasher")
        return observations, rewards, ended, dict.fromkeys(present, self.t == 4), infos

    def _observe(self, agents):
        views = {
            "camera": np.full((2, 2, 1), 51, np.uint8),
            "masked": {"observation": np.array([self.t, 7.0]), "action_mask": np.array([0, 1, 1])},
            "late": {"mood": 1, "speed": np.array([3.0])},
        }
        return {agent: views[agent] for agent in agents}


class Pair(gymnasium.Env):
    """Two agents with a team reward, who observe the seed, the time and whether torch is loaded.

    Seed 13 meets `fault` at its second step. With `game`, each episode starts a child process.
    """

    observation_space = Tuple([Box(0, np.inf, (3,))] * 2)
    action_space = Tuple([Discrete(2)] * 2)

    def __init__(self, fault=None, game=False, marker=None):
        self.fault, self.game, self.marker = fault, game, marker

    def reset(self, seed=None, options=None):
        self.episode, self.t = seed, 0
        if self.game and seed:
            self.child = subprocess.Popen(["sleep", "600"])
        if (self.fault, seed) == ("reset once", 13) and not Path(self.marker).exists():
            Path(self.marker).touch()
            raise OSError("no port")
        return self._observe(), {}

    def step(self, actions):
        self.t += 1
        if (self.episode, self.t) == (13, 2):
            match self.fault:
                case "raise":
                    raise ValueError("out of fuel")
                case "die":
                    os._exit(7)
                case "hang":
                    print("hanging", flush=True)
                    ctypes.PyDLL(None).sleep(600)  # holds the interpreter lock
        return self._observe(), 1.0, [self.t >= 1, self.t >= 3], False, {"steps": self.t}

    def _observe(self):
        return [np.array([self.episode, self.t, "torch" in sys.modules], np.float32)] * 2


gymnasium.register("Pair-v0", Pair)
