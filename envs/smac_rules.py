"""What SMAC, SMACv2, SMAClite and Skirmish have in common."""

from pydantic import BaseModel, Field

KIND_STARTS = 1, 2, 6  # after no-op come stop, the moves, and the attacks or heals
TEAM_SIZES = "5_vs_5", "8_vs_8", "10_vs_10", "10_vs_11", "20_vs_20", "20_vs_23"  # SMACv2's, and 8_vs_8


class RewardOptions(BaseModel, extra="forbid"):
    reward_sparse: bool = Field(False, description="Reward only a win (1) or a defeat (-1).")
    reward_only_positive: bool = Field(True, description="Don't punish damage taken and allies lost.")
    reward_death_value: float = Field(10, ge=0, le=1e6, description="Reward for a kill.")
    reward_win: float = Field(200, ge=0, le=1e6, description="Reward for a win.")
    reward_defeat: float = Field(0, ge=-1e6, le=0, description="Reward for a defeat.")
    reward_negative_scale: float = Field(0.5, ge=0, le=1e3, description="Weight of the allies' losses.")
    reward_scale: bool = Field(True, description="Scale rewards so that a win totals the next option.")
    reward_scale_rate: float = Field(20, gt=0, le=1e6, description="The scaled return of a win.")
