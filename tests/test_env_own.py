import numpy as np
import pytest
from fakes.play import opened, play
from pydantic import ValidationError

from hibcg.envs.base import EnvError, Spec
from hibcg.envs.gymma import Gymma
from hibcg.envs.pettingzoo import PettingZoo

SHIFTS = "fakes.own:Shifts"


@pytest.fixture(scope="module")
def shifts():
    with opened(PettingZoo, key=SHIFTS, time_limit=9) as env:
        assert env.spec == Spec(3, 4, 12, 6, 9, individual_rewards=True)
        return play(env, [0], np.array([1, 2, 5]))


def test_images_and_dicts_are_flattened_and_padded_and_stand_in_for_the_state(shifts):
    assert np.allclose(shifts[1].obs[0], [[0.2] * 4, [1, 7, 0, 0], [0] * 4])
    assert shifts[3].obs[0, 2].tolist() == [0, 1, 3, 0]
    assert np.array_equal(shifts[1].state[0], shifts[1].obs.ravel())


def test_masks_come_from_sizes_observations_and_infos(shifts):
    assert shifts[0].available[0, :2].tolist() == [[1, 1, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0]]
    assert shifts[3].available[0, 2].tolist() == [0, 1, 0, 0, 0, 1]


def test_agents_die_and_join_and_the_survivors_of_a_timeout_stay_alive(shifts):
    assert [step.alive[0].tolist() for step in shifts] == [
        [1, 1, 0],
        [1, 1, 0],
        [0, 1, 0],
        [0, 1, 1],
        [0, 1, 1],
    ]
    assert shifts[-1].truncated[0] and not shifts[-1].terminated[0]
    assert shifts[-1].stats == {"score": [3]}


def test_actions_are_translated_and_a_dying_agent_keeps_its_reward(shifts):
    assert [step.reward[0].tolist() for step in shifts[2:]] == [[6, 2, 0], [0, 2, 0], [0, 2, 1 + 2]]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("shape", "Agent masked has 3 values in `obs`; expected 2"),
        ("key", "Agent masked has an unreadable `obs`.*expected Dict"),
        ("absent", "Agent masked is in `agents` but has no `obs`"),
        ("nan", "Agent masked has nan in `obs`; expected finite"),
        ("reward", "Agent masked has inf in `reward`; expected finite"),
        ("mask", "Agent masked is alive but `available`.*expected at least one action"),
        ("short mask", "Agent masked has 1 values in `action_mask`; expected 3"),
        ("stranger", "Agent gatecrasher .* `possible_agents`"),
    ],
)
def test_a_broken_contract_names_the_agent(fault, message):
    with (
        opened(PettingZoo, key=SHIFTS, kwargs={"fault": fault}) as env,
        pytest.raises(EnvError, match=message),
    ):
        play(env, [0])


def test_a_worker_is_not_restarted_for_a_broken_contract():
    with (
        opened(PettingZoo, key=SHIFTS, kwargs={"fault": "shape"}, workers=1) as env,
        pytest.raises(EnvError, match=r"^Agent masked has 3 values"),
    ):
        play(env, [0])


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (PettingZoo, {"kwargs": {"continuous_actions": True}}, "Agent agent_0 .* Box.*continuous actions"),
        (PettingZoo, {"key": "mpe2.simple_spread_v4:env"}, "expected a ParallelEnv"),
        (PettingZoo, {"key": "nowhere:build"}, "No module named 'nowhere'.*install"),
        (PettingZoo, {"key": "fakes.own:Shift"}, "no attribute 'Shift'"),
        (PettingZoo, {"key": SHIFTS, "kwargs": {"falt": 1}}, "could not be built.*'falt'"),
        (Gymma, {"key": "nowhere:Thing-v0"}, "No module named 'nowhere'"),
        (Gymma, {"key": "fakes.own:Pairs-v0"}, "Did you mean: `Pair`"),
        (Gymma, {"key": "CartPole-v1"}, "expected a Tuple"),
    ],
)
def test_an_unusable_environment_is_refused_when_built(env, options, message):
    with pytest.raises(EnvError, match=message):
        opened(env, **options)


@pytest.mark.parametrize(
    ("env", "key", "advice"),
    [(PettingZoo, "simple_spread", "module:callable"), (Gymma, "pz-mpe-simple-spread-v3", "=pettingzoo")],
)
def test_a_key_in_the_wrong_form_is_refused(env, key, advice):
    with pytest.raises(ValidationError, match=advice):
        env.Options(key=key)


def test_gymma_takes_a_team_reward_and_ends_when_every_agent_is_done():
    with opened(Gymma, key="fakes.own:Pair-v0", time_limit=3) as env:
        steps = play(env, [0])
    assert not env.spec.individual_rewards
    assert [step.reward.tolist() for step in steps] == [[[0]], [[1]], [[1]], [[1]]]
    assert steps[-1].terminated[0] and not steps[-1].truncated[0]
    assert steps[-1].stats == {"steps": [3]}


@pytest.mark.parametrize(
    ("env_class", "options", "sizes"),
    [
        (PettingZoo, {"key": "mpe2.simple_spread_v4:parallel_env"}, (3, 18, 54, 5, 25)),
        (PettingZoo, {"key": "mpe2.simple_speaker_listener_v4:parallel_env"}, (2, 11, 14, 5, 25)),
        (Gymma, {"key": "lbforaging:Foraging-8x8-2p-3f-v3", "time_limit": 20}, (2, 15, 30, 6, 20)),
        (Gymma, {"key": "rware:rware-tiny-2ag-v2", "time_limit": 20}, (2, 71, 142, 5, 20)),
    ],
)
def test_real_environments_follow_their_seeds_until_time_runs_out(env_class, options, sizes):
    with opened(env_class, 3, **options) as env:
        steps = play(env, [1, 2, 1])
    assert env.spec == Spec(*sizes, individual_rewards=True)
    assert len(steps) == env.spec.episode_limit + 1
    assert steps[-1].truncated.all() and steps[-1].alive.all()
    first, other, again = steps[0].obs
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_combined_arms_is_played_until_a_side_is_wiped_out():
    kwargs = {"map_size": 16, "max_cycles": 5000}
    with opened(PettingZoo, key="magent2.environments.combined_arms_v6:parallel_env", kwargs=kwargs) as env:
        first, *_, late, last = play(env, [2])
    assert set(first.available[0].sum(-1)) == {9, 25}
    assert first.state.any() and first.alive.all()
    assert 0 < late.alive.sum() < env.spec.n_agents
    assert last.terminated[0]
