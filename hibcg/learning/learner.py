"""The one Q-learner: double Q, target networks and TD(λ), plus whatever penalties its modules return."""

import copy
import math
from typing import Literal

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from hibcg.comm import Update
from hibcg.comm.layout import scatter
from hibcg.comm.linear import bf16_products, has_fast_bf16
from hibcg.learning.batch import Batch
from hibcg.learning.controller import Controller, best_available
from hibcg.learning.mixers import Mixer


class LearnerOptions(BaseModel, extra="forbid"):
    optimizer: Literal["adam", "rmsprop"] = Field("adam", description="The optimiser.")
    lr: float = Field(1e-3, gt=0, description="Learning rate.")
    gamma: float = Field(0.99, ge=0, le=1, description="Discount.")
    td_lambda: float = Field(0.6, ge=0, le=1, description="λ of the TD(λ) target; 0 is the one-step target.")
    double_q: bool = Field(True, description="The online network picks the action that the target values.")
    target_update_interval: int = Field(100, ge=1, description="Updates between copies to the target.")
    grad_norm_clip: float = Field(10.0, gt=0, description="Largest norm of a gradient.")
    precision: Literal["auto", "bf16", "fp32"] = Field(
        "auto", description="Of an update's large linear layers. `auto` is bf16 where the hardware has it."
    )
    standardise_rewards: bool = Field(
        True, description="Learn on rewards divided by their running root mean square; they are not shifted."
    )


class DivergedError(Exception):
    """The loss or its gradient is not finite. The weights are as they were before the update."""


def lambda_returns(reward: Tensor, value: Tensor, acted: Tensor, gamma: float, td_lambda: float) -> Tensor:
    """G = r + γ[(1 − λ)V' + λG'] along the first axis where `acted`, and G = V elsewhere.

    A terminal frame has V = 0. A truncated one keeps its V, and so is bootstrapped from.
    """
    returns = torch.where(acted, reward + gamma * (1 - td_lambda) * value.roll(-1, 0), value)
    steps, decays = returns.unbind(), (acted * (gamma * td_lambda)).unbind()
    for t in reversed(range(len(steps) - 1)):
        steps[t].addcmul_(decays[t], steps[t + 1])
    return returns


class Learner(nn.Module):
    updates: Tensor
    reward_power: Tensor  # running mean of squared rewards

    def __init__(
        self, controller: Controller, mixer: Mixer, options: LearnerOptions, device: torch.device
    ) -> None:
        super().__init__()
        self.options = options
        self.bf16 = options.precision == "bf16" or (options.precision == "auto" and has_fast_bf16(device))
        self.controller, self.mixer = controller, mixer
        self.trained = list(self.parameters())
        self.target_controller = copy.deepcopy(controller).requires_grad_(False).eval()
        self.target_mixer = copy.deepcopy(mixer).requires_grad_(False)
        self.register_buffer("reward_power", torch.zeros(()))
        self.to(device)
        self.register_buffer("updates", torch.tensor(0))  # stays on the host
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.Adam(self.trained, options.lr, fused=True)
            if options.optimizer == "adam"
            else torch.optim.RMSprop(self.trained, options.lr, eps=1e-5)
        )

    def update(self, batch: Batch, t_env: int) -> dict[str, float]:
        """Take one gradient step, and return its metrics."""
        power = batch.reward.square().mean(-1).mul(batch.learned).sum() / batch.steps
        self.reward_power.lerp_(power, 1 / (int(self.updates) + 1))
        self.controller.train()
        with bf16_products(self.bf16):
            loss, metrics = self.loss(batch, t_env)
        self.optimizer.zero_grad()
        loss.backward()
        grad_norm = nn.utils.clip_grad_norm_(self.trained, self.options.grad_norm_clip, foreach=True)
        *values, norm = torch.stack([*metrics.values(), grad_norm]).tolist()  # one wait for the device
        if not math.isfinite(values[0] + norm):
            raise DivergedError(f"the loss is {values[0]:g} and its gradient's norm {norm:g}")
        self.optimizer.step()

        self.updates += 1
        if self.updates % self.options.target_update_interval == 0:
            self.target_controller.load_state_dict(self.controller.state_dict())
            self.target_mixer.load_state_dict(self.mixer.state_dict())
        return dict(zip(metrics, values, strict=True)) | {"grad_norm": norm}

    def loss(self, batch: Batch, t_env: int) -> tuple[Tensor, dict[str, Tensor]]:
        inputs = batch.inputs
        output = self.controller(inputs)
        learned = batch.learned[..., None]
        if self.mixer.per_agent:
            learned = learned & inputs.layout.alive
        states = batch.state.flatten(0, 1).index_select(0, batch.valued)

        def mix(mixer: Mixer, q: Tensor, actions: Tensor) -> Tensor:
            """The mixed value [T, B, 1 or N] of `actions` [R]; zero on frames without a future."""
            chosen = inputs.layout.unpack(q.gather(1, actions[:, None])[:, 0]).flatten(0, 1)
            return scatter(
                mixer(chosen.index_select(0, batch.valued), states), batch.valued, learned.shape[:2]
            )

        taken = mix(self.mixer, output.q, batch.action)
        with torch.no_grad():
            target_q = self.target_controller(inputs).q
            target_best = best_available(target_q, batch.available)
            best = best_available(output.q, batch.available) if self.options.double_q else target_best
            targets = self._targets(batch, mix(self.target_mixer, target_q, best), learned)

        def mean(values: Tensor) -> Tensor:
            return (values * learned).sum() / learned.sum().clamp(min=1)

        errors = taken - targets
        td_loss = mean(errors.square())
        update = Update(
            inputs.layout, t_env, inputs.obs, output.q, batch.state, target_best, targets, td_loss
        )
        losses = self.controller.losses(output, update)
        terms = {"loss_td": td_loss} | losses.penalties
        loss = td_loss + losses.total()
        summary = {
            "td_error_abs": mean(errors.abs()),
            "q_taken_mean": mean(taken),
            "target_mean": mean(targets),
        }
        return loss, {"loss": loss} | terms | losses.diagnostics | summary

    def _targets(self, batch: Batch, value: Tensor, learned: Tensor) -> Tensor:
        options, reward = self.options, batch.reward
        if options.standardise_rewards:
            reward = reward * self.reward_power.clamp(min=1e-12).rsqrt()
        return lambda_returns(reward, value, learned, options.gamma, options.td_lambda)
