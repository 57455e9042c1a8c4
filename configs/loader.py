"""Layers presets, the user's files and overrides into one config."""

import os
import re
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hibcg.analysis.migrations import migrate_config
from hibcg.configs import ConfigError
from hibcg.configs.components import REGISTRIES, is_component
from hibcg.configs.schema import Config
from hibcg.configs.validation import chosen, section_of, suggest, validate
from hibcg.envs.text import Plain, YamlError, parse, read_mapping

PRESETS = Path(__file__).parent
RECIPES = typing.get_args(Config.model_fields["recipe"].annotation)
type Settings = dict[str, Any]


@dataclass
class _Chain:
    """A preset or file and all that it extends, each list from the lowest precedence up."""

    presets: list[Settings] = field(default_factory=list)
    files: list[Settings] = field(default_factory=list)


def load_config(
    config: str | os.PathLike[str],
    env_config: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
) -> Config:
    """Precedence rises through defaults, environment preset, recipe, algorithm preset, files and overrides.

    An override's key may be dotted, as in `env_args.map_name`.
    """
    env, alg = _follow(os.fspath(env_config), "envs"), _follow(os.fspath(config), "algs")
    typed = undot(overrides or {})
    above = [*alg.presets, *env.files, *alg.files, typed]
    asked = _merge(above)
    below = [
        read_mapping(PRESETS / "default.yaml"),
        *(env.presets or _follow(chosen(asked, "env"), "envs").presets),
    ]
    recipe = str(asked.get("recipe", Config.model_fields["recipe"].default))
    if "recipe" in typed and any(_is_resolved(file) and file["recipe"] != recipe for file in above[:-1]):
        raise ConfigError(f"recipe={recipe} would change nothing, as your file sets every key. Use a preset.")

    # Presets' recipe values rank above all the presets; a file's own rank just above that file.
    recipes = [_take_recipe(preset, recipe) for preset in below]
    above = [part for layer in above for part in (layer, _take_recipe(layer, recipe))]
    settings = _merge([{"name": Path(config).stem.rpartition(":")[2]}, *below, *recipes, *above])
    wanted, final = chosen(_merge([*below, *env.files]), "env"), chosen(settings, "env")
    if wanted != final:
        raise ConfigError(f"env={final} contradicts --env-config={env_config}. Use --env-config={final}.")
    return validate(settings)


def parse_overrides(words: Iterable[str]) -> Settings:
    """The `key=value` words after `with`. Only lists, mappings and quoted values are read as YAML."""
    overrides: Settings = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not (key and equals):
            raise ConfigError(f"'{word}' is not key=value; write no spaces around the '='")
        overrides.pop(key, None)
        text = re.sub(r"^\(([-\d., ]*,[-\d., ]*)\)$", r"[\1]", text)  # a Python tuple of numbers
        try:
            overrides[key] = parse(text, key) if text.startswith(("[", "{", '"', "'")) else Plain(text)
        except YamlError as error:
            raise ConfigError(error) from None
    return overrides


def preset_names(kind: str) -> list[str]:
    return sorted(file.stem for file in (PRESETS / kind).glob("*.yaml"))


def _follow(name: str, kind: str, folder: Path = Path(), seen: tuple[Path, ...] = ()) -> _Chain:
    is_preset = name in preset_names(kind)
    file = PRESETS / kind / f"{name}.yaml" if is_preset else folder / os.path.expanduser(name)  # noqa: PTH111
    component = {"envs": "env", "algs": "comm"}[kind]
    if not is_preset and not file.is_file() and is_component(component, name):  # as if it had a preset
        return _Chain([{component: name}])
    if not is_preset and not file.suffix and not file.is_file():
        raise ConfigError(
            f"unknown preset '{name}'. {suggest(name, preset_names(kind))} Or give a YAML file."
        )
    if file.resolve() in seen:
        raise ConfigError(f"{file} extends itself")
    try:
        settings = read_mapping(file)
    except YamlError as error:
        raise ConfigError(error) from None
    parent = settings.pop("extends", None)
    chain = _follow(str(parent), kind, file.parent, (*seen, file.resolve())) if parent else _Chain()
    settings = undot(settings)
    (chain.presets if is_preset else chain.files).append(
        migrate_config(settings) if _is_resolved(settings) else settings
    )
    return chain


def _take_recipe(layer: Settings, recipe: str) -> Settings:
    """Remove a layer's `recipes`, and return its values for this one."""
    recipes = section_of({"recipes": layer.pop("recipes", None)}, "recipes")
    if unknown := recipes.keys() - set(RECIPES):
        raise ConfigError(f"unknown recipe '{min(unknown)}'. {suggest(min(unknown), RECIPES)}")
    return undot(section_of(recipes, recipe))


def _is_resolved(file: Settings) -> bool:
    """Whether it is a printed config or a run's config.json, which set the options of every component."""
    return file.keys() >= {"recipe", "env_args", "comm_args", "agent_args", "mixer_args", "hidden_dim"}


def undot(settings: Mapping[str, Any]) -> Settings:
    """Turn `a.b: 1` into `a: {b: 1}`."""
    nested: Settings = {}
    for key, value in settings.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        nested = deep_merge(nested, value)
    return nested


def _merge(layers: list[Settings]) -> Settings:
    """Later layers win. Options given for one component are dropped if another is chosen in the end."""
    merged: Settings = {}
    args: dict[tuple[str, str], Settings] = {}
    for layer in layers:
        merged = deep_merge(merged, layer)
        for kind in REGISTRIES:
            owner = kind, chosen(merged, kind)
            args[owner] = deep_merge(args.get(owner, {}), section_of(layer, f"{kind}_args"))
    return merged | {f"{kind}_args": args.get((kind, chosen(merged, kind)), {}) for kind in REGISTRIES}


def deep_merge(low: Any, high: Any) -> Any:
    if not (isinstance(low, dict) and isinstance(high, dict)):
        return high
    return low | {key: deep_merge(low.get(key), value) for key, value in high.items()}
