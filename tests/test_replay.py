import dataclasses

import numpy as np
import pytest
import torch
from conftest import CPU, SPEC, random_frames, record, valued, whole

from hibcg.learning.episode import Episode, Window, collate
from hibcg.learning.replay import Replay, ReplayOptions


def filled_replay(**options):
    replay = Replay(SPEC, ReplayOptions(**options), np.random.default_rng(0))
    episodes = record(random_frames(seed=0))
    for episode in episodes:
        replay.add(episode)
    return replay, episodes


@pytest.mark.parametrize("seed", range(5))
def test_the_learner_sees_exactly_what_was_recorded(seed):
    frames = random_frames(seed)
    batch = whole(record(frames))
    layout = batch.inputs.layout
    dense = {name: torch.as_tensor(values) for name, values in frames.items()}
    assert torch.equal(layout.alive, dense["alive"])
    assert torch.equal(batch.inputs.obs, layout.pack(dense["obs"]))
    assert torch.equal(batch.available, layout.pack(dense["available"]))
    assert torch.equal(batch.inputs.last_action, layout.pack(dense["actions"]))
    acted = layout.pack(batch.learned[..., None].expand(layout.shape))
    assert torch.equal(batch.action[acted], layout.pack(dense["actions"].roll(-1, 0))[acted])
    assert torch.equal(batch.reward[batch.learned], dense["reward"].roll(-1, 0)[batch.learned])
    assert torch.equal(batch.state[valued(batch)], dense["state"][valued(batch)])
    assert batch.learned.sum(0).tolist() == [9, 4, 6, 1]
    assert valued(batch).sum(0).tolist() == [10, 4, 7, 1]  # the first and third are truncated


def test_a_window_burns_in_and_bootstraps_unless_it_reaches_a_true_end():
    frames = random_frames(seed=0)
    episode = record(frames)[1]
    batch = collate([Window(episode, 1, 2, 3), Window(episode, 1, 2, 4)], SPEC, CPU)
    assert batch.learned.T.tolist() == [[False, True, False, False], [False, True, True, False]]
    assert valued(batch).T.tolist() == [[True, True, True, False]] * 2
    alive = frames["alive"][1:4, 1]
    for name in ("obs", "last_action"):
        seen = batch.inputs.layout.unpack(getattr(batch.inputs, name))[:3, 0].numpy()
        assert np.array_equal(
            seen[alive], frames["actions" if name == "last_action" else name][1:4, 1][alive]
        )


def test_windows_learn_every_step_equally_often():
    replay, episodes = filled_replay(batch_size=40_000, window=3, burn_in=2)
    counts = {id(episode): np.zeros(len(episode)) for episode in episodes}
    for episode, first, start, stop in replay.choose():
        assert first == max(start - 2, 0) and 1 <= stop - start <= 3
        counts[id(episode)][start:stop] += 1
    steps = np.concatenate(list(counts.values()))
    assert steps == pytest.approx(steps.mean(), rel=0.06)


def test_the_oldest_episodes_go_first():
    replay, _ = filled_replay(buffer_size=3, batch_size=3)
    assert sorted(window.stop for window in replay.choose()) == [1, 4, 6]


def test_the_reported_size_is_a_close_upper_bound():
    frames = random_frames(seed=0, lengths=(9,))
    frames["alive"][:], frames["obs"][:] = True, 1
    frames["reward"] = frames["reward"].repeat(SPEC.n_agents, -1)
    arrays = [part for part in dataclasses.astuple(record(frames)[0]) if isinstance(part, np.ndarray)]
    size = sum(part.__sizeof__() for part in arrays)
    assert size <= Episode.most_bytes(SPEC) <= 1.5 * size
