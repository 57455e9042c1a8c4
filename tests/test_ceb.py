import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from hibcg.information import CEB, HierarchicalCEB, catgen, gaussian_sample
from hibcg.information.densities import Mixture, gaussian_log_densities

LABELS = torch.tensor([0, 0, 0, 0, 1, 1, 3, 3, 3, 0, 0, 1])  # class 2 is absent


def scores(z, mean, log_var):
    return Normal(mean, (log_var / 2).exp()).log_prob(z[:, None]).sum(2)


def info_nce(critic):
    return (critic.diagonal() - critic.exp().mean(1).log()).mean()


def one_call(**options):
    """A module, its input, the sample that it draws, and its result."""
    module, (mean, log_var) = CEB(3, 4, **options), torch.randn(2, len(LABELS), 3)
    torch.nn.init.normal_(module.backward_log_var, std=0.3)
    with torch.random.fork_rng():
        samples = gaussian_sample(mean, log_var), torch.randn_like(mean)
    return module, mean, log_var, samples, module.eval()(mean, log_var, LABELS)


def test_densities_equal_torch_distributions_far_from_the_origin():
    z, mean, log_var = torch.randn(7, 5) + 1000, torch.randn(3, 5) + 1000, torch.randn(3, 5)
    torch.testing.assert_close(gaussian_log_densities(z, mean, log_var), scores(z, mean, log_var))


def test_catgen_is_info_nce_up_to_log_k():
    z, mean, log_var = torch.randn(3, 20, 4)
    torch.testing.assert_close(
        math.log(20) - catgen(z, mean, log_var).mean(), info_nce(scores(z, mean, log_var))
    )


def test_the_catgen_classifier_is_info_nce_up_to_log_k():
    module, _, _, (z, _), (loss, statistics) = one_call(classifier="catgen")
    bound = info_nce(scores(z, module.backward_mean[LABELS], module.backward_log_var[LABELS]))
    torch.testing.assert_close(math.log(len(LABELS)) - (loss - statistics["residual"]), bound)
    torch.testing.assert_close(statistics["label_information"], bound)


def test_the_loss_is_the_residual_plus_the_weighted_error():
    module, mean, log_var, (z, _), (loss, statistics) = one_call(rho=1.5, weight=0.1)
    backward = Normal(module.backward_mean[LABELS], (module.backward_log_var[LABELS] / 2).exp())
    residual = kl_divergence(Normal(mean, (log_var / 2).exp()), backward).sum(1).mean()
    error = torch.nn.functional.cross_entropy(
        scores(z, module.backward_mean, module.backward_log_var), LABELS
    )
    torch.testing.assert_close(
        [loss, statistics["residual"]], [0.1 * (residual + math.exp(1.5) * error), residual]
    )


def test_the_bidirectional_form_adds_the_reverse_terms():
    module, mean, log_var, (z, noise), (loss, statistics) = one_call(classifier="catgen", bidirectional=True)
    b_mean, b_log_var = module.backward_mean[LABELS], module.backward_log_var[LABELS]
    forward, backward = Normal(mean, (log_var / 2).exp()), Normal(b_mean, (b_log_var / 2).exp())
    there, back = (kl_divergence(*pair).sum(1).mean() for pair in [(forward, backward), (backward, forward)])
    bounds = info_nce(scores(z, b_mean, b_log_var)) + info_nce(
        scores(b_mean + backward.scale * noise, mean, log_var)
    )
    torch.testing.assert_close(statistics["reverse_residual"], back)
    torch.testing.assert_close(loss, there + back + 2 * math.log(len(LABELS)) - bounds)


def test_the_consistent_classifier_follows_the_label_frequencies():
    module, zeros = CEB(2, 4), torch.zeros(len(LABELS), 2)
    torch.nn.init.zeros_(module.backward_mean)
    for _ in range(50):
        module(zeros, zeros, LABELS)
    assert module.logits(zeros[0]).softmax(0).tolist() == pytest.approx([1 / 2, 1 / 4, 0, 1 / 4], abs=0.01)


@pytest.mark.parametrize("classifier", ["consistent", "learned", "catgen"])
def test_training_keeps_the_label_and_drops_the_rest(classifier):
    """The input is one of 4 labels and one of 3 nuisances, so the least rate that suffices is log 4."""
    table, module = torch.nn.Parameter(torch.randn(12, 2, 4)), CEB(4, 4, classifier=classifier)
    optimizer, inputs = (
        torch.optim.Adam([table, *module.parameters()], 0.05, fused=True),
        torch.arange(240) % 12,
    )
    for step in range(200):
        optimizer.param_groups[0]["lr"] = 0.05 * min(1, 2 - step / 100)
        optimizer.zero_grad()
        module(*table[inputs].unbind(1), inputs % 4).loss.backward()
        optimizer.step()
    inputs = inputs.repeat(10)
    mean, log_var = table[inputs].unbind(1)
    statistics = module.eval()(mean, log_var, inputs % 4).statistics
    assert statistics["residual"] < 0.05
    assert statistics["label_information"].item() == pytest.approx(math.log(4), abs=0.05)
    assert statistics["rate"].item() == pytest.approx(math.log(4), abs=0.2)
    assert module.rate(mean, log_var).mean().item() == pytest.approx(statistics["rate"].item(), abs=0.05)
    assert module.rate(mean + 10, log_var).min() > module.rate(mean, log_var).max()


def test_the_mixture_follows_data_that_moves():
    mixture, corners = Mixture(2, 12), 10.0 * torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
    for shift in (0, 100):
        for _ in range(250):
            points = corners.repeat(64, 1) + shift + torch.randn(256, 2)
            mixture.fit(points, torch.ones_like(points))
        assert -mixture(points).mean().item() == pytest.approx(math.log(4 * 2 * math.pi * math.e), abs=0.2)


def test_the_hierarchical_form_sums_its_levels():
    module, codes = HierarchicalCEB([5, 3], 4).eval(), [torch.randn(2, len(LABELS), dim) for dim in (5, 3)]
    with torch.random.fork_rng():
        first, second = (level(*code, LABELS) for level, code in zip(module.levels, codes, strict=True))
    loss, statistics = module(codes, LABELS)
    assert (loss, statistics["residual_1"]) == (first.loss + second.loss, second.statistics["residual"])
    with pytest.raises(ValueError, match="1 codes for 2 levels"):
        module(codes[:1], LABELS)
