"""SMAC, played in StarCraft II."""

import os
import sys
from dataclasses import replace
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hibcg.envs.base import EnvError, Spec, among_maps
from hibcg.envs.batched import Batched, workers_field
from hibcg.envs.simulator import Frame, Profile, Simulator, install_command, require
from hibcg.envs.smac_rules import KIND_STARTS, RewardOptions

# SMAC's maps, and how many types of allied unit each has.
ROLES = {
    **dict.fromkeys(["3m", "8m", "25m", "5m_vs_6m", "8m_vs_9m", "10m_vs_11m", "27m_vs_30m", "2m_vs_1z"], 1),
    **dict.fromkeys(["3s_vs_3z", "3s_vs_4z", "3s_vs_5z", "2s_vs_1sc", "2c_vs_64zg", "6h_vs_8z"], 1),
    **dict.fromkeys(["corridor", "so_many_baneling"], 1),
    **dict.fromkeys(["2s3z", "3s5z", "3s5z_vs_3s6z", "bane_vs_bane"], 2),
    **dict.fromkeys(["1c3s5z", "MMM", "MMM2"], 3),
}
STATS = ("battle_won", "dead_allies", "dead_enemies")
DEFAULT_FOLDER = "/Applications/StarCraft II" if sys.platform == "darwin" else "~/StarCraftII"


class GameOptions(RewardOptions, Batched.Options):
    """The arguments that SMAC and SMACv2 share."""

    workers: int | None = workers_field(None, least=1)
    difficulty: str = Field(
        "7", pattern="^[1-9A]$", coerce_numbers_to_str=True, description="The built-in AI: 1 to 9, or A."
    )
    game_version: str | None = Field(
        None,
        pattern=r"^(latest|\d+\.\d+(\.\d+)?)$",
        description="Such as 4.10.0. null: the newest installed.",
    )
    seed: int | None = Field(
        None, ge=0, lt=2**32, description="Seed for each game process. null: that of its first episode."
    )
    step_mul: int = Field(8, ge=1, le=1000, description="Game ticks in a step.")
    move_amount: float = Field(2, gt=0, le=32, description="Distance that a move orders.")
    continuing_episode: bool = Field(
        True, description="A timeout truncates. false: it is a true end, as in EPyMARL."
    )
    obs_all_health: bool = Field(True, description="Observe the health of units in sight.")
    obs_own_health: bool = Field(True, description="Observe one's own health.")
    obs_instead_of_state: bool = Field(False, description="The state is all the observations, joined.")
    obs_last_action: bool = Field(False, description="Observe the last actions of allies in sight.")
    obs_pathing_grid: bool = Field(False, description="Observe which nearby cells are walkable.")
    obs_terrain_height: bool = Field(False, description="Observe the height of nearby cells.")
    obs_timestep_number: bool = Field(False, description="Observe the share of the time limit used.")
    state_last_action: bool = Field(False, description="The state holds the last actions.")
    state_timestep_number: bool = Field(
        False, description="The state holds the share of the time limit used."
    )
    replay_dir: str = Field("", description="If set, each game saves a replay there when it closes.")
    replay_prefix: str = Field("", pattern="^[^/]*$", description="The start of a replay's name.")
    heuristic_ai: bool = Field(False, description="SMAC's heuristic plays, and the agents are ignored.")
    heuristic_rest: bool = Field(False, description="That heuristic keeps to the available actions.")
    debug: bool = Field(False, description="SMAC's debug logging.")


class Game(Simulator):
    """One game process. SMAC and SMACv2 clash when both are imported, so only workers import them."""

    def __init__(self, options: Any) -> None:
        self.options = options
        self.check_package()
        build = _find_game(*self.map_source())
        self.game = self.build(self._arguments(seed=0))
        sizes = self.game.get_env_info()
        keys = ("n_agents", "obs_shape", "state_shape", "n_actions", "episode_limit")
        spec = replace(Spec(*(sizes[key] for key in keys)), kind_starts=KIND_STARTS)
        version = f"build {build}" if options.game_version in (None, "latest") else options.game_version
        self.profile = Profile(spec, versions={"StarCraft II": version})

    def check_package(self) -> None:
        require("smac")
        package = find_spec("smac")
        if package and not PathFinder.find_spec("env", package.submodule_search_locations or []):
            raise EnvError(
                "The installed `smac` is not the StarCraft benchmark: PyPI's is an unrelated optimiser. "
                f"Run: pip uninstall smac && {install_command('smac')}"
            )

    def map_source(self) -> tuple[str, str]:
        """The map file's name, and where to get it."""
        return self.options.map_name, "https://github.com/oxwhirl/smac"

    def build(self, arguments: dict[str, Any]) -> Any:
        from smac.env import StarCraft2Env

        return StarCraft2Env(**arguments)

    def begin(self, seed: int) -> None:
        self.game.reset()

    def reset(self, seed: int) -> Frame:
        if not self.game.battles_game:
            # Until a battle has ended, each reset launches another game and shrinks all later rewards.
            self.game.close()
            self.game = self.build(self._arguments(seed))
        self.begin(seed)
        return self._frame(0.0, False, {})

    def step(self, actions: list[int]) -> Frame:
        return self._frame(*self.game.step(actions))

    def close(self) -> None:
        if self.options.replay_dir and self.game.battles_game:
            self.game.save_replay()
        self.game.close()

    def _arguments(self, seed: int) -> dict[str, Any]:
        options = self.options
        arguments = options.model_dump(exclude=set(Batched.Options.model_fields))
        return arguments | {
            "seed": seed if options.seed is None else options.seed,
            "replay_dir": options.replay_dir and str(Path(options.replay_dir).expanduser().resolve()),
            "replay_prefix": f"{options.replay_prefix or options.map_name}_{seed}",  # unique among workers
        }

    def _frame(self, reward: float, over: bool, info: dict[str, Any]) -> Frame:
        game = self.game
        if game.force_restarts:  # SMAC hides this, and shows the old battle as if it had ended
            raise ConnectionError("the connection to StarCraft II was lost")
        units = [game.agents[index] for index in range(self.profile.spec.n_agents)]
        timed_out = info.get("episode_limit", False)
        return Frame(
            obs=np.array(game.get_obs(), np.float32),
            state=np.array(game.get_state(), np.float32),
            available=np.array(game.get_avail_actions(), bool),
            alive=np.array([unit.health > 0 for unit in units]),
            reward=np.array([reward], np.float32),
            terminated=over and not timed_out,
            truncated=timed_out,
            stats={name: float(info.get(name, 0)) for name in STATS},
            positions=np.array([(unit.pos.x, unit.pos.y) for unit in units], np.float32),
            roles=np.array(
                [game.get_unit_type_id(unit, True) if game.unit_type_bits else 0 for unit in units]
            ),
        )


class SMAC(Batched):
    """The StarCraft Multi-Agent Challenge."""

    simulator = Game

    class Options(GameOptions):
        map_name: Annotated[str, among_maps(ROLES)] = Field("3m", description="One of SMAC's maps.")

        @property
        def n_roles(self) -> int:
            return ROLES[self.map_name]


def _find_game(map_name: str, source: str) -> int:
    """Check that the game and the map are where pysc2 will look, and return the newest build's number."""
    folder = Path(os.environ.get("SC2PATH", DEFAULT_FOLDER)).expanduser()
    builds = [int(path.name.removeprefix("Base")) for path in folder.glob("Versions/Base" + "[0-9]" * 5)]
    if not builds:
        raise EnvError(
            f"StarCraft II is not installed in {folder}. Get it from "
            "https://github.com/Blizzard/s2client-proto#downloads and set SC2PATH to its folder, "
            "or use --env-config=skirmish, which needs no game."
        )
    map_file = folder / "Maps" / "SMAC_Maps" / f"{map_name}.SC2Map"
    if not map_file.is_file():
        raise EnvError(
            f"The map {map_file} is missing. Download SMAC_Maps.zip from {source}/releases "
            f"and unpack its maps into {map_file.parent}."
        )
    return max(builds)
