"""Builds the units that a battle starts with."""

import cmath
import math

import numpy as np

from hibcg.envs.skirmish.records import NOBODY, UNIT, kernel, walkable, within
from hibcg.envs.skirmish.schema import Group, Map, RandomTeams, UnitType, roster

GAP = 0.05  # between neighbours in a formation
START_ENERGY = 50
SMAC_SIGHT, SMAC_TARGETING = 9, 6
CORNERS = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class Spawner:
    """Deploys a map's armies. Raises ValueError if the map and the unit table don't fit together."""

    def __init__(self, map: Map, table: dict[str, UnitType], sort_allies: bool = True) -> None:
        if unknown := sorted({*map.ally_names, *map.enemy_names} - set(table)):
            raise ValueError(f"no unit is called {unknown[0]}; the unit table has {', '.join(sorted(table))}")
        self.map, self.floor, self.sort_allies = map, map.floor(), sort_allies
        self.ally_types = self._types(map.ally_names, map.types, table)
        self.enemy_types = self._types(map.enemy_names, map.enemy_types or map.types, table)
        if teams := map.random_teams:
            self.n_allies, self.n_enemies = teams.allies, teams.enemies
            weights = np.array([teams.weights[name] for name in map.ally_names])
            self.chances = weights / weights.sum()
            self.leaders = ~np.isin(map.ally_names, teams.never_alone) & _fighters(self.ally_types)
            if not self.leaders.any() or set(teams.never_alone) - set(teams.weights):
                raise ValueError(
                    "random_teams.never_alone: name only types in weights, and not every fighter"
                )
        else:
            allies = self._side("allies", map.allies, map.ally_names, self.ally_types, facing=1)
            enemies = self._side("enemies", map.enemies, map.enemy_names, self.enemy_types, facing=-1)
            self.n_allies, self.n_enemies = len(allies), len(enemies)
            self.fixed = self._numbered(np.concatenate([allies, enemies], dtype=UNIT))
            if map.goal and not walkable.py_func(self.floor, complex(*map.goal)):
                raise ValueError("goal: in a wall or off the map; move it onto the floor")

    def deploy(self, seed: int) -> np.ndarray:
        """One battle's units, allies first."""
        teams = self.map.random_teams
        if not teams:
            return self.fixed
        rng = np.random.default_rng(seed)
        shared = self._team(rng, min(teams.allies, teams.enemies))
        units = np.empty(teams.allies + teams.enemies, UNIT)
        units[: teams.allies] = self.ally_types[self._extend(rng, shared, teams.allies)]
        units[teams.allies :] = self.enemy_types[self._extend(rng, shared, teams.enemies)]
        starts = _reflected if rng.random() < teams.reflect else _surrounded
        units["position"] = starts(rng, teams, complex(*self.floor.shape))
        _spread(units, *self.floor.shape)
        return self._numbered(units)

    def _types(self, names: list[str], bits: list[str], table: dict[str, UnitType]) -> np.ndarray:
        """A fresh unit of each type."""
        units = np.zeros(len(names), UNIT)
        for role, (unit, name) in enumerate(zip(units, names, strict=True)):
            unit["type"] = tuple(table[name].model_dump().values())
            unit["role"], unit["bit"] = role, bits.index(name) if bits else NOBODY
        types = units["type"]
        if not self.map.random_teams:
            types["sight"], types["targeting"] = SMAC_SIGHT, SMAC_TARGETING
        units["health"], units["shield"] = types["health"], types["shield"]
        units["radius"], units["energy"] = types["diameter"] / 2, START_ENERGY
        units["goal"] = complex(*self.map.goal or ())
        units["target"] = units["action"] = NOBODY
        return units

    def _side(
        self, key: str, groups: list[Group], names: list[str], types: np.ndarray, facing: int
    ) -> np.ndarray:
        formations = []
        for index, group in enumerate(groups):
            units = types[[names.index(name) for name in roster([group])]]
            units["position"] = complex(*group.at) + facing * _formation(2 * units["radius"])
            if not all(walkable.py_func(self.floor, point) for point in units["position"]):
                raise ValueError(f"{key}.{index}.at: a unit starts in a wall or off the map; move the group")
            formations.append(units)
        side = np.concatenate(formations, dtype=UNIT)
        if not _fighters(side).any():
            raise ValueError(f"{key}: healers alone have already lost; add a unit that fights")
        return side

    def _numbered(self, units: np.ndarray) -> np.ndarray:
        """Sort the allies as SMAC does: by type, x and y. SMAClite leaves them in the map's order."""
        allies = units[: self.n_allies]
        if self.sort_allies:
            allies[:] = allies[np.lexsort((allies["position"].imag, allies["position"].real, allies["role"]))]
        return units

    def _team(self, rng: np.random.Generator, size: int) -> np.ndarray:
        while True:
            roles = rng.choice(len(self.chances), size, p=self.chances)
            if self.leaders[roles].any():
                return roles

    def _extend(self, rng: np.random.Generator, roles: np.ndarray, size: int) -> np.ndarray:
        return np.append(roles, self._team(rng, size - len(roles))) if size > len(roles) else roles


def _fighters(units: np.ndarray) -> np.ndarray:
    return units["type"]["healing"] == 0


def _formation(diameters: np.ndarray) -> np.ndarray:
    """Offsets on a near-square grid, filled in rows from the south-west."""
    columns = math.ceil(math.sqrt(len(diameters)))
    rows = np.split(diameters, range(columns, len(diameters), columns))
    heights = np.array([row.max() for row in rows])
    points = np.concatenate([_centres(row) + 1j * y for row, y in zip(rows, _centres(heights), strict=True)])
    return points - complex(max(row.sum() for row in rows), heights.sum() + GAP * (columns - 1)) / 2


def _centres(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes + GAP) - GAP - sizes / 2


def _reflected(rng: np.random.Generator, teams: RandomTeams, size: complex) -> np.ndarray:
    """Allies anywhere in the west, their mirror images in the east, and extra enemies anywhere there."""
    middle, extra = size.real / 2, max(teams.enemies - teams.allies, 0)
    allies = rng.uniform(0, middle - 1, teams.allies) + 1j * rng.uniform(0, size.imag, teams.allies)
    extras = rng.uniform(middle, size.real, extra) + 1j * rng.uniform(0, size.imag, extra)
    return np.concatenate([allies, size.real - allies[: teams.enemies].conj(), extras])


def _surrounded(rng: np.random.Generator, teams: RandomTeams, size: complex) -> np.ndarray:
    """Allies in the middle, and enemies in one to four groups on distinct diagonals."""
    signs = rng.permutation(CORNERS)[: rng.integers(1, 5)]
    near, far = 2 * signs, (signs.real * size.real + 1j * signs.imag * size.imag) / 2
    groups = near + rng.random(len(signs)) * (far - near)
    enemies = groups[np.sort(rng.integers(len(groups), size=teams.enemies))]
    return size / 2 + np.concatenate([np.zeros(teams.allies), enemies])


@kernel
def _spread(units: np.ndarray, width: int, height: int) -> None:
    """Move each unit to the first free spot on a spiral around it. On a full map it stays where it is."""
    for index in range(len(units)):
        unit = units[index]
        radius = unit.radius
        for turn in range(4096):
            spot = unit.position + cmath.rect(0.4 * math.sqrt(turn), GOLDEN_ANGLE * turn)
            if not (radius <= spot.real <= width - radius and radius <= spot.imag <= height - radius):
                continue
            for earlier in range(index):
                other = units[earlier]
                if other.type.flies == unit.type.flies and within(
                    other.position - spot, radius + other.radius
                ):
                    break
            else:
                unit.position = spot
                break
