"""One component of each kind, as a user would write it."""

import numpy as np
from pydantic import BaseModel, Field
from torch import nn

from hibcg.envs import Spec, Step, VectorEnv
from hibcg.information import Penalty
from hibcg.learning.agent import Agent
from hibcg.learning.mixers import Mixer
from hibcg.learning.regularizers import Bottleneck


class Reactive(Agent):
    class Options(BaseModel):
        hidden_dim: int = 64

    def __init__(self, spec, message_dim, options):
        super().__init__(spec, message_dim, options)
        self.width, self.layer = options.hidden_dim, nn.Linear(spec.obs_dim, options.hidden_dim)

    def forward(self, inputs, messages, hidden):
        return self.layer(inputs.obs).tanh(), None


class Mean(Mixer):
    def forward(self, q, state):
        return q.mean(-1, keepdim=True)


class Shrink(Bottleneck):
    def penalty(self, code, graph, update):
        return Penalty(1e-4 * code.z.square().mean(), {"largest": code.z.detach().max()})


class Echo(VectorEnv):
    """One step, in which each agent is paid for repeating the bit that it sees."""

    class Options(BaseModel):
        agents: int = Field(2, ge=1)

    def __init__(self, options, size):
        super().__init__(options, size)
        self.spec = Spec(options.agents, obs_dim=2, state_dim=1, n_actions=2, episode_limit=1)

    def reset(self, seeds):
        self.bits = np.stack(
            [np.random.default_rng(seed).integers(2, size=self.spec.n_agents) for seed in seeds]
        )
        return self.show(np.zeros(self.bits.shape), over=False)

    def step(self, actions):
        return self.show(actions == self.bits, over=True)

    def show(self, right, over):
        obs, episodes = np.eye(2, dtype=np.float32)[self.bits], len(right)
        reward, ended = right.mean(1, keepdims=True, dtype=np.float32), np.full(episodes, over)
        return Step(
            obs, np.ones((episodes, 1), np.float32), obs > -1, self.bits > -1, reward, ended, ended & False
        )


class Plain:
    pass
