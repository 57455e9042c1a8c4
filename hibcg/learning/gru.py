"""A GRU over packed rows, in which only the hidden product is sequential.

On the processor, torch does the products and one compiled loop does all the rest of a step.
"""

from functools import partial
from itertools import accumulate
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

ONE, HALF, SATURATED = np.float32(1), np.float32(0.5), np.float32(9)
# The 12th convergent of Lambert's continued fraction for tanh(x)/x, in powers of x² from the highest.
TANH_ABOVE = tuple(np.float32([78, 75075, 18378360, 1571349780, 45831035250, 316234143225]))
TANH_BELOW = tuple(np.float32([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225]))

kernel = partial(numba.njit, cache=True, fastmath={"contract"}, error_model="numpy")


def run_gru(gru: nn.GRU, inputs: Tensor, first: Tensor, sizes: list[int]) -> Tensor:
    """The states [R, H] that `gru` reaches on `inputs` [R, H], packed in steps of `sizes` rows.

    `first` [sizes[0], H] is the state before the first step; it gets no gradient.
    """
    if not sizes:  # nobody is alive
        return inputs
    if inputs.is_cpu:
        _use_torchs_threads()
        return _Gru.apply(inputs, first, sizes, *gru.parameters())
    return gru(PackedSequence(inputs, torch.tensor(sizes)), first[None])[0].data


class _Gru(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, first: Tensor, sizes: list[int], w_in: Tensor, w: Tensor, *biases: Tensor
    ) -> Tensor:
        gates = inputs @ w_in.T  # becomes the reset gate, the update gate and the candidate
        recalled, states = inputs.new_empty(2, len(inputs), w.shape[1])
        hidden, product, w_t = first.clone(), first.new_empty(len(first), len(w)), w.T.contiguous()
        arrays = _arrays(*biases, product, hidden, gates, recalled, states)
        for start, size in zip(accumulate(sizes, initial=0), sizes, strict=False):
            torch.mm(hidden[:size], w_t, out=product[:size])
            _forward_step(start, size, *arrays)
        ctx.sizes = sizes
        ctx.save_for_backward(inputs, first, w_in, w, gates, recalled, states)
        return states

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, first, w_in, w, gates, recalled, states = ctx.saved_tensors
        sizes, width = ctx.sizes, w.shape[1]
        earlier = zip((first, *states.split(sizes)), sizes, strict=False)
        befores = torch.cat([step[:size] for step, size in earlier])
        # Gradients for the candidate, both gates and the recalled product: each weight needs three.
        slopes, carry = inputs.new_empty(len(inputs), 4 * width), torch.zeros_like(first)
        by_input, by_hidden = slopes[:, :-width], slopes[:, width:]
        arrays = _arrays(grads[0].contiguous(), gates, recalled, befores, carry, slopes)
        for start, size in reversed(list(zip(accumulate(sizes, initial=0), sizes, strict=False))):
            _backward_step(start, size, *arrays)
            carry[:size].addmm_(by_hidden[start : start + size], w)

        d_bias = slopes.sum(0)
        d_inputs, d_w_in = by_input @ w_in.roll(width, 0), (by_input.T @ inputs).roll(-width, 0)
        return (
            d_inputs,
            None,
            None,
            d_w_in,
            by_hidden.T @ befores,
            d_bias[:-width].roll(-width),
            d_bias[width:],
        )


def _use_torchs_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # numba's first call resets the OpenMP pool that the two share
        torch.set_num_threads(threads)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().numpy() for tensor in tensors]


@kernel(parallel=True)
def _forward_step(
    start: int,
    size: int,
    bias_in: np.ndarray,
    bias: np.ndarray,
    product: np.ndarray,
    hidden: np.ndarray,
    gates: np.ndarray,
    recalled: np.ndarray,
    states: np.ndarray,
) -> None:
    width = hidden.shape[1]
    for track in numba.prange(size):
        gate, own, before = gates[start + track], product[track], hidden[track]
        recall, state = recalled[start + track], states[start + track]
        for i in range(3 * width):
            gate[i] += bias_in[i]
            own[i] += bias[i]
        for i in range(2 * width):
            gate[i] = HALF + HALF * tanh(HALF * (gate[i] + own[i]))
        update, candidate, own = gate[width:], gate[2 * width :], own[2 * width :]
        for i in range(width):
            recall[i] = own[i]
            candidate[i] = tanh(candidate[i] + gate[i] * own[i])
        for i in range(width):
            state[i] = before[i] = candidate[i] + update[i] * (before[i] - candidate[i])


@kernel(parallel=True)
def _backward_step(
    start: int,
    size: int,
    d_states: np.ndarray,
    gates: np.ndarray,
    recalled: np.ndarray,
    befores: np.ndarray,
    carries: np.ndarray,
    slopes: np.ndarray,
) -> None:
    width = carries.shape[1]
    for track in numba.prange(size):
        row, carry = start + track, carries[track]
        d_state, recall, before = d_states[row], recalled[row], befores[row]
        reset, update, candidate = gates[row], gates[row, width:], gates[row, 2 * width :]
        d_candidate, d_reset = slopes[row], slopes[row, width:]
        d_update, d_recall = slopes[row, 2 * width :], slopes[row, 3 * width :]
        for i in range(width):
            d_new = (d_state[i] + carry[i]) * (ONE - update[i])
            d_candidate[i] = d_new * (ONE - candidate[i] * candidate[i])
            d_update[i] = d_new * update[i] * (before[i] - candidate[i])
            carry[i] = (d_state[i] + carry[i]) * update[i]
        for i in range(width):
            d_recall[i] = d_candidate[i] * reset[i]
            d_reset[i] = d_candidate[i] * reset[i] * (ONE - reset[i]) * recall[i]


@kernel()
def tanh(x: np.float32) -> np.float32:
    """Within 1e-6 of the true value, and unlike the C library's it can be vectorised."""
    x = SATURATED if x > SATURATED else -SATURATED if x < -SATURATED else x
    above = below = np.float32(0)
    for coefficient in TANH_ABOVE:
        above = above * (x * x) + coefficient
    for coefficient in TANH_BELOW:
        below = below * (x * x) + coefficient
    return x * above / below
