import numpy as np
import pytest
import torch
from conftest import read, tiny

from hibcg.analysis.dumps import load_dump
from hibcg.analysis.verdict import verdict
from hibcg.runners.cli import main
from hibcg.runners.diagnostics import muting_metrics, role_agreement

HEALTHY = {
    "graph_density": 0.01,
    "graph_degree": 1.0,
    "message_rate": 12.0,
    "message_variance": 0.2,
    "test_return_mean": 1.0,
    "test_return_muted_mean": 0.5,
    "test_muting_stderr": 0.01,
}


@pytest.mark.parametrize(
    ("groups", "roles", "index"),
    [
        ([0, 0, 1, 1], [1, 1, 0, 0], 1),
        ([0, 0, 0, 0], [0, 0, 1, 1], 0),
        ([0, 1, 0, 1], [0, 0, 1, 1], -0.5),
        ([0, 0, 1, 2], [0, 0, 1, 1], 4 / 7),
        ([0, 0, 1, -1], [2, 2, 0, 2], 1),
    ],
)
def test_the_adjusted_rand_index_by_hand(groups, roles, index):
    members = (torch.tensor([groups])[..., None] == torch.arange(3)).float()
    assert torch.div(*role_agreement(members, torch.tensor([roles]))).item() == pytest.approx(index)


def test_the_logged_figures_are_those_of_the_dump():
    run = tiny(test_nepisode=4, env_args={"badge_noise": 1})
    dump, logged = load_dump(run), {name: curve["values"][-1] for name, curve in read(run, "metrics").items()}
    on, groups, truth, others = dump["adjacency"] > 0, dump["groups"], dump["truth"], ~np.eye(9, dtype=bool)
    union = on.any(2)
    block = (groups == 2)[..., None] & (groups == 0)[..., None, :]
    block_kl = np.nansum(dump["block_kl"][:, :, 1, 2, 0] * block.sum((2, 3))) / block.sum()
    expected = {
        "graph_density": union[..., others].mean(),
        "graph_degree": union.sum(-1).mean(),
        "graph_density_layer1": on[:, :, 1][..., others].mean(),
        "graph_density_layer1_block2_0": on[:, :, 1][block].mean(),
        "graph_kl_layer1_block2_0": block_kl,
        "edge_precision": truth[union].mean(),
        "edge_recall": union[truth].mean(),
        "message_rate": dump["message_kl"].mean(),
        "group_size_1": (groups == 1).sum(-1).mean(),
        "group_stability": (np.diff(groups, axis=1) == 0).mean(),
    }
    assert 0 < expected["group_stability"] < 1
    assert {name: logged[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_the_error_of_muting_is_that_of_paired_episodes():
    heard, muted = ([{"return": value} for value in values] for values in ([10, 20], [9, 17]))
    assert muting_metrics(heard, muted) == {"test_return_muted_mean": 13, "test_muting_stderr": 1}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"graph_degree": 0.01}, "graph is empty"),
        ({"graph_density": 0.99}, "graph is full"),
        ({"message_rate": 0.01}, "have collapsed"),
        ({"message_variance": 1e-6}, "have collapsed"),
        ({"test_return_muted_mean": 0.995, "test_muting_stderr": 0}, "changes nothing"),
        ({"test_muting_stderr": 0.3}, "changes nothing"),
        ({"test_return_muted_mean": 2.0}, "Muting helps"),
    ],
)
def test_the_verdict_names_each_fault_and_only_then(change, words):
    assert words in " ".join(verdict(HEALTHY | change))
    assert words not in " ".join(verdict(HEALTHY))


def test_a_run_closes_with_its_verdict_and_inspect_repeats_it(capsys):
    assert main(["inspect", str(tiny(mute=True)), "--out", "page.html"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("The graph is empty") == printed.count("Muting changes nothing") == 2
    tiny("qmix")
    assert "Muting" not in capsys.readouterr().out
