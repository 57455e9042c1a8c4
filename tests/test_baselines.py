import math

import numpy as np
import pytest
import torch
from conftest import update_of

from hibcg.comm import Layout, Sizes
from hibcg.comm.commformer import CommFormer
from hibcg.comm.expocomm import ExpoComm, RelayTalk
from hibcg.comm.magi import MAGI

DIM = 5


def built(method, agents, **options):
    return method(Sizes(DIM, agents, state_dim=2), method.Options(**options)).eval()


def everyone(steps, agents, episodes=1):
    return torch.randn(steps * episodes * agents, DIM), Layout(np.ones((steps, episodes, agents), bool))


def senders(comm, talk, layout, agent=0):
    """Whom an agent hears in each frame."""
    return [row.nonzero()[:, 0].tolist() for row in comm.graph(talk, layout)["adjacency"][:, 0, agent]]


@pytest.mark.parametrize(
    ("topology", "heard"), [("static", [[]] + [[1, 2, 4]] * 5), ("one_peer", [[], [1], [2], [4], [], [1]])]
)
def test_expocomm_reads_from_powers_of_two(topology, heard):
    comm, (inputs, layout) = built(ExpoComm, 8, topology=topology), everyone(6, 8)
    assert senders(comm, comm(inputs, layout), layout) == heard


@pytest.mark.parametrize("topology", ["static", "one_peer"])
def test_expocomm_carries_an_observation_one_hop_a_step_to_everyone(topology):
    comm, (inputs, layout) = built(ExpoComm, 8, topology=topology).double(), everyone(4, 8)
    inputs, nudged = inputs.double(), inputs.double()
    nudged[7] += 1
    reached = layout.unpack(comm(inputs, layout).features != comm(nudged, layout).features).any(-1)[:, 0]
    assert reached.sum(1).tolist() == {"static": [1, 4, 7, 8], "one_peer": [1, 2, 4, 8]}[topology]


def test_expocomms_contrast_by_hand():
    comm, (inputs, layout) = built(ExpoComm, 4, auxiliary="contrastive"), everyone(6, 4)

    def info_nce(messages):
        update = update_of(inputs, layout, td_loss=torch.tensor(3.0))
        return comm.losses(RelayTalk(inputs, None, messages, inputs), update)

    alike, by_step = (
        info_nce(torch.ones(6, 1, 4, 6)),
        info_nce(torch.eye(6)[:, None, None].expand(6, 1, 4, 6)),
    )
    assert alike.diagnostics["info_nce"] == pytest.approx(math.log(1 + 4))
    assert alike.penalties["loss_auxiliary"] == pytest.approx(0.1 * 3)
    assert by_step.diagnostics["info_nce"] < 1e-4
    assert by_step.penalties["loss_auxiliary"] == pytest.approx(0.1 * 3 * by_step.diagnostics["info_nce"])


def test_expocomm_predicts_its_own_frames_state():
    comm, (inputs, layout) = built(ExpoComm, 3), everyone(2, 3, episodes=2)
    state, talk = torch.randn(2, 2, 2), comm(inputs, layout)
    expected = 0.1 * (comm.predict(talk.messages) - state[:, :, None]).square().mean()
    losses = comm.losses(talk, update_of(inputs, layout, state=state))
    torch.testing.assert_close(losses.penalties["loss_auxiliary"], expected)


def test_commformer_keeps_its_best_senders_whatever_it_observes():
    comm, (inputs, layout) = built(CommFormer, 6), everyone(3, 6)
    comm.logits.data[0] = torch.tensor([9.0, 1, 5, 2, 4, 3])
    assert senders(comm, comm(inputs, layout), layout) == [[2, 4]] * 3
    tried = [senders(comm, comm.train()(inputs, layout), layout)[0] for _ in range(40)]
    assert {len(chosen) for chosen in tried} == {2}
    assert len(set(map(tuple, tried))) > 2


def test_magis_structure_kl_is_zero_for_uniform_attention_and_log_n_when_muted():
    comm, (inputs, layout) = built(MAGI, 4, layers=1, beta=1), everyone(2, 4)
    comm.scorers[0].weight.data.zero_()
    for mute, nats in ((False, 0), (True, math.log(4))):
        losses = comm.losses(comm(inputs, layout, mute=mute), update_of(inputs, layout))
        assert losses.penalties["loss_aib"].item() == pytest.approx(nats, abs=1e-6)


def test_magis_draws_average_to_its_attention():
    comm, (inputs, layout) = built(MAGI, 4, layers=1), everyone(1, 4, episodes=4000)
    inputs = 3 * inputs[:4].repeat(4000, 1)
    drawn, mean = (comm.train(training)(inputs, layout).adjacency[0].mean(0) for training in (True, False))
    torch.testing.assert_close(drawn, mean, atol=0.02, rtol=0)
