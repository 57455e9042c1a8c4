"""The fast paths against slow ones. How fast they are is for the benchmarks to say."""

import numpy as np
import pytest
import torch
from conftest import make_batch, make_learner, tiny
from torch.nn.utils.rnn import PackedSequence

from hibcg.comm import linear
from hibcg.configs import ConfigError
from hibcg.configs.loader import preset_names
from hibcg.learning import learner
from hibcg.learning.gru import run_gru
from hibcg.learning.tiles import add_product, padded


@pytest.fixture
def every_layer_is_large(monkeypatch):
    monkeypatch.setattr(linear, "LEAST_ROWS", 8)
    monkeypatch.setattr(linear, "LEAST_WEIGHTS", 1)


@pytest.mark.parametrize("seed", range(20))
def test_tiles_multiply_any_sizes_and_touch_nothing_else(seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.integers(0, 70, 3)
    left, right, out = (
        rng.integers(-9, 9, shape).astype(np.float32)
        for shape in ((depth, rows), (depth, padded(columns)), (rows + 7, padded(columns)))
    )
    expected = out + np.pad(left.T @ right, ((0, 7), (0, 0)))
    add_product(out, left.T, right)
    assert np.array_equal(out, expected)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("width", "sizes"), [(1, [1]), (7, [99, 50, 49, 24, 1, 1]), (64, [30] * 9 + [2] * 40)]
)
def test_the_gru_equals_torchs(width, sizes, threads):
    torch.set_num_threads(threads)
    gru, first = torch.nn.GRU(width, width), torch.randn(sizes[0], width)
    inputs, upstream = torch.randn(2, sum(sizes), width)
    inputs.requires_grad_()
    ours = run_gru(gru, inputs, first, sizes)
    theirs = gru(PackedSequence(inputs, torch.tensor(sizes)), first[None])[0].data
    torch.testing.assert_close(ours, theirs)
    gradients = (
        torch.autograd.grad(states, [inputs, *gru.parameters()], upstream) for states in (ours, theirs)
    )
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("preset", preset_names("algs"))
def test_bf16_gives_nearly_the_same_gradient_and_keeps_float32_weights(preset, every_layer_is_large):
    gradients = []
    for precision in ("fp32", "bf16"):
        torch.manual_seed(0)
        trained = make_learner(preset, precision=precision)
        trained.update(make_batch(), 10**9)
        gradients.append(torch.cat([weight.grad.flatten() for weight in trained.trained]))
    assert gradients[1].dtype == torch.float32
    assert 0 < (gradients[1] - gradients[0]).norm() < 0.1 * gradients[0].norm()


def test_a_rounded_copy_is_not_reused_once_its_input_has_changed(every_layer_is_large):
    layer, inputs = linear.Linear(3, 2), torch.randn(37, 3)
    with linear.bf16_products():
        layer(inputs)
        changed = layer(inputs.neg_())
    torch.testing.assert_close(changed, layer(inputs), rtol=0.02, atol=0.02)


def test_a_processor_without_bf16_does_just_what_fp32_does(every_layer_is_large, monkeypatch):
    monkeypatch.setattr(learner, "has_fast_bf16", lambda device: False)
    metrics = []
    for precision in ("auto", "fp32", "bf16"):
        torch.manual_seed(0)
        metrics.append(make_learner(precision=precision).update(make_batch(), 0))
    assert metrics[0] == metrics[1] != metrics[2]


def test_asking_for_an_absent_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ConfigError, match="finds no GPU"):
        tiny(use_cuda=True)
