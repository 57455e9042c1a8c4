"""Finds the class that a key such as `comm` names: ours, an installed package's, or the user's own."""

import pkgutil
from functools import cache
from importlib import metadata
from typing import Any

from pydantic import BaseModel

from hibcg.comm import COMMS, Comm
from hibcg.configs import ConfigError
from hibcg.envs import ENVS, VectorEnv
from hibcg.envs.base import add_working_folder
from hibcg.learning.agent import AGENTS, Agent
from hibcg.learning.mixers import MIXERS, Mixer
from hibcg.learning.regularizers import REGULARIZERS, Regularizer

# Each of these keys names a component, whose own options go under `<key>_args`.
REGISTRIES = {"env": ENVS, "comm": COMMS, "agent": AGENTS, "mixer": MIXERS, "regularizer": REGULARIZERS}
BASES = {"env": VectorEnv, "comm": Comm, "agent": Agent, "mixer": Mixer, "regularizer": Regularizer}


def known(kind: str) -> dict[str, str]:
    """Each name's `module:Class`: the entry points of the group `hibcg.<kind>`, and ours, which win."""
    return _installed(kind) | REGISTRIES[kind]


def is_component(kind: str, name: str) -> bool:
    module, _, attribute = name.partition(":")
    is_path = all(part.isidentifier() for part in (*module.split("."), attribute))
    return name in REGISTRIES[kind] or is_path or name in known(kind)


def component_class(kind: str, name: str) -> Any:
    if name in REGISTRIES[kind]:
        return pkgutil.resolve_name(REGISTRIES[kind][name])
    add_working_folder()
    try:
        found = pkgutil.resolve_name(known(kind).get(name, name))
    except (ImportError, AttributeError) as error:
        raise ConfigError(
            f"{kind}={name} can't be imported: {error}. Write module:Class, without .py, "
            "and install its package or run from the folder that holds it."
        ) from None
    base = BASES[kind]
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ConfigError(f"{kind}={name} must be a subclass of {base.__module__}.{base.__name__}")
    options = getattr(found, "Options", None)
    if not (isinstance(options, type) and issubclass(options, BaseModel)):
        raise ConfigError(f"{kind}={name} needs an `Options` class that extends pydantic's BaseModel")
    return found


@cache
def _installed(kind: str) -> dict[str, str]:
    return {point.name: point.value for point in metadata.entry_points(group=f"hibcg.{kind}")}
