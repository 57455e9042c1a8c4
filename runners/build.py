"""From a config to the objects that it names."""

from dataclasses import replace

import torch

from hibcg.comm import Comm, Sizes
from hibcg.configs import ConfigError
from hibcg.configs.schema import Config
from hibcg.envs import Spec, VectorEnv
from hibcg.envs.roles import WithRoles
from hibcg.learning.agent import Agent
from hibcg.learning.controller import Controller
from hibcg.learning.learner import Learner


def build_env(config: Config) -> VectorEnv:
    options, roles = config.options("env"), _shown_roles(config)
    if roles and not hasattr(options, "n_roles"):
        raise ConfigError(f"env={config.env} has no roles: set group_source=centroids")
    if roles and roles < options.n_roles:
        raise ConfigError(f"group_source=roles needs a group for each role: set group_num={options.n_roles}")
    env = config.component("env")(options, config.batch_size_run)
    if not (config.common_reward or env.spec.individual_rewards):
        raise ConfigError(f"env={config.env} has only a team reward: set common_reward=true")
    return WithRoles(env, roles) if roles else env


def build_controller(config: Config, spec: Spec) -> Controller:
    spec, method = replace(spec, obs_dim=spec.obs_dim - _shown_roles(config)), config.component("comm")

    def build_comm(input_dim: int) -> Comm:
        return method(Sizes(input_dim, spec.n_agents, spec.state_dim), config.options("comm"))

    def build_agent(message_dim: int) -> Agent:
        return config.component("agent")(spec, message_dim, config.options("agent"))

    if method.on_memory:
        agent = build_agent(0)
        comm = build_comm(agent.width)
    else:
        comm = build_comm(spec.obs_dim)
        agent = build_agent(comm.width)
    width = agent.width + (comm.width if comm.on_memory else 0)
    try:
        regularizer = config.component("regularizer")(spec, width, comm.groups, config.options("regularizer"))
    except ValueError as error:
        raise ConfigError(f"regularizer={config.regularizer}: {error}") from None
    return Controller(comm, agent, regularizer, spec, config.mute)


def build_learner(config: Config, spec: Spec, device: torch.device) -> Learner:
    controller = build_controller(config, spec)
    return Learner(controller, config.component("mixer")(spec, config.options("mixer")), config, device)


def _shown_roles(config: Config) -> int:
    """How many inputs at the end of an observation hold the agent's role."""
    wanted = getattr(config.options("comm"), "group_source", None) == "roles"
    return int(config.group_num) if wanted else 0
