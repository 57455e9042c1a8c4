import copy

import numpy as np
import pytest
import reference
import torch
from conftest import SPEC, make_batch, make_learner, random_frames, record, update_of, valued, whole
from torch import nn

from hibcg.comm import Layout
from hibcg.configs.loader import preset_names
from hibcg.learning.batch import Inputs
from hibcg.learning.controller import best_available, epsilon_greedy
from hibcg.learning.learner import DivergedError, lambda_returns
from hibcg.learning.mixers import QMix

PRESETS = preset_names("algs")
FAMILY = ["hibcg", "hib_flat", "aib_only", "bvme", "gacg"]
OWN_FORMS = [
    ("expocomm", {"comm_args.topology": "one_peer", "comm_args.auxiliary": "contrastive"}),
    ("hibcg", {"group_num": "auto", "comm_args.group_window": 3, "regularizer": "dual_kl"}),
    ("hibcg", {"comm_args.group_centred": True}),
]
FORMS = [(preset, {}) for preset in PRESETS] + OWN_FORMS
WARM = 10**9


def shaken(learner):
    """Move the online network away from its target, and the edges to both sides of the gate."""
    with torch.no_grad():
        for parameter in learner.trained:
            parameter += 0.15 * torch.randn_like(parameter)
    return learner.eval()


def gradients(loss, learner):
    return torch.autograd.grad(loss, learner.trained, allow_unused=True, materialize_grads=True)


def step_inputs(frames, t):
    alive = frames["alive"][t]
    return Inputs(
        Layout(alive[None]), *(torch.as_tensor(frames[name][t][alive]) for name in ("obs", "actions"))
    )


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [(preset, {}) for preset in [*FAMILY, "qmix", "vdn", "iql"]]
    + [
        ("hibcg", {"edge_units": "absolute", "comm_args.group_window": 3}),
        ("hibcg", {"comm_args.group_centred": True}),
        ("hibcg", {"prior": "group", "group_source": "network"}),
        ("qmix", {"double_q": False}),
    ],
)
def test_fast_path_equals_the_reference_in_values_and_gradients(preset, overrides):
    learner = shaken(make_learner(preset, standardise_rewards=False, **overrides))
    if learner.controller.comm.width:
        learner.controller.comm.aib.weights.uniform_(1e-4, 1e-3)
    frames = random_frames(seed=1)
    _, terms = learner.loss(whole(record(frames)), WARM)
    fast, slow = terms["loss_td"] + terms.get("loss_aib", 0), reference.td_and_aib(learner, frames)
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(gradients(fast, learner), gradients(slow, learner), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("preset", "overrides"), FORMS)
def test_acting_and_learning_give_the_same_q_values(preset, overrides):
    controller, frames = shaken(make_learner(preset, **overrides)).controller, random_frames(seed=2)
    inputs = whole(record(frames)).inputs
    learned, memory = inputs.layout.unpack(controller(inputs).q), None
    for t, alive in enumerate(frames["alive"]):
        q, *_, memory = controller(step_inputs(frames, t), memory)
        torch.testing.assert_close(q, learned[t][alive])


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("preset", "overrides"), FORMS)
def test_a_muted_agent_is_exactly_independent_of_the_others(preset, overrides, training):
    controller, frames = shaken(make_learner(preset, **overrides)).controller, random_frames(seed=5)

    def first_agents_q(mute):
        torch.manual_seed(0)
        inputs = whole(record(frames)).inputs
        return controller.train(training)(inputs, mute=mute).q[inputs.layout.agents == 0]

    muted, heard = first_agents_q(mute=True), first_agents_q(mute=False)
    frames["obs"][:, :, 1:] *= -3
    assert torch.equal(first_agents_q(mute=True), muted)
    assert torch.equal(first_agents_q(mute=False), heard) == (controller.comm.width == 0)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("preset", PRESETS)
def test_every_trainable_parameter_gets_a_gradient(preset, recipe):
    learner = make_learner(
        preset, recipe=recipe, **({"comm_args.message_ratio": 1} if preset in FAMILY else {})
    )
    learner.update(make_batch(), WARM)
    trainable = {name: value for name, value in learner.named_parameters() if value.requires_grad}
    assert len(trainable) == len(learner.optimizer.param_groups[0]["params"])
    assert [name for name, value in trainable.items() if value.grad is None or not value.grad.any()] == []


@pytest.mark.parametrize("preset", PRESETS)
def test_padding_and_the_dead_have_no_effect(preset):
    learner, frames = shaken(make_learner(preset, standardise_rewards=False)), random_frames(seed=3)
    clean, batch = learner.loss(whole(record(frames)), WARM)[1], whole(record(frames))

    # Add three frames of padding and fill all that is not learned on with junk.
    def padded(values, junk):
        return torch.cat([values, torch.full((3, *values.shape[1:]), junk, dtype=values.dtype)])

    batch.inputs.layout = Layout(padded(batch.inputs.layout.alive, False).numpy())
    batch.learned = padded(batch.learned, False)
    batch.state = padded(batch.state, 0).masked_fill(~valued(batch)[..., None], 1e6)
    batch.reward = padded(batch.reward, 0).masked_fill(~batch.learned[..., None], 1e6)
    torch.testing.assert_close(learner.loss(batch, WARM)[1], clean)

    frames["obs"][~frames["alive"]] = np.nan
    torch.testing.assert_close(learner.loss(whole(record(frames)), WARM)[1], clean)


def test_a_dead_agent_is_the_same_as_no_agent():
    controller = shaken(make_learner(obs_agent_id=False, obs_last_action=False)).controller
    obs = torch.randn(6, SPEC.obs_dim)
    outputs = []
    for alive in ([True] * 3, [False, True, True, False, True]):
        layout = Layout(np.tile(alive, (2, 1, 1)))
        output = controller(Inputs(layout, obs, torch.zeros(6)))
        losses = copy.deepcopy(controller.comm)
        losses.xib.weights = losses.xib.weights[: len(alive)]
        terms = losses.losses(output.talk, update_of(obs, layout))
        outputs.append((output.q, terms.penalties, terms.diagnostics))
    torch.testing.assert_close(*outputs)


@pytest.mark.parametrize("preset", PRESETS)
def test_future_steps_have_no_effect(preset):
    controller, frames = shaken(make_learner(preset)).controller, random_frames(seed=4)

    def q_values():
        inputs = whole(record(frames)).inputs
        return inputs.layout.unpack(controller(inputs).q)

    before = q_values()
    frames["obs"][4:] += 3
    after = q_values()
    assert torch.equal(before[:4], after[:4])
    assert not torch.allclose(before[4], after[4])


def test_lambda_returns_bootstrap_on_truncation_only():
    reward = torch.tensor([[1.0, 1.0], [2.0, 2.0], [0.0, 0.0]])
    value = torch.tensor([[9.0, 9.0], [4.0, 4.0], [8.0, 0.0]])  # truncated, then terminated
    acted = torch.tensor([[True] * 2, [True] * 2, [False] * 2])
    assert lambda_returns(reward, value, acted, gamma=0.5, td_lambda=0.5)[:2].tolist() == [[3.5, 2.5], [6, 2]]
    assert lambda_returns(reward, value, acted, gamma=0.5, td_lambda=0.0)[0].tolist() == [3, 3]


def test_qmix_is_monotonic_in_every_agent():
    mixer = QMix(SPEC, QMix.Options())
    for parameter in mixer.parameters():
        nn.init.normal_(parameter, std=0.3)
    q = (3 * torch.randn(500, SPEC.n_agents)).requires_grad_()
    (slopes,) = torch.autograd.grad(mixer(q, torch.randn(500, SPEC.state_dim)).sum(), q)
    assert (slopes > 0).all()


def test_an_additive_qmix_is_qmix_plus_vdn():
    plain, additive = (QMix(SPEC, QMix.Options(additive=flag)) for flag in (False, True))
    additive.load_state_dict(plain.state_dict())
    q, state = torch.randn(9, SPEC.n_agents), torch.randn(9, SPEC.state_dim)
    torch.testing.assert_close(additive(q, state), plain(q, state) + q.sum(-1, keepdim=True))


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
def test_no_unavailable_action_is_ever_chosen(epsilon):
    q = torch.tensor([0.0, 1e30, -torch.inf, torch.inf, torch.nan, -1e30])[torch.randint(6, (20_000, 5))]
    available = torch.rand(20_000, 5) < 0.3
    available[torch.arange(20_000), torch.randint(5, (20_000,))] = True
    assert available.gather(1, epsilon_greedy(q, available, epsilon)[:, None]).all()


def test_exploration_is_uniform_over_the_available_actions():
    q, available = (
        torch.arange(4.0).expand(40_000, 4),
        torch.tensor([True, True, True, False]).expand(40_000, 4),
    )
    assert best_available(q, available).unique().tolist() == [2]
    shares = epsilon_greedy(q, available, 0.3).bincount(minlength=4) / 40_000
    assert shares.tolist() == pytest.approx([0.1, 0.1, 0.8, 0], abs=0.01)


def test_the_target_is_copied_at_its_interval():
    learner, batch, same = make_learner(target_update_interval=2), make_batch(), []
    for _ in range(4):
        learner.update(batch, 0)
        targets = [*learner.target_controller.parameters(), *learner.target_mixer.parameters()]
        same.append(all(map(torch.equal, learner.trained, targets, strict=True)))
    assert same == [False, True, False, True]


def test_standardised_rewards_make_learning_independent_of_their_scale():
    losses = []
    for scale in (1, 1000):
        torch.manual_seed(0)
        batch = make_batch()
        batch.reward *= scale
        losses.append(make_learner("qmix").update(batch, 0)["loss"])
    torch.testing.assert_close(*losses)


def test_a_non_finite_loss_leaves_the_weights_alone():
    learner, batch = make_learner(), make_batch()
    before = copy.deepcopy(learner.trained)
    batch.reward[0, 0] = torch.inf
    with pytest.raises(DivergedError):
        learner.update(batch, 0)
    assert all(map(torch.equal, before, learner.trained, strict=True))
