import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import SPEC, curves, make_batch, make_learner, tiny, update_of

from hibcg.comm import Layout
from hibcg.configs import ConfigError
from hibcg.configs.loader import preset_names
from hibcg.learning.regularizers import REGULARIZERS, Code, DualKLRegularizer, ShapeRegularizer
from hibcg.runners import evaluate, resume

NAMES = [name for name in REGULARIZERS if name != "none"]
WARM = 10**9


def penalty_gradients(learner):
    _, terms = learner.loss(make_batch(), WARM)
    names, weights = zip(*learner.controller.named_parameters(), strict=True)
    gradients = torch.autograd.grad(terms["loss_regularizer"], weights, materialize_grads=True)
    return {name for name, gradient in zip(names, gradients, strict=True) if gradient.any()}


@pytest.mark.parametrize("preset", preset_names("algs"))
@pytest.mark.parametrize("name", NAMES)
def test_each_regulariser_shapes_the_encoder_of_every_preset(name, preset):
    learner = make_learner(preset, regularizer=name)
    for _ in range(2):
        assert all(map(math.isfinite, learner.update(make_batch(), WARM).values()))
    assert "agent.encode.weight" in penalty_gradients(learner)


@pytest.mark.parametrize("name", ["dual_kl", "ceb", "shape"])
def test_a_passive_one_trains_only_itself(name):
    trained = penalty_gradients(make_learner(regularizer=name, regularizer_args={"passive": True}))
    assert {name.split(".")[1] for name in trained} == {"criterion"}


def test_the_head_consumes_the_bottleneck_and_without_one_nothing_is_added():
    controller = make_learner("qmix", regularizer="ceb").controller
    output = controller(make_batch().inputs)
    assert torch.equal(output.q, controller.head(output.code.z))
    assert not torch.equal(output.code.z, output.code.gaussian[0])
    plain = make_learner("qmix")
    assert not plain.controller.regularizer.state_dict()
    assert "loss_regularizer" not in plain.update(make_batch(), WARM)


def test_the_penalty_warms_up_and_is_relative_to_the_td_loss():
    learner = make_learner("qmix", regularizer="dual_kl").eval()
    cold, half, warm = (learner.loss(make_batch(), t)[1]["loss_regularizer"] for t in (0, 5000, WARM))
    assert (cold, 2 * half) == (0, warm)
    learner.controller.regularizer.options.relative = False
    terms = learner.loss(make_batch(), WARM)[1]
    torch.testing.assert_close(terms["loss_regularizer"] * terms["loss_td"], warm)


@pytest.mark.parametrize(
    ("partition", "labels"),
    [("action", [0, 3, 1, 2]), ("kind", [0, 2, 1, 1]), ("group", [1, 0, 0, 1]), ("return", [2, 0, 3, 1])],
)
def test_partitions_by_hand(partition, labels):
    layout, options = Layout(np.ones((1, 2, 2), bool)), DualKLRegularizer.Options(partition=partition)
    regularizer = DualKLRegularizer(replace(SPEC, kind_starts=(1, 3)), 8, 2, options)
    seen = {"best_action": torch.tensor([0, 3, 1, 2]), "returns": torch.tensor([[[5.0, -1], [9, 0]]])}
    found = regularizer.labels(
        lambda: {"groups": torch.tensor([[1, 0], [0, 1]])}, update_of(None, layout, **seen)
    )
    assert found.tolist() == labels


def test_agents_that_share_a_return_share_its_label():
    layout, options = Layout(np.ones((1, 2, 5), bool)), DualKLRegularizer.Options(partition="return")
    update = update_of(None, layout, returns=torch.tensor([[[1.0], [2.0]]]))
    assert [
        len(set(part))
        for part in DualKLRegularizer(SPEC, 8, 0, options).labels(dict, update).view(2, 5).tolist()
    ] == [1, 1]


def test_the_shape_profile_sees_the_pairs_that_an_edge_joins(monkeypatch):
    layout, regularizer = (
        Layout(np.ones((1, 2, 3), bool)),
        ShapeRegularizer(SPEC, 8, 0, ShapeRegularizer.Options()),
    )
    monkeypatch.setattr(
        regularizer.criterion, "forward", lambda x, y: set(zip(x.tolist(), y.tolist(), strict=True))
    )
    adjacency, code = torch.zeros(2, 1, 3, 3), Code(torch.arange(6))
    assert len(regularizer.penalty(code, lambda: {"adjacency": adjacency}, update_of(None, layout))) == 12
    adjacency[0, 0, 0, 2] = adjacency[1, 0, 1, 0] = 0.7
    assert regularizer.penalty(code, lambda: {"adjacency": adjacency}, update_of(None, layout)) == {
        (0, 2),
        (4, 3),
    }


@pytest.mark.parametrize("name", ["dual_kl", "ceb", "shape"])
def test_its_state_is_saved_so_that_a_resume_is_exact(name):
    unbroken, run = tiny(regularizer=name, t_max=240), tiny(regularizer=name, t_max=120)
    resume(run, t_max=240)
    for metric in ("loss", "loss_regularizer"):
        assert curves(run)[metric] == curves(unbroken)[metric]
    assert evaluate(run) == evaluate(unbroken)


@pytest.mark.parametrize(
    ("preset", "options", "message"),
    [
        ("qmix", {"latent_dim": 2}, "needs a latent at least 3 wide"),
        ("qmix", {"partition": "acton"}, "Did you mean 'action'"),
        ("qmix", {"partition": "group"}, "needs at least two groups"),
        ("hibcg", {"partition": "kind"}, "needs at least two kinds"),
    ],
)
def test_impossible_settings_are_refused_before_anything_is_written(preset, options, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        tiny(preset, regularizer="dual_kl", regularizer_args=options)
    assert not (tmp_path / "results").exists()
