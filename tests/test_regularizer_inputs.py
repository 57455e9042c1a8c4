"""What all the regularisers do with masks, leading axes, bad input and saved state."""

from functools import partial

import pytest
import torch

from hibcg.information import CEB, DualKL, ShapeProfile

LABELLED = {
    "dual_kl": partial(DualKL, 6, 4),
    "std_kl": partial(DualKL, 6, 4, beta_cond=0),
    "empirical": partial(DualKL, 6, 4, centres="empirical", classwise_tau=True),
    "ceb": partial(CEB, 6, 4),
    "learned": partial(CEB, 6, 4, classifier="learned"),
    "bidirectional": partial(CEB, 6, 4, classifier="catgen", bidirectional=True),
}
PAIRED = {
    "shape": partial(ShapeProfile, 6, 6),
    "match": partial(ShapeProfile, 6, 6, penalty="match", ascent_steps=1),
}
every = pytest.mark.parametrize("make", (LABELLED | PAIRED).values(), ids=LABELLED | PAIRED)
labelled = pytest.mark.parametrize("make", LABELLED.values(), ids=LABELLED)


def inputs(module, *leading):
    codes = [torch.randn(*leading, 6, requires_grad=True) for _ in range(2)]
    return (
        codes if isinstance(module, ShapeProfile) else [*codes, torch.randint(3, leading)]
    )  # class 3 is absent


def seeded(module, *arguments):
    with torch.random.fork_rng():
        return module(*arguments)


@every
def test_masked_rows_are_never_read_over_any_leading_axes(make):
    module, mask = make().eval(), torch.rand(3, 4, 5) < 0.6
    given = [tensor.detach() for tensor in inputs(module, 3, 4, 5)]
    expected = seeded(module, *(tensor[mask] for tensor in given))
    for tensor in given:
        tensor[~mask] = torch.nan if tensor.is_floating_point() else -100
    torch.testing.assert_close(seeded(module, *given, mask), expected)


@every
@pytest.mark.parametrize("kept", [0, 1, 2, 20])
def test_few_rows_and_absent_classes_give_finite_values_and_gradients(make, kept):
    module = make()
    given = inputs(module, 20)
    loss, statistics = module(*given, torch.arange(20) < kept)
    loss.backward()
    gradients = [tensor.grad for tensor in (*given[:2], *module.parameters())]
    assert all(
        value.isfinite().all() for value in (loss, *statistics.values(), *gradients, *module.buffers())
    )
    assert all(value.shape == () and not value.requires_grad for value in statistics.values())
    if not kept:
        assert not any(gradient.any() for gradient in gradients)


@every
def test_the_state_dict_holds_everything_and_evaluation_changes_nothing(make):
    module, copy = make(), make()
    for _ in range(3):
        module(*inputs(module, 30))
    copy.load_state_dict(module.state_dict())
    module.eval()(*inputs(module, 30))
    given = inputs(module, 30)
    torch.testing.assert_close(seeded(module.train(), *given), seeded(copy, *given), rtol=0, atol=0)


@every
def test_half_precision_codes_are_scored_in_float32(make):
    module = make().eval()
    first, second, *rest = inputs(module, 30)
    first, second = first.bfloat16(), second.bfloat16()
    torch.testing.assert_close(
        seeded(module, first, second, *rest), seeded(module, first.float(), second.float(), *rest)
    )


@every
def test_wrong_shapes_and_options_are_refused(make):
    module = make()
    first, *rest = inputs(module, 4, 5)
    with pytest.raises(ValueError, match=r"has shape \[4, 5, 3\], not \[4, 5, 6\]"):
        module(first[..., :3], *rest)
    with pytest.raises(ValueError, match=r"mask has shape \[5, 4\], not \[4, 5\]"):
        module(first, *rest, torch.ones(5, 4, dtype=torch.bool))
    with pytest.raises(ValueError, match="wieght"):
        make(wieght=1)


@labelled
@pytest.mark.parametrize(
    ("label", "message"), [(4, "label 4 is outside 0 to 3"), (-1, "label -1"), (1.0, "integers")]
)
def test_a_bad_label_is_refused_even_if_its_row_is_not_drawn(make, label, message):
    module = make(max_rows=2)
    with pytest.raises(ValueError, match=message):
        module(*inputs(module, 100)[:2], torch.tensor([0] * 99 + [label]))
