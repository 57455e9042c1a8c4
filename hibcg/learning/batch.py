"""What the networks and the learner are given."""

from dataclasses import dataclass

from torch import Tensor

from hibcg.comm import Layout


@dataclass
class Inputs:
    """All that the agents know."""

    layout: Layout
    obs: Tensor  # [R, D]
    last_action: Tensor  # [R]; A at an episode's first step


@dataclass
class Batch:
    """Stretches of episodes. Each ends on a frame with no action: terminal, or one to bootstrap from."""

    inputs: Inputs
    available: Tensor  # [R, A] bool
    action: Tensor  # [R]
    state: Tensor  # [T, B, S]
    reward: Tensor  # [T, B, 1], or [T, B, N] without a common reward
    valued: Tensor  # index into T * B: frames with a future, so neither terminal nor padding
    learned: Tensor  # [T, B] bool: steps in the TD loss, so neither burn-in nor the last frame
    steps: int  # how many steps are learned
