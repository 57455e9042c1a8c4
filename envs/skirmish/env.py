"""The batched environment and its options."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from hibcg.envs.base import EnvError, Spec, Step, VectorEnv, unknown_map
from hibcg.envs.skirmish import catalogue
from hibcg.envs.skirmish.engine import advance
from hibcg.envs.skirmish.observe import observe, sizes
from hibcg.envs.skirmish.records import BATTLE, RULES, UNIT
from hibcg.envs.skirmish.render import draw
from hibcg.envs.skirmish.schema import Map, UnitTable
from hibcg.envs.skirmish.spawn import Spawner
from hibcg.envs.smac_rules import KIND_STARTS, RewardOptions

STATS = ("battle_won", "dead_allies", "dead_enemies")


class Skirmish(VectorEnv):
    """Agents fight a scripted army. An episode depends only on its seed and actions."""

    class Options(RewardOptions, allow_inf_nan=False):
        maps: dict[str, Map] = Field({}, description="Your maps by name; a `map_name` file is copied here.")
        unit_tables: dict[str, UnitTable] = Field({}, description="Likewise for `units`.")
        map_name: str = Field(
            "3m", description="A SMAC map, `<protoss|terran|zerg>_<n>_vs_<m>`, or the path of a YAML map."
        )
        units: str = Field(
            "smac", description="`smac`, `smaclite`, or the path of a YAML table that adds to `smac`."
        )
        state_last_action: bool = Field(False, description="Add the agents' last actions to the state.")
        continuing_episode: bool = Field(True, description="A timeout truncates. false: it is a true end.")
        heuristic_ai: bool = Field(False, description="Ignore actions and attack the nearest enemy.")

        @field_validator("map_name")
        @classmethod
        def _is_a_map(cls, name: str, info: ValidationInfo) -> str:
            is_own = catalogue.is_file_name(name) or name in info.data.get("maps", ())
            if not (is_own or catalogue.built_in_map(name)):
                raise unknown_map(catalogue.map_names())
            return name

        @field_validator("units")
        @classmethod
        def _is_a_table(cls, name: str, info: ValidationInfo) -> str:
            is_own = catalogue.is_file_name(name) or name in info.data.get("unit_tables", ())
            if not (is_own or name in catalogue.UNIT_TABLES):
                raise ValueError("choose smac, smaclite or the path of a .yaml file")
            return name

        @model_validator(mode="after")
        def _embed_files(self) -> Self:
            """Copy the user's files in, so that a run's config needs nothing else."""
            if self.map_name not in self.maps and catalogue.is_file_name(self.map_name):
                self.maps[self.map_name] = catalogue.load(self.map_name, Map)
            if self.units not in self.unit_tables and catalogue.is_file_name(self.units):
                self.unit_tables[self.units] = catalogue.load(self.units, UnitTable)
            try:
                self.spawner()
            except ValueError as error:
                raise ValueError(f"{self.map_name}: {error}") from None
            return self

        def spawner(self) -> Spawner:
            map = self.maps.get(self.map_name) or catalogue.built_in_map(self.map_name)
            assert map is not None
            if table := self.unit_tables.get(self.units):
                return Spawner(map, catalogue.built_in_units("smac") | table.root)
            return Spawner(map, catalogue.built_in_units(self.units), sort_allies=self.units == "smac")

        @property
        def n_roles(self) -> int:
            """How many types of unit the agents can be."""
            return len(self.spawner().ally_types)

    def __init__(self, options: Options, size: int) -> None:
        super().__init__(options, size)
        self.spawner = spawner = options.spawner()
        map, allies, enemies = spawner.map, spawner.ally_types, spawner.enemy_types
        rules = dict(options) | {
            "n_allies": spawner.n_allies,
            "episode_limit": map.episode_limit,
            "type_bits": len(map.types),
            "ally_shields": allies["shield"].any(),
            "enemy_shields": enemies["shield"].any(),
            "ally_healers": allies["type"]["healing"].any(),
            "hunt": map.goal is None,
            "smacv2": map.random_teams is not None,
            "max_radius": max(allies["radius"].max(), enemies["radius"].max()),
        }
        self.rules = np.array([tuple(rules[name] for name in RULES.names or ())], RULES)
        self.spec = Spec(
            spawner.n_allies,
            *sizes(self.rules[0], spawner.n_enemies),
            map.episode_limit,
            kind_starts=KIND_STARTS,
        )

    def reset(self, seeds: Sequence[int]) -> Step:
        episodes, spec, spawner = len(seeds), self.spec, self.spawner
        team = (episodes, spec.n_agents)
        self.t = 0
        self.battles = np.zeros(episodes, BATTLE)
        self.battles["dice"] = seeds
        self.armies = np.empty((episodes, spawner.n_allies + spawner.n_enemies), UNIT)
        for episode, seed in enumerate(seeds):
            self.armies[episode] = spawner.deploy(seed)
        self.obs = np.empty((*team, spec.obs_dim), np.float32)
        self.state = np.empty((episodes, spec.state_dim), np.float32)
        self.available = np.empty((*team, spec.n_actions), bool)
        self.alive = np.ones(team, bool)
        self.positions = np.empty((*team, 2), np.float32)
        self.roles = self.armies["role"][:, : spec.n_agents].copy()
        return self._show()

    def step(self, actions: np.ndarray) -> Step:
        """As in the protocol. An action that is not available counts as stop."""
        actions = np.ascontiguousarray(actions, np.int64)
        if actions.shape != self.alive.shape or actions.min() < 0 or actions.max() >= self.spec.n_actions:
            raise EnvError(f"skirmish takes {self.alive.shape} actions from 0 to {self.spec.n_actions - 1}")
        self.t += 1
        advance(self.battles, self.armies, actions, self.available, self.spawner.floor, self.rules)
        return self._show()

    def render(self, episode: int = 0) -> np.ndarray:
        return draw(self.armies[episode], self.spec.n_agents, self.spawner.floor)

    def _show(self) -> Step:
        battles, shown = self.battles, (self.obs, self.state, self.available, self.alive)
        observe(battles, self.armies, self.t, self.spawner.floor, self.rules[0], *shown, self.positions)
        return Step(
            *shown,
            reward=battles["reward"][:, None].copy(),
            terminated=battles["terminated"] | battles["truncated"] & (not self.options.continuing_episode),
            truncated=battles["truncated"] & self.options.continuing_episode,
            stats={name: battles[name].copy() for name in STATS},
            positions=self.positions,
            roles=self.roles,
        )
