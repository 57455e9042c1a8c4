"""Linear layers that can multiply in bf16. Their weights, inputs and outputs stay float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

LEAST_ROWS, LEAST_WEIGHTS = 1024, 2048  # below either, converting costs more than it saves
# Within `bf16_products`, the inputs that need no gradient, each beside its rounded copy.
_rounded: ContextVar[dict[tuple, tuple[Tensor, Tensor]] | None] = ContextVar("rounded", default=None)


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bf16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def bf16_products(enabled: bool = True) -> Iterator[None]:
    """Large calls of `linear` within it multiply in bf16, and so do their gradients."""
    token = _rounded.set({} if enabled else None)
    try:
        yield
    finally:
        _rounded.reset(token)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    known, rows = _rounded.get(), inputs.shape[:-1].numel()
    if known is None or rows < LEAST_ROWS or weight.numel() < LEAST_WEIGHTS:
        return nn.functional.linear(inputs, weight, bias)
    key = inputs.data_ptr(), inputs.shape, inputs.stride(), inputs._version
    _, rounded = known.get(key) or (inputs, _round(inputs))
    if torch.is_grad_enabled() and not inputs.requires_grad:  # data, which several layers read
        known[key] = inputs, rounded
    product = nn.functional.linear(rounded, weight.bfloat16(), None if bias is None else bias.bfloat16())
    return product[:rows].float().view(*inputs.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def _round(inputs: Tensor) -> Tensor:
    """The rows in bf16, padded to one of a few lengths: oneDNN compiles anew for each that it meets."""
    rows = inputs.flatten(0, -2).bfloat16()
    return nn.functional.pad(rows, (0, 0, 0, -len(rows) % (1 << len(rows).bit_length() - 4)))
