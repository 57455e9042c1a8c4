import numpy as np
import pytest

from hibcg.envs.planted import Planted


def mean_return(policy):
    env = Planted(Planted.Options(), 400)
    step, total = env.reset(range(400)), 0
    while not step.terminated.all():
        step = env.step(policy(step.obs[..., -4:], step.roles))
        total += step.reward.mean()
    return total


def test_hearing_the_scout_earns_everything_and_silence_half():
    def listen(sightings, teams):
        return ((teams[:, :, None] == teams[:, None]) @ sightings).argmax(-1)

    assert mean_return(listen) == pytest.approx(1)
    assert mean_return(lambda sightings, _: sightings.argmax(-1)) == pytest.approx(0.5, abs=0.015)


def test_teams_are_redrawn_and_shown_by_a_noisy_badge():
    step = Planted(Planted.Options(), 200).reset(range(200))
    assert (np.sort(step.roles) == [0, 0, 0, 1, 1, 1, 2, 2, 2]).all()
    assert len(np.unique(step.roles, axis=0)) > 150
    assert (step.obs[..., :3] - np.eye(3)[step.roles]).std() == pytest.approx(0.3, abs=0.02)
    assert (step.obs[..., -4:].sum((1, 2)) == 3).all()
