"""Small tasks whose right coordination graph is known."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from hibcg.envs.base import Spec, Step, VectorEnv

ROLE_BADGE = 2.0  # twice a team's badge, so that roles are what sets agents apart most
TeamSizes = Annotated[list[Annotated[int, Field(ge=1, le=128)]], Field(min_length=1, max_length=32)]


class Planted(VectorEnv):
    """Every agent must name a secret. Teams are redrawn each episode, and the best return is 1.

    `teams`: a team shares a secret, which only its scout sees. The right graph is scout -> team-mates.
    `bridge`: the same, but scouts and workers wear role badges, so the right edges run between the groups.
    `solo`: each agent sees a secret of its own. The right graph is empty.
    """

    class Options(BaseModel, extra="forbid"):
        map_name: Literal["teams", "bridge", "solo"] = Field("teams", description="The task.")
        n_teams: int = Field(3, ge=1, le=32, description="Teams.")
        team_size: int = Field(3, ge=1, le=128, description="Agents in a team, its scout included.")
        team_sizes: TeamSizes | None = Field(
            None, description="Unequal teams, such as `[6, 3, 1]`, in place of `n_teams` and `team_size`."
        )
        n_secrets: int = Field(4, ge=2, le=256, description="Possible secrets, and so actions.")
        secret_period: int = Field(1, ge=1, description="Steps that a secret lasts.")
        badge_noise: float = Field(0.3, ge=0, le=100, description="Deviation of the noise on badges.")
        n_distractors: int = Field(4, ge=0, le=1024, description="Inputs that are standard normal noise.")
        test_distractor_scale: float = Field(1.0, ge=0, le=1e3, description="Their deviation in tests.")
        episode_limit: int = Field(6, ge=1, le=10_000, description="Steps in an episode.")

        @property
        def sizes(self) -> list[int]:
            return self.team_sizes or [self.team_size] * self.n_teams

        @property
        def n_roles(self) -> int:
            return 2 if self.map_name == "bridge" else len(self.sizes)

    options: Options
    distractor_scale = 1.0

    def __init__(self, options: Options, size: int) -> None:
        super().__init__(options, size)
        # Each episode deals these places out to the agents.
        self.teams = np.repeat(np.arange(len(options.sizes)), options.sizes)
        scouts = np.diff(self.teams, prepend=-1) > 0
        self.badges, self.place_roles = np.eye(len(options.sizes))[self.teams], self.teams
        if options.map_name == "bridge":
            self.place_roles = (~scouts).astype(int)
            self.badges = np.hstack([ROLE_BADGE * np.eye(2)[self.place_roles], self.badges])
        # Whose secret each place must name.
        self.owners = np.arange(len(self.teams)) if options.map_name == "solo" else self.teams
        self.informed = np.diff(self.owners, prepend=-1) > 0
        self.spec = Spec(
            n_agents=len(self.teams),
            obs_dim=self.badges.shape[1] + options.n_distractors + options.n_secrets,
            state_dim=1,
            n_actions=options.n_secrets,
            episode_limit=options.episode_limit,
            individual_rewards=True,
        )

    def set_testing(self, testing: bool) -> None:
        self.distractor_scale = self.options.test_distractor_scale if testing else 1.0

    def reset(self, seeds: Sequence[int]) -> Step:
        episodes = zip(*map(self._draw, seeds), strict=True)
        places, self.secrets, self.obs = (np.stack(part) for part in episodes)
        owners, informed = self.owners[places], self.informed[places]
        self.truth = (owners[:, :, None] == owners[:, None]) & ~informed[:, :, None] & informed[:, None]
        self.roles, self.t = self.place_roles[places], 0
        return self._show(np.zeros(places.shape))

    def step(self, actions: np.ndarray) -> Step:
        right = actions == self.secrets[:, self.t]
        self.t += 1
        return self._show(right / self.spec.episode_limit)

    def _draw(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One episode's places [N], secrets [T + 1, N] and observations [T + 1, N, D]."""
        options, rng = self.options, np.random.default_rng(seed)
        steps, agents = self.spec.episode_limit + 1, self.spec.n_agents
        places = rng.permutation(agents)
        drawn = rng.integers(options.n_secrets, size=(steps, self.owners[-1] + 1))
        secrets = drawn[np.arange(steps) // options.secret_period][:, self.owners[places]]
        badges = rng.normal(self.badges[places], options.badge_noise, (steps, *self.badges.shape))
        distractors = rng.normal(0, self.distractor_scale, (steps, agents, options.n_distractors))
        sightings = np.eye(options.n_secrets)[secrets] * self.informed[places, None]
        return places, secrets, np.concatenate([badges, distractors, sightings], axis=-1, dtype=np.float32)

    def _show(self, reward: np.ndarray) -> Step:
        episodes, limit = len(reward), self.spec.episode_limit
        return Step(
            obs=self.obs[:, self.t],
            state=np.full((episodes, 1), 1 - self.t / limit, np.float32),
            available=np.ones((*reward.shape, self.spec.n_actions), bool),
            alive=np.ones(reward.shape, bool),
            reward=reward.astype(np.float32),
            terminated=np.full(episodes, self.t == limit),
            truncated=np.zeros(episodes, bool),
            roles=self.roles,
            truth=self.truth,
        )
