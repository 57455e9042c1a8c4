"""What SMAC, SMACv2, SMAClite and Skirmish have in common."""

from typing import NamedTuple

from pydantic import BaseModel, Field

KIND_STARTS = 1, 2, 6  # after no-op come stop, the moves, and the attacks or heals
TEAM_SIZES = "5_vs_5", "8_vs_8", "10_vs_10", "10_vs_11", "20_vs_20", "20_vs_23"  # SMACv2's, and 8_vs_8
RANDOM_EPISODE_LIMIT = 200  # SMACv2's


class Race(NamedTuple):
    """How SMACv2 draws a team."""

    chances: dict[str, float]  # in the order of the type bits
    never_alone: list[str]  # units that cannot make up a whole team


RACES = {
    "protoss": Race({"stalker": 0.45, "zealot": 0.45, "colossus": 0.1}, []),
    "terran": Race({"marine": 0.45, "marauder": 0.45, "medivac": 0.1}, ["medivac"]),
    "zerg": Race({"zergling": 0.45, "hydralisk": 0.45, "baneling": 0.1}, ["baneling"]),
}
RANDOM_MAPS = [f"{race}_{size}" for race in RACES for size in TEAM_SIZES]


class RewardOptions(BaseModel, extra="forbid"):
    reward_sparse: bool = Field(False, description="Reward only a win (1) or a defeat (-1).")
    reward_only_positive: bool = Field(True, description="Don't punish damage taken and allies lost.")
    reward_death_value: float = Field(10, ge=0, le=1e6, description="Reward for a kill.")
    reward_win: float = Field(200, ge=0, le=1e6, description="Reward for a win.")
    reward_defeat: float = Field(0, ge=-1e6, le=0, description="Reward for a defeat.")
    reward_negative_scale: float = Field(0.5, ge=0, le=1e3, description="Weight of the allies' losses.")
    reward_scale: bool = Field(True, description="Scale rewards so that a win totals the next option.")
    reward_scale_rate: float = Field(20, gt=0, le=1e6, description="The scaled return of a win.")
