"""Every top-level key. Options that belong to a component are declared beside it and composed here."""

import secrets
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from hibcg.comm.priors import PriorOptions
from hibcg.configs.components import component_class
from hibcg.learning.agent import AgentOptions
from hibcg.learning.learner import LearnerOptions
from hibcg.learning.replay import ReplayOptions


class RunOptions(BaseModel, extra="forbid"):
    name: str = Field("hibcg", min_length=1, max_length=100, description="Names the run's folder.")
    seed: int = Field(
        default_factory=lambda: secrets.randbelow(2**31), ge=0, lt=2**32, description="Drawn when not given."
    )
    recipe: Literal["fast", "paper"] = Field(
        "fast", description="`fast` is the best result per minute; `paper` is the published settings."
    )
    env: str = Field("planted", description="The environment.")
    env_args: dict[str, Any] = Field({}, description="Its options.")
    comm: str = Field("hibcg", description="The communication module.")
    comm_args: dict[str, Any] = Field({}, description="Its options.")
    agent: str = Field("rnn", description="The agent network.")
    agent_args: dict[str, Any] = Field({}, description="Its options.")
    mixer: str = Field("qmix", description="The mixer.")
    mixer_args: dict[str, Any] = Field({}, description="Its options.")
    regularizer: str = Field("none", description="A bottleneck before the Q head, and its penalty.")
    regularizer_args: dict[str, Any] = Field({}, description="Its options.")
    mute: bool = Field(False, description="Train and test with every edge cut.")
    common_reward: bool = Field(True, description="Learn on the team's reward rather than each agent's own.")
    reward_scalarisation: Literal["sum", "mean"] = Field(
        "sum", description="How individual rewards make the team's."
    )
    t_max: int = Field(2_000_000, ge=1, description="Environment steps to train for.")
    batch_size_run: int = Field(8, ge=1, le=4096, description="Episodes that are played side by side.")
    replay_ratio: float = Field(16.0, gt=0, le=1e6, description="Steps learned on for each step collected.")
    epsilon_start: float = Field(1.0, ge=0, le=1, description="First chance of a random action.")
    epsilon_finish: float = Field(0.05, ge=0, le=1, description="Final chance of a random action.")
    epsilon_anneal_time: int = Field(50_000, ge=1, description="Steps from the first to the final.")
    test_interval: int = Field(20_000, ge=1, description="Steps between tests.")
    test_nepisode: int = Field(32, ge=1, le=100_000, description="Episodes in a test.")
    dump_episodes: int = Field(4, ge=1, description="Most test episodes in a graph dump.")
    log_interval: int = Field(5000, ge=1, description="Steps between records of the training metrics.")
    save_model_interval: int = Field(50_000, ge=1, description="Steps between checkpoints.")
    checkpoint_replay: bool = Field(
        True, description="Checkpoints hold the replay. false: they are small, and resuming is inexact."
    )
    local_results_path: str = Field("results", min_length=1, description="The folder that runs go under.")
    use_tensorboard: bool = Field(False, description="Also write the metrics for TensorBoard.")
    use_wandb: bool = Field(False, description="Also log the metrics with Weights & Biases.")
    wandb_mode: Literal["offline", "online"] = Field("offline", description="Offline runs are synced later.")
    wandb_team: str | None = Field(None, description="W&B's entity. Null is your default one.")
    wandb_project: str = Field("hibcg", min_length=1, description="W&B's project.")
    observers: dict[
        Literal["file", "gcs", "mongo", "s3", "slack", "sql", "telegram", "tinydb"], dict[str, Any] | bool
    ] = Field({}, description="More of sacred's observers, each with its arguments.")
    use_cuda: bool | None = Field(None, description="Null uses a GPU if there is one.")
    threads: int | None = Field(None, ge=1, le=1024, description="Null uses the available cores, up to 8.")


class Config(PriorOptions, AgentOptions, LearnerOptions, ReplayOptions, RunOptions):
    """A whole run. Make one with `hibcg.configs.loader.load_config`."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.buffer_size < max(self.batch_size, self.batch_size_run):
            raise ValueError(
                f"buffer_size={self.buffer_size} must be at least batch_size ({self.batch_size}) "
                f"and batch_size_run ({self.batch_size_run})"
            )
        if self.burn_in and self.window is None:
            raise ValueError(f"burn_in={self.burn_in} applies only to windows: set window, or burn_in=0")
        if not self.common_reward and not self.component("mixer").per_agent:
            raise ValueError(f"mixer={self.mixer} needs a team reward: set common_reward=true or mixer=none")
        return self

    @property
    def scenario(self) -> str:
        """The map or its file's name, or the key or name of an environment that has none."""
        args = self.env_args
        return Path(str(args["map_name"])).stem if "map_name" in args else str(args.get("key", self.env))

    def component(self, kind: str) -> Any:
        """The class that the key `kind` names."""
        return component_class(kind, getattr(self, kind))

    def options(self, kind: str) -> Any:
        """That class's options: those under `<kind>_args`, and those that are top-level keys."""
        model = self.component(kind).Options
        shared = {key: getattr(self, key) for key in shared_keys(kind, model)}
        return model(**shared, **getattr(self, f"{kind}_args"))


def shared_keys(kind: str, model: type[BaseModel]) -> set[str]:
    """The options of a component that are set at the top level. An environment has none."""
    return set() if kind == "env" else model.model_fields.keys() & Config.model_fields.keys()
