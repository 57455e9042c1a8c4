"""XIB: each agent's message is a Gaussian code."""

from torch import Tensor, nn

from hibcg.comm.edges import LOG_VAR_RANGE
from hibcg.comm.linear import Linear
from hibcg.information import gaussian_sample

START_LOG_VAR = -4.0  # quiet enough that a message can be heard before it is worth anything


class MessageEncoder(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.mean = Linear(inputs, width)
        self.log_var = Linear(inputs, width)
        nn.init.constant_(self.log_var.bias, START_LOG_VAR)

    def forward(self, features: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """A sample of the code, or its mean in evaluation, and its mean and log-variance; all [R, W]."""
        mean, log_var = self.mean(features), self.log_var(features).clamp(*LOG_VAR_RANGE)
        return gaussian_sample(mean, log_var) if self.training else mean, (mean, log_var)
