import numpy as np
import pytest
from conftest import curves, tiny

from hibcg.envs.planted import Planted

TASKS = [
    {"map_name": "teams"},
    {"map_name": "teams", "team_sizes": [6, 3, 1], "secret_period": 4},
    {"map_name": "bridge"},
    {"map_name": "solo"},
]


def mean_return(options, policy):
    env = Planted(options, 800)
    step, total = env.reset(range(800)), 0
    while not step.terminated.all():
        step = env.step(policy(step.obs[..., -4:], step.truth).argmax(-1))
        total += step.reward.mean()
    return total


@pytest.mark.parametrize(("task", "silent"), list(zip(TASKS, [0.5, 0.475, 0.5, 1], strict=True)))
def test_the_right_graph_earns_everything_and_silence_what_is_stated(task, silent):
    options = Planted.Options(**task)
    assert mean_return(options, lambda seen, truth: seen + truth @ seen) == pytest.approx(1)
    assert mean_return(options, lambda seen, _: seen) == pytest.approx(silent, abs=0.015)


def test_the_right_edges_lie_within_teams_or_between_roles_or_nowhere():
    teams, _, bridge, solo = (Planted(Planted.Options(**task), 50).reset(range(50)) for task in TASKS)
    assert (teams.truth.sum((1, 2)) == 6).all()
    assert (teams.roles[:, :, None] == teams.roles[:, None])[teams.truth].all()
    episode, receiver, sender = bridge.truth.nonzero()
    assert len(episode) == 6 * 50
    assert set(zip(bridge.roles[episode, receiver], bridge.roles[episode, sender], strict=True)) == {(1, 0)}
    assert not solo.truth.any()


def test_teams_are_redrawn_and_shown_by_a_noisy_badge():
    step = Planted(Planted.Options(), 200).reset(range(200))
    assert (np.sort(step.roles) == [0, 0, 0, 1, 1, 1, 2, 2, 2]).all()
    assert len(np.unique(step.roles, axis=0)) > 150
    assert (step.obs[..., :3] - np.eye(3)[step.roles]).std() == pytest.approx(0.3, abs=0.02)
    assert (step.obs[..., -4:].sum((1, 2)) == 3).all()


def test_a_secret_lasts_its_period():
    env = Planted(Planted.Options(secret_period=3), 50)
    env.reset(range(50))
    assert np.diff(env.secrets, axis=1).any((0, 2)).tolist() == [False, False, True, False, False, True]


def test_distractors_change_in_tests_only():
    plain, shifted = (curves(tiny(env_args={"test_distractor_scale": scale})) for scale in (1, 30))
    assert plain["loss"] == shifted["loss"]
    assert plain["message_rate"] != shifted["message_rate"]


def test_the_truth_never_reaches_the_learner(monkeypatch):
    honest, show = curves(tiny()), Planted._show

    def lie(env, reward):
        step = show(env, reward)
        step.roles, step.truth = 0 * step.roles, ~step.truth
        return step

    monkeypatch.setattr(Planted, "_show", lie)
    lied_to = curves(tiny())
    changed = {name for name in honest if honest[name] != lied_to[name]}
    assert changed == {"edge_precision", "edge_recall", "group_rand_index"}
