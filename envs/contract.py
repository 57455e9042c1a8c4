"""Checks that an environment keeps the promises of its `Spec`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hibcg.envs.base import EnvError, Spec, Step


def check_step(step: Step, spec: Spec, running: np.ndarray, agents: Sequence[str] = ()) -> None:
    """Raise an `EnvError` for a wrong shape, a NaN or infinity, or a living agent without an action.

    `running` [B] marks the episodes that had not ended before this step: all of them, after a reset.
    `agents` are names for the messages, in place of indices.
    """
    _check_layout(step, spec, len(running))
    if step.dropped is not None:
        running = running & ~step.dropped
    living = step.alive & running[:, None]

    def culprit(faults: np.ndarray) -> str:
        agent = np.argwhere(faults)[0, 1]
        return f"Agent {agents[agent] if agents else agent}"

    for field, values, read, per_agent in (
        ("obs", step.obs, living[..., None], True),
        ("reward", step.reward, running[:, None], spec.individual_rewards),
        ("state", step.state, running[:, None], False),
    ):
        finite = np.isfinite(values)
        if not finite.all() and (faults := read & ~finite).any():
            owner = culprit(faults) if per_agent else "The environment"
            raise EnvError(f"{owner} has {values[faults][0]} in `{field}`; expected finite numbers.")

    stuck = living & ~step.terminated[:, None] & ~step.available.any(axis=-1)
    if stuck.any():
        raise EnvError(
            f"{culprit(stuck)} is alive but `available`, its action mask, allows nothing; "
            "expected at least one action. Offer a no-op."
        )


def as_vector(value: Any, size: int, owner: str, field: str) -> np.ndarray:
    """`value` as `size` float32 numbers. For parts of a step that could not be stacked if they were wrong."""
    vector = np.asarray(value, np.float32).ravel()
    if vector.size != size:
        raise EnvError(f"{owner} has {vector.size} values in `{field}`; expected {size}.")
    return vector


def _check_layout(step: Step, spec: Spec, episodes: int) -> None:
    batch = {"episodes": episodes}
    team = {**batch, "agents": spec.n_agents}
    layout: dict[str, tuple[dict[str, int], type]] = {
        "obs": ({**team, "obs_dim": spec.obs_dim}, np.floating),
        "state": ({**batch, "state_dim": spec.state_dim}, np.floating),
        "available": ({**team, "n_actions": spec.n_actions}, np.bool_),
        "alive": (team, np.bool_),
        "reward": (team if spec.individual_rewards else {**batch, "team": 1}, np.floating),
        "terminated": (batch, np.bool_),
        "truncated": (batch, np.bool_),
    }
    for field, (axes, kind) in layout.items():
        values, shape = getattr(step, field), tuple(axes.values())
        if not isinstance(values, np.ndarray):
            raise EnvError(f"`{field}` is a {type(values).__name__}; expected a NumPy array.")
        if values.shape != shape:
            raise EnvError(f"`{field}` has shape {values.shape}; expected {shape}: {', '.join(axes)}.")
        if not issubclass(values.dtype.type, kind):
            raise EnvError(f"`{field}` holds {values.dtype}; expected {kind.__name__} values.")
