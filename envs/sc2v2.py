"""SMACv2, played in StarCraft II: teams and starting positions are drawn for each episode."""

import random
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import Field, JsonValue, field_validator

from hibcg.envs.base import unknown_map
from hibcg.envs.batched import Batched
from hibcg.envs.sc2 import Game, GameOptions
from hibcg.envs.simulator import require
from hibcg.envs.smac_rules import RACES, RANDOM_EPISODE_LIMIT, RANDOM_MAPS

SCENARIO = re.compile(rf"({'|'.join(RACES)})_([1-9][0-9]?)_vs_([1-9][0-9]?)")


class _RandomGame(Game):
    def check_package(self) -> None:
        require("smacv2")

    def map_source(self) -> tuple[str, str]:
        return "32x32_flat", "https://github.com/oxwhirl/smacv2"

    def build(self, arguments: dict[str, Any]) -> Any:
        from smacv2.env.starcraft2.wrapper import StarCraftCapabilityEnvWrapper

        race, allies, _, enemies = arguments["map_name"].split("_")
        arguments["map_name"] = f"10gen_{race}"
        scenario = _capabilities(race, int(allies), int(enemies))
        arguments["capability_config"] = scenario | arguments["capability_config"]
        limit = arguments.pop("time_limit")
        game = StarCraftCapabilityEnvWrapper(**arguments)
        game.env.episode_limit = limit
        return game

    def begin(self, seed: int) -> None:
        # SMACv2's own seed reaches only the game. The global generators are this worker's alone.
        random.seed(seed)
        np.random.seed(seed)
        _share_generator(self.game.env_key_to_distribution_map.values(), np.random.default_rng(seed))
        retried = self.game.reset() is None
        if retried and not self.game.battles_game:  # each try has added to the reward's divisor
            raise RuntimeError("the first battle's units did not spawn")


class SMACv2(Batched):
    """Every scenario is played on the map `32x32_flat`."""

    simulator = _RandomGame

    class Options(GameOptions):
        map_name: str = Field(
            "protoss_5_vs_5", description="`<race>_<allies>_vs_<enemies>`, for protoss, terran or zerg."
        )
        time_limit: int = Field(RANDOM_EPISODE_LIMIT, ge=1, le=100_000, description="Steps before a timeout.")
        capability_config: dict[str, dict[str, JsonValue]] = Field(
            {}, description="Distributions that replace or add to `team_gen` and `start_positions`."
        )
        state_last_action: bool = Field(True, description="The state holds the last actions.")
        obs_own_pos: bool = Field(True, description="Observe one's own position.")
        use_unit_ranges: bool = Field(True, description="Each type of unit has its own sight and range.")
        min_attack_range: float = Field(2, ge=0, le=32, description="The least targeting range of any unit.")
        conic_fov: bool = Field(False, description="Units see in a cone, which they turn with actions.")
        num_fov_actions: int = Field(12, ge=1, le=360, description="Directions of that cone.")
        prob_obs_enemy: float = Field(
            1.0, ge=0, le=1, description="Chance of seeing an enemy that an ally saw first. EPO uses 0."
        )
        action_mask: bool = Field(True, description="Mask attacks that are out of range. EPO uses false.")

        @field_validator("map_name")
        @classmethod
        def _is_scenario(cls, name: str) -> str:
            if not SCENARIO.fullmatch(name):
                raise unknown_map(RANDOM_MAPS)
            return name

        @property
        def n_roles(self) -> int:
            return 3


def _capabilities(race: str, allies: int, enemies: int) -> dict[str, Any]:
    chances, never_alone = RACES[race]
    return {
        "n_units": allies,
        "n_enemies": enemies,
        "team_gen": {
            "dist_type": "weighted_teams",
            "unit_types": list(chances),
            "weights": list(chances.values()),
            "exception_unit_types": never_alone,
            "observe": True,
        },
        "start_positions": {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32},
    }


def _share_generator(candidates: Iterable[Any], rng: np.random.Generator) -> None:
    """Give `rng` to each of SMACv2's distributions, and to those nested inside them."""
    for candidate in candidates:
        if hasattr(candidate, "generate"):
            candidate.rng = rng
            _share_generator(vars(candidate).values(), rng)
