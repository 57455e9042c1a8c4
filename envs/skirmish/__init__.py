"""Skirmish: a batched battle simulator with SMAC's observations, state, actions and reward."""

from typing import TYPE_CHECKING, Any

from hibcg.envs.skirmish.env import Skirmish

if TYPE_CHECKING:
    from hibcg.envs.skirmish.parallel import ParallelSkirmish


def parallel_env(render_mode: str | None = None, **options: Any) -> ParallelSkirmish:
    """One battle as a PettingZoo environment. The keywords are those of `Skirmish.Options`."""
    from hibcg.envs.skirmish.parallel import ParallelSkirmish  # training needs no PettingZoo

    return ParallelSkirmish(Skirmish.Options(**options), render_mode)


__all__ = ["Skirmish", "parallel_env"]
