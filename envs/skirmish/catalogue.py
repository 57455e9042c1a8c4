"""Finds maps and unit tables: those built in, and the user's files."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from hibcg.envs.skirmish.schema import MAX_UNITS, Map, UnitTable, UnitType
from hibcg.envs.smac_rules import RACES, RANDOM_EPISODE_LIMIT, RANDOM_MAPS
from hibcg.envs.text import interpret, read_mapping

FOLDER = Path(__file__).parent
UNIT_TABLES = ("smac", "smaclite")
RANDOM_MAP = re.compile(rf"({'|'.join(RACES)})_([0-9]{{1,9}})_vs_([0-9]{{1,9}})")


def read_yaml(path: Path) -> Any:
    return interpret(read_mapping(path))


def is_file_name(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def load[Model: BaseModel](name: str, model: type[Model]) -> Model:
    """Read a user's file, or raise a one-line ValueError that says where it is wrong."""
    path = Path(name).expanduser()
    if not path.is_file():
        raise ValueError(f"{name}: no such file; a relative path starts at {Path.cwd()}")
    content = read_yaml(path)
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key is also a missing one: report the misspelling.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        hints = {
            "extra_forbidden": "unknown key; see docs/skirmish.md for the keys",
            "missing": "missing; add it",
            "tuple_type": "write a pair, such as [9, 16] or [marine, 3]",
        }
        message = hints.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        raise ValueError(": ".join(filter(None, [name, ".".join(map(str, fault["loc"])), message]))) from None


@cache
def _packaged(stem: str) -> Any:
    return read_yaml(FOLDER / f"{stem}.yaml")


def map_names() -> list[str]:
    """SMAC's maps, then the usual sizes of SMACv2's."""
    return [*_packaged("maps"), *RANDOM_MAPS]


def built_in_map(name: str) -> Map | None:
    if match := RANDOM_MAP.fullmatch(name):
        race, allies, enemies = RACES[match[1]], int(match[2]), int(match[3])
        if not (1 <= allies <= MAX_UNITS and 1 <= enemies <= MAX_UNITS):
            raise ValueError(f"choose 1 to {MAX_UNITS} units a side")
        teams = {
            "allies": allies,
            "enemies": enemies,
            "weights": race.chances,
            "never_alone": race.never_alone,
        }
        return Map.model_validate(
            {"episode_limit": RANDOM_EPISODE_LIMIT, "types": list(race.chances), "random_teams": teams}
        )
    return Map(**_packaged("maps")[name]) if name in _packaged("maps") else None


def built_in_units(name: str) -> dict[str, UnitType]:
    return UnitTable(_packaged(f"units_{name}")).root
