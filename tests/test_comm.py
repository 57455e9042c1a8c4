import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from conftest import update_of
from torch.nn.utils.rnn import pack_padded_sequence

from hibcg.comm import HIBCG, Layout, Sizes
from hibcg.comm.blocks import block_sums
from hibcg.comm.edges import Convolution, FirstGraph, Moments, gate
from hibcg.comm.priors import MatchedPrior, Prior, PriorOptions
from hibcg.information import gaussian_kl

OBS_DIM, AGENTS = 7, 6


def conversation(mute=False, **options):
    torch.manual_seed(0)
    comm = HIBCG(Sizes(OBS_DIM, AGENTS), HIBCG.Options(**options)).eval()
    layout = Layout(np.random.default_rng(0).random((5, 4, AGENTS)) < 0.8)
    obs = torch.randn(len(layout.cells), OBS_DIM)
    return comm, layout, obs, comm(obs, layout, mute=mute)


def test_layout_packs_as_torch_does_and_back():
    lengths = torch.tensor([[2, 5, 3], [4, 1, 6]])
    alive = torch.arange(6)[:, None, None] < lengths
    layout, values = Layout(alive.numpy()), torch.randn(6, 2, 3, 4) * alive[..., None]
    packed = pack_padded_sequence(values.flatten(1, 2), lengths.flatten(), enforce_sorted=False)
    assert torch.equal(layout.pack(values), packed.data)
    assert layout.sizes == packed.batch_sizes.tolist()
    assert torch.equal(layout.unpack(packed.data), values)
    assert torch.equal(layout.to_frames(packed.data), values[alive.any(-1)])
    assert torch.equal(layout.to_rows(layout.to_frames(packed.data)), packed.data)


@pytest.mark.parametrize(
    "options", [{}, {"prior": "group"}, {"prior": "flat"}, {"edge_units": "absolute", "group_num": 3}]
)
def test_block_terms_sum_to_the_total(options):
    comm, layout, obs, talk = conversation(**options)
    total, pairs = 0, layout.pairs > 0
    for edges, *by_block in zip(talk.edges, comm.prior.scales, *comm.prior.units(), strict=True):
        scale, mean_unit, deviation_unit = (
            (talk.members @ part @ talk.members.mT)[pairs] for part in by_block
        )
        log_var = (edges.spread[..., :1] + edges.spread[..., 1:].mT)[pairs] + 2 * deviation_unit.log()
        torch.testing.assert_close(edges.deviation(talk.members, by_block[2])[pairs], (log_var / 2).exp())
        total += gaussian_kl(edges.mean[pairs] * mean_unit, log_var, scale).sum()
    counts = block_sums(layout.pairs, talk.members)[:, None]
    block_kl = comm.graph(talk, layout)["block_kl"]
    torch.testing.assert_close((block_kl * counts).nansum(), total)
    assert torch.equal(block_kl.isnan(), (counts == 0).expand_as(block_kl))

    losses = comm.losses(talk, update_of(obs, layout))
    parts = losses.diagnostics["loss_aib_intra"] + losses.diagnostics["loss_aib_cross"]
    torch.testing.assert_close(parts, losses.penalties["loss_aib"], rtol=1e-5, atol=0)


def test_equal_scales_make_the_group_prior_the_flat_one():
    penalties = []
    for prior in ("group", "flat"):
        comm, layout, obs, talk = conversation(prior=prior, sigma_cross=0.1, aib_budget=None, aib_weight=1)
        penalties.append(comm.losses(talk, update_of(obs, layout)).penalties)
    torch.testing.assert_close(*penalties)


def test_penalties_warm_up_linearly():
    comm, layout, obs, talk = conversation(warmup=100, edge_delay=0, price_delay=0)
    cold, half, warm, later = (
        comm.losses(talk, update_of(obs, layout, t)).penalties for t in (0, 50, 100, 999)
    )
    for name in ("loss_aib", "loss_xib"):
        assert cold[name] == 0 < warm[name] == later[name]
        assert half[name].item() == pytest.approx(warm[name].item() / 2)


@pytest.mark.parametrize("sigma_flat", [0.01, 0.1])
def test_the_group_prior_starts_with_edges_within_groups_and_the_flat_one_with_all(sigma_flat):
    _, layout, _, talk = conversation(prior="group")
    on, within = talk.adjacency[0] > 0, (talk.members @ talk.members.mT * layout.pairs) > 0
    assert not on[~within].any()
    _, layout, _, talk = conversation(prior="flat", sigma_flat=sigma_flat)
    assert (talk.adjacency[0] > 0).sum() / layout.pairs.sum() >= on[within].float().mean() - 0.05 > 0.5


def test_nothing_reaches_an_agent_except_along_its_edges():
    comm, layout, obs, talk = conversation(group_num=3, prior="group")
    frame = int(layout.pairs.sum((1, 2)).argmax())
    first, second = (layer[frame] + torch.eye(AGENTS) for layer in talk.adjacency)
    reaches = (second @ first > 0).nonzero().tolist()
    assert 0 < len(reaches) < AGENTS**2
    for sender in range(AGENTS):
        nudge = torch.zeros(len(layout.frames), AGENTS, OBS_DIM)
        nudge[frame, sender] = 0.01
        heard = layout.to_frames(comm(obs + layout.to_rows(nudge), layout).features != talk.features)[frame]
        assert heard.any(-1).tolist() == [[receiver, sender] in reaches for receiver in range(AGENTS)]


@pytest.mark.parametrize("t_env", [99, 100])
def test_edges_wait_for_their_delay_while_messages_learn(t_env):
    comm, layout, obs, talk = conversation(edge_delay=100)
    penalties = comm.losses(talk, update_of(obs, layout, t_env)).penalties
    (talk.features.sum() + sum(penalties.values())).backward()
    assert comm.embed.weight.grad.any()
    edge_weights = [*comm.edge_encoders.parameters(), comm.prior.exposure, comm.address.weight]
    assert any(weight.grad.any() for weight in edge_weights) == (t_env == 100)


def test_a_weight_of_zero_switches_a_penalty_off():
    comm, layout, obs, talk = conversation(aib_weight=0, aib_budget=1e-3)
    assert comm.losses(talk, update_of(obs, layout)).penalties["loss_aib"] == 0


@pytest.mark.parametrize("edge_units", ["prior", "absolute"])
@pytest.mark.parametrize("seed", range(4))
def test_under_the_matched_prior_no_edge_is_on_for_free_and_scales_stay_bounded(edge_units, seed):
    comm, _, _, _ = conversation(edge_units=edge_units, group_num=1, layers=1, xib=False)
    layout, optimizer = Layout(np.ones((1, 200, 2), bool)), torch.optim.Adam(comm.parameters(), 0.05)
    torch.manual_seed(seed)
    for _ in range(60):  # pull every edge open, or shut, as hard as a TD loss could
        talk = comm.train()(obs := torch.randn(400, OBS_DIM), layout)
        comm.losses(talk, update_of(obs, layout))
        optimizer.zero_grad()
        ((-1) ** seed * talk.adjacency[0].sum()).backward()
        optimizer.step()
        assert 0.01 - 1e-8 <= comm.prior.scales.min() <= comm.prior.scales.max() <= 0.1 + 1e-8
        graph = comm.graph(comm.eval()(obs, layout), layout)
        edges_on = (graph["adjacency"] > 0).sum((1, 2, 3))
        assert (2 * graph["block_kl"].flatten() >= 2.05 * edges_on).all()  # ½(gate level / widest scale)²
    assert edges_on.float().mean() == pytest.approx(2 * (seed % 2), abs=0.2)


def test_fitted_scales_give_the_tightest_bound_and_appendix_h_its_variances():
    counts, variances = torch.tensor([[16.0, 24], [24, 36]]), torch.tensor([[0.9, 0.3], [0.3, 0.8]])
    moments = Moments(0 * counts[None], counts * variances, counts * variances.log())
    options = PriorOptions(edge_units="absolute", sigma_intra=1, sigma_flat=0.6**0.5)
    matched, flat = MatchedPrior(options, 1, 2, 10), Prior(options.model_copy(update={"prior": "flat"}), 1, 2)
    for _ in range(200):
        matched.fit(moments, counts)
    torch.testing.assert_close(matched.scales[0].square(), variances)
    assert [prior.kl(moments, counts).sum().item() for prior in (flat, matched)] == pytest.approx(
        [6.21, 0], abs=0.005
    )


def test_a_bandwidth_gives_every_nat_the_same_price():
    comm, layout, obs, talk = conversation(bandwidth=1)
    losses = comm.losses(talk, update_of(obs, layout))
    graph, counts = comm.graph(talk, layout), block_sums(layout.pairs, talk.members)[:, None]
    nats = ((graph["block_kl"] * counts).nansum() + graph["message_kl"].sum()) / len(obs)
    torch.testing.assert_close(losses.diagnostics["rate_total"], nats)
    torch.testing.assert_close(losses.penalties["loss_bandwidth"] / comm.water.weights, nats - 1)
    assert losses.penalties["loss_aib"] == losses.penalties["loss_xib"] == 0


def test_the_gate_is_zero_when_off_and_passes_its_gradient_through():
    logits = torch.tensor([0.0, 2.0], requires_grad=True)
    weights = gate(logits.sigmoid(), threshold=0.6)
    weights.sum().backward()
    assert weights.tolist() == [0, torch.tensor(2.0).sigmoid()]
    assert logits.grad.tolist() == pytest.approx([0.25, 0.105], abs=1e-3)


def test_the_first_graph_has_one_gaussian_draw_within_groups():
    graph, features = FirstGraph(4, 2), torch.randn(1, 3, 4).expand(5000, 3, 4)
    members = torch.eye(2)[[0, 0, 1]].expand(5000, 3, 2)
    noise = graph.train()(features, members) - graph.eval()(features, members)
    torch.testing.assert_close(noise, noise[:, :1, :1] * (members @ members.mT))
    assert noise[:, 0, 0].std().item() == pytest.approx(1, abs=0.05)


def test_the_convolution_equals_pyg_dense_sage(monkeypatch):
    monkeypatch.setattr(torch.jit, "script", lambda code: code, raising=False)  # PyG's import calls it
    with warnings.catch_warnings(action="ignore"):
        from torch_geometric.nn import DenseSAGEConv
    ours, theirs = Convolution(5), DenseSAGEConv(5, 5)
    theirs.lin_root, theirs.lin_rel = ours.own, ours.heard
    features, adjacency = torch.randn(3, 6, 5), torch.rand(3, 6, 6) * (torch.rand(3, 6, 6) < 0.4)
    torch.testing.assert_close(ours(features, adjacency), theirs(features, adjacency))


@pytest.mark.parametrize(
    ("modules", "barred"),
    [
        ("hibcg.comm, hibcg.information", "sacred numba magent2 hibcg.learning hibcg.envs"),
        ("hibcg.envs.magent, hibcg.envs.planted, hibcg.analysis.figures", "torch hibcg.configs"),
        ("hibcg.runners.cli", "torch numba matplotlib"),
    ],
)
def test_imports_run_one_way(modules, barred):
    code = f"import sys, {modules}; print(*sys.modules.keys() & {barred.split()})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
