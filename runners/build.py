"""From a config to the objects that it names."""

from dataclasses import replace
from typing import Any

import torch

from hibcg.comm import Sizes
from hibcg.configs import ConfigError
from hibcg.configs.schema import Config
from hibcg.envs import Spec, VectorEnv
from hibcg.envs.roles import WithRoles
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
    spec = replace(spec, obs_dim=spec.obs_dim - _shown_roles(config))
    if config.component("comm").on_memory:
        agent = _build(config, "agent", spec, 0)
        comm = _build(config, "comm", Sizes(agent.width, spec.n_agents, spec.state_dim))
    else:
        comm = _build(config, "comm", Sizes(spec.obs_dim, spec.n_agents, spec.state_dim))
        agent = _build(config, "agent", spec, comm.width)
    width = agent.width + (comm.width if comm.on_memory else 0)
    return Controller(comm, agent, _build(config, "regularizer", spec, width, comm.groups), spec, config.mute)


def build_learner(config: Config, spec: Spec, device: torch.device) -> Learner:
    controller = build_controller(config, spec)
    return Learner(controller, _build(config, "mixer", spec), config, device)


def _shown_roles(config: Config) -> int:
    """How many inputs at the end of an observation hold the agent's role."""
    wanted = getattr(config.options("comm"), "group_source", None) == "roles"
    return int(config.group_num) if wanted else 0


def _build(config: Config, kind: str, *sizes: Any) -> Any:
    """A component refuses its options, or the sizes that it is given, with a `ValueError`."""
    try:
        return config.component(kind)(*sizes, config.options(kind))
    except ValueError as error:
        raise ConfigError(f"{kind}={getattr(config, kind)}: {error}") from None
