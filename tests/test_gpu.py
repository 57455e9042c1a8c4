"""The GPU against the processor."""

import numpy as np
import pytest
import torch
from conftest import CPU, SPEC, curves, make_learner, random_frames, record, tiny, whole
from torch.overrides import TorchFunctionMode

from hibcg.configs.loader import preset_names
from hibcg.learning.regularizers import REGULARIZERS
from hibcg.runners import evaluate, machine, resume

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

FORMS = [
    *((preset, {}) for preset in preset_names("algs")),
    *(("hibcg", {"regularizer": name}) for name in list(REGULARIZERS)[1:]),
    ("hibcg", {"recipe": "paper", "comm_args.message_ratio": 1}),
    ("hibcg", {"group_num": "auto", "comm_args.group_centred": True, "comm_args.bandwidth": 5}),
    ("hibcg", {"regularizer": "dual_kl", "regularizer_args.partition": "group"}),
    ("qmix", {"regularizer": "ceb", "regularizer_args.partition": "return"}),
    ("expocomm", {"comm_args.topology": "one_peer", "comm_args.auxiliary": "contrastive"}),
]
every_form = pytest.mark.parametrize(("preset", "overrides"), FORMS)


class HostNoise(TorchFunctionMode):
    """Draws every random number on the processor, so that both devices get the same."""

    RANDOM = "rand rand_like randn randn_like randint randperm multinomial gumbel_softmax"

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function.__name__ not in self.RANDOM.split():
            return function(*args, **kwargs)
        device = kwargs.pop("device", getattr(args[0], "device", CPU))
        return function(*(arg.cpu() if torch.is_tensor(arg) else arg for arg in args), **kwargs).to(device)


@every_form
def test_an_update_has_the_processors_losses_and_gradient(preset, overrides):
    metrics, gradients = [], []
    for device in (CPU, machine.prepare(use_cuda=True, threads=1)):
        torch.manual_seed(0)
        learner = make_learner(preset, device, precision="fp32", **overrides)
        with HostNoise():
            metrics.append(learner.update(whole(record(random_frames(0)), SPEC, device), 10**9))
        gradients.append(torch.cat([weight.grad.flatten().cpu() for weight in learner.trained]))
    assert metrics[1] == pytest.approx(metrics[0], rel=1e-3, abs=1e-5)
    assert (gradients[1] - gradients[0]).norm() < 1e-3 * gradients[0].norm()


@pytest.mark.parametrize("regularizer", ["none", "dual_kl", "ceb", "shape"])
@pytest.mark.parametrize("preset", preset_names("algs"))
def test_a_gpu_trains_resumes_and_evaluates(preset, regularizer):
    run = resume(tiny(preset, regularizer=regularizer, use_cuda=True), t_max=600)
    assert np.isfinite(evaluate(run)["return_mean"])


@every_form
@pytest.mark.parametrize("first", [True, False])
def test_a_run_moves_between_the_devices(preset, overrides, first):
    run = resume(tiny(preset, use_cuda=first, **overrides), t_max=600, use_cuda=not first)
    assert curves(run)["loss"][0][-1] >= 600
    assert np.isfinite(evaluate(run)["return_mean"])
