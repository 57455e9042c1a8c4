"""Small tasks whose right coordination graph is known."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from hibcg.envs.base import Spec, Step, VectorEnv


class Planted(VectorEnv):
    """`teams`: every agent must name its team's secret, which only the team's scout sees.

    Teams are redrawn each episode and secrets each step. The right graph is scout -> team-mates.
    The best return is 1.
    """

    class Options(BaseModel, extra="forbid"):
        map_name: Literal["teams"] = Field("teams", description="The task.")
        n_teams: int = Field(3, ge=1, le=32, description="Teams.")
        team_size: int = Field(3, ge=1, le=128, description="Agents in a team, its scout included.")
        n_secrets: int = Field(4, ge=2, le=256, description="Possible secrets, and so actions.")
        badge_noise: float = Field(0.3, ge=0, le=100, description="Deviation of the noise on a team's badge.")
        n_distractors: int = Field(4, ge=0, le=1024, description="Inputs that are standard normal noise.")
        episode_limit: int = Field(6, ge=1, le=10_000, description="Steps in an episode.")

        @property
        def n_roles(self) -> int:
            return self.n_teams

    options: Options

    def __init__(self, options: Options, size: int) -> None:
        super().__init__(options, size)
        self.spec = Spec(
            n_agents=options.n_teams * options.team_size,
            obs_dim=options.n_teams + options.n_distractors + options.n_secrets,
            state_dim=1,
            n_actions=options.n_secrets,
            episode_limit=options.episode_limit,
            individual_rewards=True,
        )

    def reset(self, seeds: Sequence[int]) -> Step:
        episodes = zip(*map(self._draw, seeds), strict=True)
        self.teams, self.secrets, self.obs = (np.stack(part) for part in episodes)
        self.t = 0
        return self._show(np.zeros(self.teams.shape))

    def step(self, actions: np.ndarray) -> Step:
        right = actions == self.secrets[:, self.t]
        self.t += 1
        return self._show(right / self.spec.episode_limit)

    def _draw(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One episode's teams [N], secrets [T + 1, N] and observations [T + 1, N, D]."""
        options, rng = self.options, np.random.default_rng(seed)
        steps, agents = self.spec.episode_limit + 1, self.spec.n_agents
        teams, ranks = np.divmod(rng.permutation(agents), options.team_size)
        secrets = rng.integers(options.n_secrets, size=(steps, options.n_teams))[:, teams]
        badges = rng.normal(
            np.eye(options.n_teams)[teams], options.badge_noise, (steps, agents, options.n_teams)
        )
        distractors = rng.normal(size=(steps, agents, options.n_distractors))
        sightings = np.eye(options.n_secrets)[secrets] * (ranks == 0)[:, None]
        return teams, secrets, np.concatenate([badges, distractors, sightings], axis=-1, dtype=np.float32)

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
            roles=self.teams,
        )
