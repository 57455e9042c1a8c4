"""From a config to the objects that it names."""

import torch

from hibcg.configs import ConfigError
from hibcg.configs.schema import Config
from hibcg.envs import Spec, VectorEnv
from hibcg.learning.controller import Controller
from hibcg.learning.learner import Learner


def build_env(config: Config) -> VectorEnv:
    env = config.component("env")(config.options("env"), config.batch_size_run)
    if not (config.common_reward or env.spec.individual_rewards):
        raise ConfigError(f"env={config.env} has only a team reward: set common_reward=true")
    return env


def build_controller(config: Config, spec: Spec) -> Controller:
    comm = config.component("comm")(spec.obs_dim, spec.n_agents, config.options("comm"))
    agent = config.component("agent")(spec, comm.width, config.options("agent"))
    return Controller(comm, agent, config.mute)


def build_learner(config: Config, spec: Spec, device: torch.device) -> Learner:
    controller = build_controller(config, spec)
    return Learner(controller, config.component("mixer")(spec, config.options("mixer")), config, device)
