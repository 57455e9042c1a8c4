"""Real learning under the default settings."""

import numpy as np
import pytest

from hibcg.analysis.dumps import load_dump
from hibcg.runners import evaluate, train


def share(run, mute=False):
    return evaluate(run, episodes=300, mute=mute)["return_mean"]


def test_hibcg_learns_to_listen_to_its_scouts():
    run = train("hibcg", "planted", seed=1, t_max=20_000, threads=1)
    assert share(run) >= 0.9
    assert share(run, mute=True) == pytest.approx(0.5, abs=0.05)
    dump = load_dump(run)
    same_team = dump["roles"][..., None] == dump["roles"][..., None, :]
    assert same_team[np.any(dump["adjacency"], axis=2)].mean() >= 0.9


@pytest.mark.slow
def test_qmix_cannot_pass_half_on_teams():
    assert share(train("qmix", "planted", seed=1)) == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_hibcg_learns_battle_36():
    assert evaluate(train("hibcg", "magent", seed=1), episodes=32)["return_mean"] >= 2.0
