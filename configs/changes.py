"""Which settings may change in the life of a run."""

import json
from collections.abc import Mapping
from typing import Any

from hibcg.analysis.runs import INCIDENTAL
from hibcg.configs import ConfigError
from hibcg.configs.loader import Settings, deep_merge, undot
from hibcg.configs.schema import Config
from hibcg.configs.validation import validate

MEASURING = ("test_interval", "test_nepisode", "log_interval", "dump_episodes")
ADJUSTABLE = ("t_max", *MEASURING, *INCIDENTAL)


def flatten(config: Config) -> Settings:
    """Every setting, with a component's options under dotted keys."""
    flat: Settings = {}
    for key, value in config.model_dump(mode="json").items():
        is_section = key.endswith("_args")
        flat |= {f"{key}.{option}": item for option, item in value.items()} if is_section else {key: value}
    return flat


def differences(old: Config, new: Config) -> Settings:
    """The values of `new` that `old` does not have."""
    before = flatten(old)
    return {key: value for key, value in flatten(new).items() if key not in before or before[key] != value}


def identity(config: Config) -> str:
    """Equal for two configs if a run of one can be continued as a run of the other, and measures the same."""
    kept = {key: value for key, value in flatten(config).items() if key not in ("t_max", *INCIDENTAL)}
    return json.dumps(kept, sort_keys=True)


def adjust(config: Config, overrides: Mapping[str, Any]) -> Config:
    """The config with which a run goes on. Refuses to change what it learns from or how."""
    adjusted = validate(deep_merge(config.model_dump(mode="json"), undot(overrides)))
    if fixed := [key for key in differences(config, adjusted) if key not in ADJUSTABLE]:
        allowed = ", ".join(key for key in ADJUSTABLE if key in flatten(config))
        raise ConfigError(
            f"{fixed[0]} can't change within a run: train a new one. Resuming can change {allowed}."
        )
    return adjusted
