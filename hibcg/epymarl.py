"""Adds HIBCG to a stock EPyMARL checkout, as a controller and a learner that extend its own."""

import importlib
from typing import Any

import torch
from torch import Tensor

from hibcg.comm import HIBCG, Messenger
from hibcg.comm.messenger import Heard


def register(**options: Any) -> None:
    """Add `mac=hibcg_mac` and `learner=hibcg_learner`, with these HIBCG options. Call it in `src/main.py`."""
    if (chosen := HIBCG.Options(**options)).group_loss == "q" or chosen.group_source == "roles":
        raise ValueError("group_loss=q and group_source=roles are not available inside EPyMARL")
    macs, learners = (importlib.import_module(name).REGISTRY for name in ("controllers", "learners"))
    macs["hibcg_mac"] = type("HIBCGMAC", (_Controller, macs["basic_mac"]), {"options": options})
    learners["hibcg_learner"] = type("HIBCGLearner", (_Learner, learners["q_learner"]), {})


class _Controller:
    """Joins each agent's message to its input. An agent whose observation is all zeros counts as dead."""

    options: dict[str, Any]
    n_agents: int
    agent: Any
    planned: tuple[Tensor, ...] = ()  # in an update, every step's messages [B, N, W]

    def hear(self, batch: Any, steps: slice, state: Any = None) -> Heard:
        obs = batch["obs"][:, steps].transpose(0, 1)
        return self.agent.messenger(obs, obs.any(-1), state)

    def init_hidden(self, batch_size: int) -> None:
        super().init_hidden(batch_size)  # type: ignore[misc]
        self.state = None

    def forward(self, ep_batch: Any, t: int, test_mode: bool = False) -> Tensor:
        if self.planned:
            self.messages = self.planned[t]
        else:
            self.agent.messenger.train(not test_mode)
            with torch.no_grad():
                (self.messages,), self.state, *_ = self.hear(ep_batch, slice(t, t + 1), self.state)
        return super().forward(ep_batch, t, test_mode)  # type: ignore[misc]

    def _get_input_shape(self, scheme: Any) -> int:
        self.messenger = Messenger(scheme["obs"]["vshape"], self.n_agents, **self.options)
        return super()._get_input_shape(scheme) + self.messenger.width  # type: ignore[misc]

    def _build_agents(self, input_shape: int) -> None:
        super()._build_agents(input_shape)  # type: ignore[misc]
        self.agent.messenger = self.messenger  # so that EPyMARL trains, copies, moves and saves it

    def _build_inputs(self, batch: Any, t: int) -> Tensor:
        return torch.cat([super()._build_inputs(batch, t), self.messages.flatten(0, 1)], 1)  # type: ignore[misc]


class _Learner:
    """EPyMARL's own update, with the messages of all steps computed at once and the penalties added."""

    mac: _Controller
    target_mac: _Controller
    logger: Any
    log_stats_t: int

    def train(self, batch: Any, t_env: int, episode_num: int) -> None:
        messenger, target = self.mac.messenger.train(), self.target_mac.messenger.eval()
        with torch.no_grad():
            for fitted, copy in zip(messenger.buffers(), target.buffers(), strict=True):
                copy.copy_(fitted)  # a soft target update moves parameters only
            self.target_mac.planned = self.target_mac.hear(batch, slice(None)).messages.unbind()
        heard = self.mac.hear(batch, slice(None))
        losses = messenger.losses(heard, t_env)
        self.mac.planned = _WithPenalty.apply(heard.messages, losses.total()).unbind()
        super().train(batch, t_env, episode_num)  # type: ignore[misc]
        self.mac.planned = self.target_mac.planned = ()
        if self.log_stats_t == t_env:
            for name, value in (losses.penalties | losses.diagnostics).items():
                self.logger.log_stat(name, value.item(), t_env)


class _WithPenalty(torch.autograd.Function):
    """The messages unchanged. Any loss that is differentiated through them gains the penalty."""

    @staticmethod
    def forward(ctx: Any, messages: Tensor, penalty: Tensor) -> Tensor:
        return messages.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor]:
        return grads[0], grads[0].new_ones(())
