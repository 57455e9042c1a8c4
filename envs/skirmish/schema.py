"""What a unit table and a map may say. Lengths are in cells, times in game seconds."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, RootModel, field_validator, model_validator

MAX_UNITS = 256  # a side
MAX_TYPES = 32
MAX_CELLS = 256  # across a map
FLOOR, WALL = ".", "#"

Amount = Annotated[float, Field(ge=0, le=100_000)]
Length = Annotated[float, Field(ge=0, le=MAX_CELLS)]
Count = Annotated[int, Field(ge=1, le=MAX_UNITS)]
Names = Annotated[list[str], Field(max_length=MAX_TYPES)]


class Strict(BaseModel, extra="forbid", allow_inf_nan=False):
    """Refuses unknown keys."""


class UnitType(Strict):
    health: float = Field(ge=1, le=100_000)
    shield: Amount = 0
    armour: Amount = 0
    regeneration: Amount = 0  # health a second
    light: bool = False
    armoured: bool = False
    flies: bool = False
    speed: float = Field(ge=0, le=8)
    diameter: float = Field(ge=0.25, le=8)
    range: Length  # edge to edge
    damage: Amount = 0  # of each hit
    hits: int = Field(1, ge=1, le=100)
    bonus_light: Amount = 0
    bonus_armoured: Amount = 0
    hits_air: bool = False
    cooldown: Amount = 0
    cooldown_scale: Amount = 0  # ticks of cooldown that the state shows as 1; 0 for the cooldown itself
    blast_radius: Length = 0  # if set, the unit explodes instead of firing
    beam_length: Length = 0  # if set, the shot hits a strip across the line of fire
    beam_width: Length = 0
    healing: Amount = 0  # health a second; if set, the unit heals instead of firing
    sight: float = Field(9, ge=1, le=MAX_CELLS)  # this and the next apply on maps with random teams
    targeting: Length = 6


class UnitTable(RootModel[Annotated[dict[str, UnitType], Field(min_length=1, max_length=MAX_TYPES)]]):
    """Unit types by name."""


class Group(Strict):
    """Units that start on a grid around one point."""

    at: tuple[Length, Length]
    # Pairs keep their order in a run's config.json, whose keys are sorted.
    units: list[tuple[str, Count]] = Field(min_length=1, max_length=MAX_UNITS)


class RandomTeams(Strict):
    """SMACv2's teams and starts, drawn for each episode."""

    allies: Count
    enemies: Count
    weights: dict[str, Annotated[float, Field(ge=0.01, le=100)]] = Field(min_length=1, max_length=MAX_TYPES)
    never_alone: Names = []  # types that cannot make up a whole team; healers never can
    reflect: float = Field(0.5, ge=0, le=1)  # the chance of mirrored starts; otherwise allies are surrounded


class Map(Strict):
    episode_limit: int = Field(ge=1, le=10_000)
    allies: list[Group] = Field([], max_length=MAX_UNITS)
    enemies: list[Group] = Field([], max_length=MAX_UNITS)
    random_teams: RandomTeams | None = None
    goal: tuple[Length, Length] | None = None  # where enemies march; without one they hunt the nearest ally
    types: Names = []  # the order of the type bits
    enemy_types: Names = []  # the enemies' order, where it differs
    terrain: str | None = None  # a picture, north at the top; 32 x 32 open cells by default

    @field_validator("terrain")
    @classmethod
    def _is_a_picture(cls, terrain: str | None) -> str | None:
        if terrain is not None:
            rows = terrain.split()
            if not (4 <= len(rows) <= MAX_CELLS and 4 <= len(rows[0]) <= MAX_CELLS):
                raise ValueError(f"draw 4 to {MAX_CELLS} rows of 4 to {MAX_CELLS} cells")
            for number, row in enumerate(rows, 1):
                if len(row) != len(rows[0]) or set(row) - {FLOOR, WALL}:
                    raise ValueError(f"row {number} must be {len(rows[0])} cells of '{FLOOR}' or '{WALL}'")
        return terrain

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if self.random_teams:
            if self.allies or self.enemies or not self.floor().all():
                raise ValueError("random_teams: places the units itself; remove allies, enemies and walls")
        else:
            for key, groups in (("allies", self.allies), ("enemies", self.enemies)):
                if not 1 <= len(roster(groups)) <= MAX_UNITS:
                    raise ValueError(f"{key}: list 1 to {MAX_UNITS} units, or use random_teams")
        if self.enemy_types and sorted(self.enemy_types) != sorted(self.types):
            raise ValueError("enemy_types: list the same names as types")
        names = sorted({*self.ally_names, *self.enemy_names})
        if self.types and sorted(self.types) != names:
            raise ValueError(f"types: list each of {', '.join(names)} once")
        return self

    @property
    def ally_names(self) -> list[str]:
        """The types that agents can have, in the order that agents and roles are numbered."""
        return self._names(self.allies)

    @property
    def enemy_names(self) -> list[str]:
        return self._names(self.enemies)

    def _names(self, groups: list[Group]) -> list[str]:
        names = set(self.random_teams.weights if self.random_teams else roster(groups))
        return [name for name in dict.fromkeys([*self.types, *sorted(names)]) if name in names]

    def floor(self) -> np.ndarray:
        """Which cells are walkable, indexed [x, y]."""
        if self.terrain is None:
            return np.ones((32, 32), bool)
        return (np.array([list(row) for row in reversed(self.terrain.split())]) == FLOOR).T.copy()


def roster(groups: list[Group]) -> list[str]:
    """The type of every unit, in the order listed."""
    return [name for group in groups for name, count in group.units for _ in range(count)]
