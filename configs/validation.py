"""From merged settings to a `Config`, or to an error that names the key and the nearest valid name."""

import difflib
import os
import typing
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from hibcg.configs import ConfigError
from hibcg.configs.components import REGISTRIES, component_class, is_component, known
from hibcg.configs.schema import Config, shared_keys
from hibcg.envs.text import Plain, interpret

EPYMARL_KEYS = {
    **dict.fromkeys(["checkpoint_path", "evaluate", "load_step"], "run `hibcg resume` or `evaluate` instead"),
    **dict.fromkeys(
        ["action_selector", "learner", "mac", "use_rnn"], "remove it; there is one GRU Q-learner"
    ),
    "runner": "set batch_size_run, which is 1 for the episode runner",
    "save_model": "remove it; runs always save, every save_model_interval steps",
    "wandb_save_model": "remove it; checkpoints stay in the run folder",
    "target_update_interval_or_tau": "set target_update_interval",
}


def validate(settings: dict[str, Any]) -> Config:
    models = {kind: component_class(kind, chosen(settings, kind)).Options for kind in REGISTRIES}
    shared = {kind: shared_keys(kind, model) for kind, model in models.items()}
    nested = {
        kind: [key for key in model.model_fields if key not in shared[kind]] for kind, model in models.items()
    }
    keys = [*Config.model_fields, *(f"{kind}_args.{key}" for kind in nested for key in nested[kind])]

    resolved = dict(settings)
    for kind, model in models.items():
        section = f"{kind}_args"
        args = section_of(settings, section)
        for key in args:
            if key not in nested[kind]:
                owner = f" for {kind}={chosen(settings, kind)}"
                if not model.model_fields:
                    raise ConfigError(f"unknown key '{section}.{key}'{owner}, which has no options")
                raise _unknown_key(f"{section}.{key}", keys, owner)
        resolved[kind] = chosen(settings, kind)
        options = build_model(model, args, f"{section}.")
        resolved[section] = options.model_dump(mode="json", exclude=shared[kind])
        if getattr(options, "n_roles", 0) > Config.model_fields["group_num"].default:
            resolved.setdefault("group_num", options.n_roles)
    for key in settings:
        if key not in Config.model_fields:
            raise _unknown_key(key, keys)
    return build_model(Config, resolved)


def chosen(settings: dict[str, Any], kind: str) -> str:
    """The name of the component that `settings` choose."""
    name = settings.get(kind, Config.model_fields[kind].default)
    name = "none" if interpret(name) is None else str(name)
    if not is_component(kind, name):
        raise ConfigError(f"unknown {kind} '{name}'. {suggest(name, known(kind))} Or give module:Class.")
    return name


def section_of(settings: dict[str, Any], key: str) -> dict[str, Any]:
    section = settings.get(key)
    if isinstance(section, dict) or interpret(section) is None:
        return section if isinstance(section, dict) else {}
    raise ConfigError(f"{key} holds keys of its own, not '{section}': write {key}.<key>=<value>")


def suggest(name: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    return f"Did you mean '{_nearest(name, choices)}'? Choose from: {', '.join(choices)}."


def _nearest(name: str, choices: Iterable[str]) -> str:
    by_lower = {choice.lower(): choice for choice in choices}
    return by_lower[difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0)[0]]


def _unknown_key(key: str, keys: list[str], owner: str = "") -> ConfigError:
    """Compares last parts first, so that a key in the wrong section finds its place."""
    if key in EPYMARL_KEYS:
        return ConfigError(f"EPyMARL's key '{key}' is not used here: {EPYMARL_KEYS[key]}")
    leaf = _nearest(key.rpartition(".")[2], (valid.rpartition(".")[2] for valid in keys))
    nearest = _nearest(key, (valid for valid in keys if valid.rpartition(".")[2] == leaf))
    return ConfigError(f"unknown key '{key}'{owner}. Did you mean '{nearest}'?")


def build_model[Model: BaseModel](model: type[Model], settings: dict[str, Any], prefix: str = "") -> Model:
    values = {
        key: _typed(value, model.model_fields[key].annotation, prefix + key)
        for key, value in settings.items()
    }
    try:
        return model(**values)
    except ValidationError as failure:
        first = {error["loc"][:1]: error for error in reversed(failure.errors())}  # one for each key
        errors = reversed(first.values())
        raise ConfigError("\n".join(_explain(error, model, prefix) for error in errors)) from None


def _typed(written: Any, annotation: Any, key: str, otherwise: str = "") -> Any:
    """Text stays as written where text is wanted; numbers must be finite, and are never booleans."""
    types = typing.get_args(annotation) or (annotation,)
    written = os.fspath(written) if isinstance(written, os.PathLike) else written
    value = interpret(written)
    wants_text = typing.get_origin(annotation) is not dict and all(
        kind in (str, type(None)) or isinstance(kind, str) for kind in types
    )
    if wants_text and isinstance(written, str) and not (value is None and type(None) in types):
        return str(written)
    words = [word for kind in types if typing.get_origin(kind) is Literal for word in typing.get_args(kind)]
    if words and typing.get_origin(annotation) is typing.Union:  # a number or a word, as group_num is
        return value if value in words else _typed(written, float, key, f" or {' or '.join(words)}")
    if int in types or float in types:
        value = interpret(Plain(written))
        if isinstance(value, bool | str):
            raise ConfigError(f"{key}={written}: should be a finite number{otherwise}")
    return value


def _explain(error: Any, model: type[BaseModel], prefix: str) -> str:
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not error["loc"]:
        return message
    path = [part for part in error["loc"] if part != "constrained-int"]  # pydantic's name for a union's side
    key, value = prefix + ".".join(map(str, path)), error["input"]
    if error["type"] == "missing":
        return f"{key} must be set. {model.model_fields[error['loc'][0]].description}"
    choices = error.get("ctx", {}).get("choices")
    if error["type"] == "literal_error" and len(error["loc"]) == 1:
        message, choices = "unknown value", typing.get_args(model.model_fields[error["loc"][0]].annotation)
    return f"{key}={value}: {message}" + (f". {suggest(str(value), map(str, choices))}" if choices else "")
