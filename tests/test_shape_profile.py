import math

import pytest
import torch
from torch.nn.functional import one_hot

from hibcg.information import ShapeProfile
from hibcg.information.shape import same_state_partners


def symbols(common, private, rows=256):
    """Two symbols, each made of a part that they have in common and a part of its own."""
    shared = private * torch.randint(common, (rows,))
    return [one_hot(shared + torch.randint(private, (rows,)), common * private).float() for _ in "xy"]


def clusters(rows=256):
    """Two noisy views of one of three far-apart points."""
    return 6 * torch.eye(3)[torch.randint(3, (rows,))] + torch.randn(2, rows, 3)


def fit(module, pairs, steps, extra=(), lr=0.01):
    optimizer = torch.optim.Adam([*module.parameters(), *extra], lr, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = lr * min(1, 2 - 2 * step / steps)
        optimizer.zero_grad()
        module(*pairs()).loss.backward()
        optimizer.step()
    return module.eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("common", "private", "steps"),
    [(1, 4, 40), (4, 1, 250), (3, 2, 250)],
    ids=["independent", "identical", "shared"],
)
def test_discrete_pairs_give_the_exact_profile(common, private, steps):
    module = ShapeProfile(common * private, common * private, inputs="categorical")
    profile = (
        fit(module, lambda: symbols(common, private), steps).estimate(*symbols(common, private, 8000)).profile
    )
    total = module.grid.sum(1)
    exact = total * math.log(private) + (total - 1).relu() * math.log(common)
    torch.testing.assert_close(profile, exact, atol=0.1, rtol=0)
    assert module.convexity_residual(profile) < 0.02


def test_embeddings_with_a_common_part_give_its_profile_at_any_scale():
    module, (x, y) = fit(ShapeProfile(3, 3, resolution=4), clusters, 300), clusters(8000)
    exact = -module.grid.sum(1).clamp(max=1) * math.log(3)
    torch.testing.assert_close(module.estimate(x / 100, y * 100 + 5).profile, exact, atol=0.1, rtol=0)
    assert module(x, y).statistics["mutual_information"].item() == pytest.approx(math.log(3), abs=0.1)


@pytest.mark.parametrize(
    ("options", "least", "most"), [({}, 1.2, 20), ({"penalty": "match", "target": 0}, -0.1, 0.1)]
)
def test_embeddings_descend_the_penalty(options, least, most):
    """The pairs start with 0.35 nats in common. `max` adds to that, and a target of 0 removes it."""
    angle = torch.nn.Parameter(torch.tensor(math.pi / 4))

    def pairs():
        x, noise = torch.randn(2, 256, 1)
        return x, angle.cos() * x + angle.sin() * noise

    fit(ShapeProfile(1, 1, resolution=4, hidden=16, **options), pairs, 120, [angle])
    assert least < -angle.sin().abs().log() < most


def test_the_pairs_get_only_the_penalty_and_the_networks_only_their_fit():
    module, pairs = ShapeProfile(3, 3), clusters().requires_grad_()
    profile, _, fitting = module.estimate(*pairs)
    inputs = [pairs, *module.parameters()]
    for loss, expected in [(profile.sum(), True), (fitting, False)]:
        gradients = torch.autograd.grad(loss, inputs, allow_unused=True, retain_graph=True)
        assert [g is not None for g in gradients] == [expected] + [not expected] * (len(inputs) - 1)


@pytest.mark.parametrize("penalty", ["max", "match"])
def test_the_loss_has_the_value_of_the_penalty(penalty):
    module, pairs = ShapeProfile(3, 3, weight=0.5, penalty=penalty, target=2).eval(), clusters()
    with torch.random.fork_rng():
        inside = module.grid.sum(1) < 0.99
        corner, target = module.estimate(*pairs).profile[inside], -2 * module.grid.sum(1)[inside]
    expected = corner.max() if penalty == "max" else (corner - target).square().mean()
    assert inside.sum() > len(inside) / 2
    torch.testing.assert_close(module(*pairs).loss, 0.5 * expected)


def test_inner_steps_fit_without_an_optimiser():
    module = ShapeProfile(3, 3, ascent_steps=20, ascent_lr=0.01, resolution=4)
    for _ in range(5):
        module(*clusters()).loss.backward()
    assert module.eval()(*clusters(2000)).statistics["mutual_information"] > 0.8


def test_negatives_come_from_the_same_state():
    state = torch.cat([torch.randint(5, (3, 40)), torch.zeros(1, 40, dtype=torch.long)])
    state[0, 7] = 9
    partners, rows = same_state_partners(state), torch.arange(40)
    assert state.gather(1, partners).equal(state)
    assert partners.sort().values.equal(rows.expand(4, -1))
    assert (partners == rows).nonzero().tolist() == [[0, 7]]


def test_the_convexity_residual_sees_only_concavity():
    module = ShapeProfile(1, 1)
    alpha, beta = module.grid.T
    assert module.convexity_residual(3 * alpha - beta + 1) < 1e-6
    assert module.convexity_residual(alpha**2 + beta**2) == 0
    assert module.convexity_residual(-(alpha**2) - beta**2) > 0.04


def test_embeddings_are_refused_as_symbols():
    with pytest.raises(ValueError, match="one-hot"):
        ShapeProfile(3, 3, inputs="categorical")(*clusters())
