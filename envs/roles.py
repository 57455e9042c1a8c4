"""Shows agents' roles to a method that takes its groups from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hibcg.envs.base import EnvError, Step, VectorEnv


class WithRoles(VectorEnv):
    """Ends each observation with a one-hot of the agent's role, out of `count`."""

    def __init__(self, env: VectorEnv, count: int) -> None:
        super().__init__(env.options, env.size)
        self.env, self.count, spec = env, count, env.spec
        nonzero = (spec.obs_nonzero or spec.obs_dim) + 1
        self.spec = replace(spec, obs_dim=spec.obs_dim + count, obs_nonzero=nonzero)

    def reset(self, seeds: Sequence[int]) -> Step:
        return self._show(self.env.reset(seeds))

    def step(self, actions: np.ndarray) -> Step:
        return self._show(self.env.step(actions))

    def set_testing(self, testing: bool) -> None:
        self.env.set_testing(testing)

    def render(self, episode: int = 0) -> np.ndarray | None:
        return self.env.render(episode)

    def versions(self) -> dict[str, str]:
        return self.env.versions()

    def close(self) -> None:
        self.env.close()

    def _show(self, step: Step) -> Step:
        if step.roles is None:
            raise EnvError("this environment gives no roles: set group_source=centroids.")
        if step.roles.max() >= self.count:
            raise EnvError(f"there are more roles than groups: set group_num={step.roles.max() + 1}.")
        one_hot = step.roles[..., None] == np.arange(self.count)
        return replace(step, obs=np.concatenate([step.obs, one_hot], axis=-1, dtype=np.float32))
