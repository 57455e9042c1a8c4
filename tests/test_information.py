import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from hibcg.comm.blocks import block_sums
from hibcg.information import RateWeights, gaussian_kl, gaussian_sample
from hibcg.information.budget import Warmth


def starting_at(weight, shape, budget, lr, price=0):
    weights = RateWeights(shape, price, budget, lr)
    weights.weights.fill_(weight)
    return weights


@pytest.mark.parametrize(
    ("intra", "cross", "nats"), [((0.6, 0.6), 0.6, 6.21), ((0.7, 0.7), 0.4, 1.35), ((0.9, 0.8), 0.3, 0.0)]
)
def test_appendix_h(intra, cross, nats):
    members = torch.eye(2)[[0] * 4 + [1] * 6][None]
    variance = members @ torch.tensor([[0.9, 0.3], [0.3, 0.8]]) @ members.mT
    prior = members @ torch.tensor([[intra[0], cross], [cross, intra[1]]]) @ members.mT
    blocks = block_sums(gaussian_kl(torch.zeros(1, 10, 10), variance.log(), prior.sqrt()), members)
    assert block_sums(torch.ones(1, 10, 10), members).flatten().tolist() == [16, 24, 24, 36]
    assert blocks.sum().item() == pytest.approx(nats, abs=0.005)


@pytest.mark.parametrize("scale", [None, torch.linspace(0.01, 3, 50)])
def test_kl_equals_torch_distributions(scale):
    mean, log_var = torch.randn(2, 4, 50)
    expected = kl_divergence(Normal(mean, (log_var / 2).exp()), Normal(0, 1.0 if scale is None else scale))
    torch.testing.assert_close(gaussian_kl(mean, log_var, scale), expected, rtol=1e-4, atol=1e-5)


def test_samples_have_the_given_moments():
    samples = gaussian_sample(torch.full((100_000,), 2.0), torch.full((100_000,), math.log(0.25)))
    assert (samples.mean().item(), samples.std().item()) == pytest.approx((2, 0.5), abs=0.01)


def test_fixed_weights_price_the_mean_rate():
    weights = RateWeights((2,), price=0.1, budget=None, lr=0.1)
    penalty = weights(torch.tensor([6.0, 0.0]), torch.tensor([3, 0]), Warmth(budget=1, price=0.5))
    assert penalty.tolist() == pytest.approx([0.1, 0])


def test_dual_ascent_moves_each_weight_toward_its_budget():
    weights = starting_at(1, (3,), budget=2.0, lr=0.1)
    totals, counts = torch.tensor([3.0, 1.0, 0.0]), torch.tensor([1, 1, 0])
    weights.eval()(totals, counts)
    assert weights.weights.tolist() == [1, 1, 1]
    weights.train()(totals, counts)
    assert weights.weights.log().tolist() == pytest.approx([0.05, -0.05, 0], abs=1e-6)


def test_dual_ascent_settles_on_a_binding_budget():
    weights, mean = starting_at(0.01, (), budget=2.0, lr=0.05), torch.zeros((), requires_grad=True)
    optimizer = torch.optim.SGD([mean], 0.003)
    for _ in range(3000):
        optimizer.zero_grad()
        ((mean - 5) ** 2 + weights(gaussian_kl(mean, torch.zeros(())), torch.tensor(1))).backward()
        optimizer.step()
    assert (mean**2 / 2).item() == pytest.approx(2, rel=0.05)


def test_only_the_rate_above_a_budget_pays_the_weight():
    weights = starting_at(1, (2,), budget=2.0, lr=0.1, price=0.5).eval()
    assert weights(torch.tensor([5.0, 1.0]), torch.tensor(1)).tolist() == [2.5 + 3, 0.5]
