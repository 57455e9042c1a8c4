import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from hibcg.information import DualKL


def batch(rows=60, dim=6, classes=4):
    return torch.randn(rows, dim), torch.randn(rows, dim) / 2, torch.arange(rows) % classes


def fit(module, inputs, steps, lr=0.1):
    optimizer = torch.optim.Adam(module.parameters(), lr, betas=(0.9, 0.95))
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = lr * (1 - step / steps)
        optimizer.zero_grad()
        module(*inputs).loss.backward()
        optimizer.step()


@pytest.mark.parametrize(("dim", "classes"), [(1, 2), (9, 10), (64, 14)])
def test_centres_stay_equally_far_apart_as_they_learn(dim, classes):
    module = DualKL(dim, classes, radius=2.0)
    centres, start = module.prior.centres, module.prior.centres().detach()
    assert torch.pdist(start).square().tolist() == pytest.approx(
        [2 * 2.0**2 * classes / (classes - 1)] * math.comb(classes, 2), rel=1e-4
    )
    fit(module, batch(dim=dim, classes=classes), 30)
    radius = torch.nn.functional.softplus(centres.raw_radius).item()
    assert abs(radius - 2) > 0.1
    assert torch.pdist(centres()).square().tolist() == pytest.approx(
        [2 * radius**2 * classes / (classes - 1)] * math.comb(classes, 2), rel=1e-4
    )


def test_the_simplex_learns_its_radius_rotation_and_offset():
    wanted = DualKL(5, 4, radius=1.5).prior.centres().detach() + 1
    module = DualKL(5, 4)
    fit(module, (wanted, torch.zeros(4, 5), torch.arange(4)), 250)
    torch.testing.assert_close(module.prior.centres(), wanted, atol=0.02, rtol=0)


def test_the_loss_is_both_weighted_kls():
    mean, log_var, labels = batch()
    module = DualKL(6, 4, beta_std=0.3, beta_cond=0.7, tau=0.5)
    code = Normal(mean, (log_var / 2).exp())
    std = kl_divergence(code, Normal(0, 1)).sum(1).mean()
    cond = kl_divergence(code, Normal(module.prior.centres()[labels], 0.5)).sum(1).mean()
    loss, statistics = module(mean, log_var, labels)
    torch.testing.assert_close(
        [loss, statistics["kl_std"], statistics["kl_cond"]], [0.3 * std + 0.7 * cond, std, cond]
    )


def test_conditional_kl_is_within_condition_information_plus_prior_mismatch():
    """Six equally likely inputs with codes on a line, where both integrals can be taken on a grid."""
    mean, scale = torch.tensor([-3.0, -1.0, 0.0, 0.5, 2.0, 4.0]), torch.tensor([0.5, 1.0, 0.7, 0.4, 1.2, 0.6])
    labels, module = torch.tensor([0, 0, 0, 0, 1, 1]), DualKL(1, 2, tau=1.3)
    z = torch.linspace(-15, 15, 6001, dtype=torch.double)
    log_q = Normal(mean[:, None], scale[:, None]).log_prob(z)
    log_mixed = torch.stack([log_q[labels == c].exp().mean(0).log() for c in labels])
    log_prior = Normal(module.prior.centres().detach()[labels], 1.3).log_prob(z)
    information = torch.trapezoid(log_q.exp() * (log_q - log_mixed), z).mean().item()
    mismatch = torch.trapezoid(log_mixed.exp() * (log_mixed - log_prior), z).mean().item()
    kl = module(mean[:, None], 2 * scale.log()[:, None], labels).statistics["kl_cond"].item()
    assert min(information, mismatch) > 0.3
    assert kl == pytest.approx(information + mismatch, abs=1e-4)


def test_within_between_and_ratio_leave_out_absent_classes():
    mean = torch.tensor([[-1.0, 0], [1, 0], [3, 2], [3, -2], [0, 4]])
    module = DualKL(2, 5, centres="random")
    statistics = module(mean, torch.zeros(5, 2), torch.tensor([0, 0, 2, 2, 4])).statistics
    assert [statistics[name].item() for name in ("within", "between", "ratio")] == pytest.approx(
        [2, 4, 2 / 16]
    )


def test_empirical_centres_start_at_the_first_class_means_that_they_see():
    module, zeros = DualKL(2, 3, centres="empirical"), torch.zeros(3, 2)
    module.eval()(zeros + 9, zeros, torch.arange(3))
    module.train()(torch.tensor([[1.0, 1], [3, 3], [5, 0]]), zeros, torch.tensor([0, 0, 1]))
    module(zeros + 7, zeros, torch.arange(3))
    assert module.prior.centres().tolist() == [[2, 2], [5, 0], [7, 7]]


def test_free_centres_and_classwise_tau_reach_their_optimum():
    mean, log_var, labels = batch(200, 3, 2)
    mean = mean * (1 + 2 * labels[:, None]) + 2 * labels[:, None]
    module = DualKL(3, 2, centres="random", classwise_tau=True)
    assert module.prior.centres().abs().max() < 0.1
    fit(module, (mean, log_var, labels), 250)
    for c in range(2):
        own = mean[labels == c]
        tau = (own.var(0, correction=0).mean() + log_var[labels == c].exp().mean()).sqrt()
        torch.testing.assert_close(module.prior.centres()[c], own.mean(0), atol=0.02, rtol=0)
        assert module.prior.log_tau[c].exp().item() == pytest.approx(tau.item(), rel=0.02)


def test_a_partition_merges_classes():
    mean, log_var, labels = batch(dim=1)
    merged, plain = DualKL(1, 4, partition=[0, 1, 1, 0]), DualKL(1, 2)
    plain.prior = merged.prior
    torch.testing.assert_close(merged(mean, log_var, labels), plain(mean, log_var, labels % 3 > 0))


@pytest.mark.parametrize("partition", [[0, 1], [0, 0, 0], [0, 1, -1], [0.0, 0.5, 1.0]])
def test_a_bad_partition_is_refused(partition):
    with pytest.raises(ValueError, match="each of the 3 classes a condition"):
        DualKL(4, 3, partition)


def test_a_latent_too_small_for_its_simplex_is_refused_only_if_the_simplex_is_used():
    with pytest.raises(ValueError, match=r"at least 9 wide, not 8.*centres=random"):
        DualKL(8, 10)
    assert "kl_cond" not in DualKL(8, 10, beta_cond=0)(*batch(dim=8)).statistics


def test_training_draws_rows_from_a_large_batch_and_evaluation_uses_all():
    mean, log_var, labels = batch(4000)
    mean.requires_grad_()
    mask, module = torch.arange(4000) >= 1000, DualKL(6, 4, max_rows=500)
    drawn, exact = module(mean, log_var, labels, mask).loss, module.eval()(mean, log_var, labels, mask).loss
    used, all_used = (torch.autograd.grad(loss, mean)[0].any(1) for loss in (drawn, exact))
    assert (used.sum(), used[~mask].sum(), all_used.equal(mask)) == (500, 0, True)
    assert drawn.item() == pytest.approx(exact.item(), rel=0.1)
