import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence

from hibcg.comm import HIBCG, Layout, groups
from hibcg.comm.edges import Convolution, FirstGraph, gate
from hibcg.envs.planted import Planted
from hibcg.information import gaussian_kl

OBS_DIM, AGENTS, WARM = 7, 6, 10**9


def conversation(mute=False, **options):
    comm = HIBCG(OBS_DIM, AGENTS, HIBCG.Options(**options)).eval()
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


@pytest.mark.parametrize("options", [{}, {"prior": "flat"}, {"edge_units": "absolute", "group_num": 3}])
def test_block_terms_sum_to_the_total(options):
    comm, layout, obs, talk = conversation(**options)
    total = sum((gaussian_kl(e.mean, e.log_var, talk.edge_prior) * layout.pairs).sum() for e in talk.edges)
    counts = groups.block_sums(layout.pairs, talk.members)[:, None]
    block_kl = comm.graph(talk, layout)["block_kl"]
    torch.testing.assert_close((block_kl * counts).nansum(), total)
    assert torch.equal(block_kl.isnan(), (counts == 0).expand_as(block_kl))

    losses = comm.losses(talk, obs, obs, layout, WARM)
    parts = losses.diagnostics["loss_aib_intra"] + losses.diagnostics["loss_aib_cross"]
    torch.testing.assert_close(parts, losses.penalties["loss_aib"], rtol=1e-5, atol=0)


def test_equal_scales_make_the_group_prior_the_flat_one():
    penalties = []
    for prior in ("group", "flat"):
        torch.manual_seed(0)
        comm, layout, obs, talk = conversation(prior=prior, sigma_cross=0.1, aib_budget=None, aib_weight=1)
        penalties.append(comm.losses(talk, obs, obs, layout, WARM).penalties)
    torch.testing.assert_close(*penalties)


def test_penalties_warm_up_linearly():
    comm, layout, obs, talk = conversation(warmup=100)
    cold, half, warm, later = (comm.losses(talk, obs, obs, layout, t).penalties for t in (0, 50, 100, 999))
    for name in ("loss_aib", "loss_xib"):
        assert cold[name] == 0 < warm[name] == later[name]
        assert half[name].item() == pytest.approx(warm[name].item() / 2)


@pytest.mark.parametrize("sigma_flat", [0.01, 0.1])
def test_the_group_prior_starts_with_edges_within_groups_and_the_flat_one_with_all(sigma_flat):
    _, layout, _, talk = conversation()
    assert torch.equal(talk.adjacency[0] > 0, (talk.members @ talk.members.mT * layout.pairs) > 0)
    _, layout, _, talk = conversation(prior="flat", sigma_flat=sigma_flat)
    assert torch.equal(talk.adjacency[0] > 0, layout.pairs > 0)


def test_nothing_reaches_an_agent_except_along_its_edges():
    comm, layout, obs, talk = conversation(group_num=3)
    frame = int(layout.pairs.sum((1, 2)).argmax())
    first, second = (layer[frame] + torch.eye(AGENTS) for layer in talk.adjacency)
    reaches = (second @ first > 0).nonzero().tolist()
    assert 0 < len(reaches) < AGENTS**2
    for sender in range(AGENTS):
        nudge = torch.zeros(len(layout.frames), AGENTS, OBS_DIM)
        nudge[frame, sender] = 0.01
        heard = layout.to_frames(comm(obs + layout.to_rows(nudge), layout).features != talk.features)[frame]
        assert heard.any(-1).tolist() == [[receiver, sender] in reaches for receiver in range(AGENTS)]


def test_muted_agents_are_independent():
    comm, layout, obs, talk = conversation(mute=True)
    others = layout.agents != 0
    changed = comm(obs + 10 * others[:, None], layout, mute=True)
    assert torch.equal(changed.features[~others], talk.features[~others])
    assert not any(layer.any() for layer in talk.adjacency)


def test_the_gate_is_zero_when_off_and_passes_its_gradient_through():
    logits = torch.tensor([0.0, 2.0], requires_grad=True)
    weights = gate(logits, threshold=0.6)
    weights.sum().backward()
    assert weights.tolist() == [0, torch.tensor(2.0).sigmoid()]
    assert logits.grad.tolist() == pytest.approx([0.25, 0.105], abs=1e-3)


def test_the_first_graph_has_one_gaussian_draw_within_groups():
    graph, features = FirstGraph(4, 2), torch.randn(1, 3, 4).expand(5000, 3, 4)
    same = torch.tensor([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]]).expand(5000, 3, 3)
    noise = graph.train()(features, same) - graph.eval()(features, same)
    torch.testing.assert_close(noise, noise[:, :1, :1] * same)
    assert noise[:, 0, 0].std().item() == pytest.approx(1, abs=0.05)


def test_the_convolution_equals_pyg_dense_sage():
    with warnings.catch_warnings(action="ignore"):
        from torch_geometric.nn import DenseSAGEConv
    ours, theirs = Convolution(5), DenseSAGEConv(5, 5)
    theirs.lin_root, theirs.lin_rel = ours.own, ours.heard
    features, adjacency = torch.randn(3, 6, 5), torch.rand(3, 6, 6) * (torch.rand(3, 6, 6) < 0.4)
    torch.testing.assert_close(ours(features, adjacency), theirs(features, adjacency))


def test_distance_ratios_by_hand():
    layout, shares = Layout(np.ones((2, 1, 4), bool)), torch.eye(2)[[0, 0, 1, 1] * 2]
    points = torch.tensor([0.0, 2, 10, 12] * 2)[:, None]
    assert groups.q_distance_ratio(points, shares, layout).item() == pytest.approx(2 / 10, abs=1e-4)
    assert groups.obs_distance_ratio(points, shares, layout).item() == pytest.approx(4 / 104, abs=1e-4)
    assert groups.occupancy_shortfall(shares, 0.25) == 0
    assert groups.occupancy_shortfall(torch.eye(2)[[0] * 4], 0.25) == 0.25


@pytest.mark.parametrize("teams", [2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_the_group_loss_alone_finds_planted_teams(teams, seed):
    torch.manual_seed(seed)
    env, layout = Planted(Planted.Options(n_teams=teams), 32), Layout(np.ones((7, 32, 3 * teams), bool))
    divider = groups.Divider(env.spec.obs_dim, teams, window=10)
    optimizer = torch.optim.Adam(divider.parameters(), 1e-3)
    for update in range(100):
        truth = env.reset(range(32 * update, 32 * update + 32)).roles
        obs = layout.pack(torch.as_tensor(env.obs).transpose(0, 1))
        logits, _ = divider(obs, layout, None)
        optimizer.zero_grad()
        groups.obs_distance_ratio(obs, groups.soft_shares(logits), layout).backward()
        optimizer.step()
    found = layout.unpack(logits.argmax(-1))[-1].numpy()
    assert ((found[..., None] == found[:, None]) == (truth[..., None] == truth[:, None])).mean() > 0.98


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
