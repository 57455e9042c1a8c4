from dataclasses import replace

import numpy as np
import pytest

from hibcg.envs.base import EnvError, Spec, Step
from hibcg.envs.contract import check_step

SPEC = Spec(n_agents=3, obs_dim=4, state_dim=5, n_actions=6, episode_limit=9, individual_rewards=True)
BOTH = np.ones(2, bool)


@pytest.fixture
def step():
    return Step(
        obs=np.zeros((2, 3, 4), np.float32),
        state=np.zeros((2, 5), np.float32),
        available=np.ones((2, 3, 6), bool),
        alive=np.ones((2, 3), bool),
        reward=np.zeros((2, 3), np.float32),
        terminated=np.zeros(2, bool),
        truncated=np.zeros(2, bool),
    )


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("obs", np.zeros((2, 3, 7)), r"`obs` has shape \(2, 3, 7\); expected \(2, 3, 4\): episodes, agents"),
        ("reward", np.zeros((2, 1)), r"`reward` has shape \(2, 1\); expected \(2, 3\)"),
        ("alive", np.ones((2, 3), int), "`alive` holds int64; expected bool"),
        ("terminated", [False, False], "`terminated` is a list; expected a NumPy array"),
    ],
)
def test_a_wrong_layout_is_named(step, field, value, message):
    with pytest.raises(EnvError, match=message):
        check_step(replace(step, **{field: value}), SPEC, BOTH)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("obs", np.nan, "Agent 2 has nan in `obs`; expected finite"),
        ("reward", np.inf, "Agent 2 has inf in `reward`"),
        ("state", np.nan, "The environment has nan in `state`"),
        ("available", False, "Agent 2 is alive but `available`.*expected at least one action"),
    ],
)
def test_a_wrong_value_is_named_unless_its_episode_is_not_read(step, field, value, message):
    getattr(step, field)[1, 2] = value
    with pytest.raises(EnvError, match=message):
        check_step(step, SPEC, BOTH)
    check_step(step, SPEC, np.array([True, False]))
    check_step(replace(step, dropped=np.array([False, True])), SPEC, BOTH)


def test_the_dead_and_the_finished_need_no_action(step):
    step.alive[0, 1], step.obs[0, 1], step.available[0, 1] = False, np.nan, False
    step.terminated[1], step.available[1] = True, False
    check_step(step, SPEC, BOTH)
