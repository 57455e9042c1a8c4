"""HIBCG's options."""

from typing import Literal

from pydantic import Field

from hibcg.comm.priors import PriorOptions


class HIBCGOptions(PriorOptions):
    aib: bool = Field(True, description="Encode edges. If false, every layer gates GACG's first graph.")
    xib: bool = Field(True, description="Encode messages as Gaussians. If false, they are sent as they are.")
    layers: int = Field(2, ge=1, le=8, description="Graph layers.")
    message_dim: int = Field(16, ge=1, le=4096, description="Width of node features and messages.")
    message_ratio: float | None = Field(
        None, gt=0, le=16, description="If set, that width as a share of the observation's instead."
    )
    edge_rank: int = Field(8, ge=1, le=256, description="Width of the projections that score pairs.")
    addresses: bool = Field(
        True,
        description="Edge encoders also see a linear embedding of the observation, which is theirs alone.",
    )
    gate_temperature: float = Field(0.5, ge=1e-3, description="Temperature of the edges' sigmoid.")
    gate_threshold: float = Field(0.6, gt=0.5, lt=1, description="An edge is on above this gate value.")
    gate_noise: bool = Field(False, description="Add Gumbel noise to the gate in training.")
    group_max: int = Field(8, ge=2, le=64, description="The most groups that `group_num=auto` tries.")
    group_window: int = Field(10, ge=1, le=1000, description="Observations that the divider sees.")
    group_centred: bool = Field(
        True, description="Centroids see how agents differ from their team, not what changes for all at once."
    )
    group_loss: Literal["obs", "q"] = Field(
        "obs", description="Groups should be close in their next observations, or in their Q-vectors."
    )
    group_weight: float = Field(0.1, ge=0, description="Weight of the group loss.")
    group_floor: float = Field(
        0.25, ge=0, le=1, description="A group is penalised below this fraction of an equal share."
    )
    aib_weight: float = Field(
        3e-4, ge=0, description="Price of the mean KL of an edge. 0 lifts the budget too."
    )
    aib_budget: float | None = Field(
        1.5, gt=0, description="Most nats an edge in each block and layer. Null sets no limit."
    )
    xib_weight: float = Field(1e-4, ge=0, description="The same for a dimension of a message.")
    xib_budget: float | None = Field(
        1.0, gt=0, description="Most nats a dimension in each agent's message. Null sets no limit."
    )
    bandwidth: float | None = Field(
        None,
        gt=0,
        description="Most nats an agent a step, for its edges and message together. "
        "If set, one water level replaces the two prices and budgets.",
    )
    dual_lr: float = Field(
        0.01, gt=0, le=1, description="Step of dual ascent on the log-weights; tripled for `bandwidth`."
    )
    edge_delay: int = Field(
        20_000, ge=0, description="Environment steps before edges learn and budgets begin."
    )
    price_delay: int = Field(200_000, ge=0, description="Environment steps before prices begin too.")
    warmup: int = Field(
        10_000, ge=0, description="Environment steps over which budgets, and prices, ramp up."
    )
