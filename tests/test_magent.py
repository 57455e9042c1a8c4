import numpy as np
import pytest
from conftest import CPU, whole
from magent2.environments import battle_v4

from hibcg.configs.loader import load_config
from hibcg.envs.magent import ATTACKS, MOVES, Battle, chase
from hibcg.runners.build import build_controller, build_env
from hibcg.runners.episodes import EpisodeRunner

STAND, EAST = 6, 17


def play(env, policy, seeds=range(6)):
    step, returns, steps = env.reset(seeds), 0, 0
    while not (step.terminated | step.truncated).all():
        actions = np.zeros(step.alive.shape, int)
        for b in np.flatnonzero(~step.terminated):
            actions[b, step.alive[b]] = policy(env.fields[b])
        step = env.step(actions)
        returns, steps = returns + step.reward.mean(1), steps + 1
    return step, returns, steps


def chasing(field):
    return chase(field.allies, field.enemies)


@pytest.mark.parametrize(("agents", "size"), [(36, 32), (64, 40), (100, 50)])
def test_battle_agrees_with_magent2s_own_wrapper(agents, size):
    ours, theirs = (
        Battle(Battle.Options(map_name=f"battle_{agents}"), 1),
        battle_v4.parallel_env(map_size=size),
    )
    step, field = ours.reset([3]), ours.fields[0]
    views, _ = theirs.reset(seed=3)
    theirs.team_sizes = [agents, agents]  # its reset counts the teams before it has placed them
    assert (ours.spec.n_agents, ours.spec.obs_dim, ours.spec.episode_limit) == (agents, 338, 200)
    for _ in range(12):
        red = [f"red_{agent}" for agent in field.living]
        blue = [name for name in theirs.agents if name.startswith("blue")]
        raw = np.stack([views[name] for name in red])
        expected = (raw[..., [2, 4]] - raw[..., :1]).reshape(len(red), -1)
        assert step.obs[step.alive] == pytest.approx(expected, abs=5e-4)

        actions, moves = np.zeros((1, agents), int), chasing(field)
        actions[step.alive] = moves
        replies = chase(field.enemies, field.allies)
        views, rewards, *_ = theirs.step(dict(zip(red + blue, [*moves, *replies], strict=True)))
        acted = step.alive.copy()
        step = ours.step(actions)
        assert step.reward[acted] == pytest.approx([rewards[name] for name in red])
    assert 0 < step.stats["dead_allies"][0] < agents


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (lambda field: STAND, -0.23),
        (lambda field: EAST, 0.53),
        (lambda field: np.where(chasing(field) < len(MOVES), STAND, chasing(field)), 2.84),
        (chasing, 5.17),
    ],
)
def test_fixed_policies_earn_their_known_returns(policy, expected):
    _, returns, _ = play(Battle(Battle.Options(), 6), policy)
    assert returns.mean() == pytest.approx(expected, abs=0.25)


def test_the_opponent_attacks_neighbours_and_closes_in_on_the_rest():
    hunters = np.array([[4, 4], [5, 3], [0, 5]], np.int32)
    attack, *moves = chase(hunters, np.array([[20, 20], [5, 5]], np.int32))
    assert ATTACKS[attack - len(MOVES)].tolist() == [1, 1]
    assert MOVES[moves].tolist() == [[0, 1], [2, 0]]


def test_a_wipe_out_terminates_and_the_time_limit_truncates():
    step, _, steps = play(Battle(Battle.Options(), 1), lambda field: STAND, [0])
    assert (step.terminated[0], step.truncated[0], step.stats["dead_allies"][0]) == (True, False, 36)
    step, _, steps = play(Battle(Battle.Options(opponent="random"), 1), lambda field: STAND, [0])
    assert (step.terminated[0], step.truncated[0], steps) == (False, True, 200)


def test_an_episode_depends_on_its_seed_alone():
    env = Battle(Battle.Options(map_name="battle_10", opponent_noise=0.3), 3)
    first, again = (play(env, chasing, seeds)[1] for seeds in ([1, 2, 3], [3, 1]))
    assert again.tolist() == first[[2, 0]].tolist()
    assert len(set(first)) == 3


def test_replay_returns_the_views_that_agents_acted_on():
    config = load_config("qmix", "magent", {"env_args.map_name": "battle_16", "batch_size_run": 2})
    env, seen = build_env(config), []
    controller = build_controller(config, env.spec)
    controller.register_forward_pre_hook(lambda _, args: seen.append(args[0].layout.unpack(args[0].obs)[0]))
    _, episodes = EpisodeRunner(env, controller, config, CPU).explore([0, 1], epsilon=1)
    inputs = whole(episodes, env.spec).inputs
    assert np.array_equal(inputs.layout.unpack(inputs.obs)[: len(seen)], np.stack(seen))
    assert len(np.unique(inputs.obs)) > 10
    assert (inputs.obs != 0).sum(1).max() <= env.spec.obs_nonzero
