"""A GRU over packed rows.

On the processor, each thread takes a few tracks at a time through all their steps, in one compiled loop.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from hibcg.learning.tiles import ROWS, add_product, kernel, padded

BLOCK = 4 * ROWS  # tracks
ONE, HALF, SATURATED = np.float32(1), np.float32(0.5), np.float32(9)
# The 12th convergent of Lambert's continued fraction for tanh(x)/x, in powers of x² from the highest.
TANH_ABOVE = tuple(np.array([78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32))
TANH_BELOW = tuple(
    np.array([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32)
)


def run_gru(gru: nn.GRU, inputs: Tensor, first: Tensor, sizes: list[int]) -> Tensor:
    """The states [R, H] that `gru` reaches on `inputs` [R, H], packed in steps of `sizes` rows.

    `first` [sizes[0], H] is the state before the first step; it gets no gradient.
    """
    if not sizes:  # nobody is alive
        return inputs
    if inputs.is_cpu:
        weights = gru.weight_ih_l0, gru.weight_hh_l0, gru.bias_ih_l0, gru.bias_hh_l0
        return _Gru.apply(inputs, first, np.cumsum([0, *sizes]), *weights)
    return gru(PackedSequence(inputs, torch.tensor(sizes)), first[None])[0].data


class _Gru(torch.autograd.Function):
    """An axis of two holds the input's side, then the state's."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, first: Tensor, starts: np.ndarray, *parameters: Tensor) -> Tensor:
        width = first.shape[1]
        weights, biases = torch.stack(parameters[:2]), torch.stack(parameters[2:])
        states = inputs.new_empty(inputs.shape)
        gates = inputs.new_empty(len(inputs) * any(ctx.needs_input_grad), 4 * width)
        arrays = _arrays(inputs, first, _pad(weights.mT), _pad(biases), gates, states)
        _forward(_threads(), starts, *arrays)
        ctx.starts = starts
        ctx.save_for_backward(inputs, first, weights, gates, states)
        return states

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, first, weights, gates, states = ctx.saved_tensors
        threads, width = _threads(), first.shape[1]
        d_inputs = inputs.new_zeros(len(inputs), padded(width))
        d_weights = inputs.new_zeros(threads, 2, width + 1, padded(3 * width))  # transposed, over the biases
        arrays = _arrays(inputs, first, _pad(weights), gates, states, grads[0], d_inputs, d_weights)
        _backward(threads, ctx.starts, *arrays)
        d_weights = d_weights.sum(0)[..., : 3 * width]
        return d_inputs[:, :width], None, None, *d_weights[:, :-1].mT.contiguous(), *d_weights[:, -1]


def _pad(values: Tensor) -> Tensor:
    return nn.functional.pad(values, (0, padded(values.shape[-1]) - values.shape[-1]))


def _threads() -> int:
    """Gives numba as many as torch has."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # numba's first call resets the OpenMP pool that the two share
        torch.set_num_threads(threads)
    return threads


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@kernel()
def _rows(starts: np.ndarray, step: int, track: int) -> tuple[int, int]:
    """The first row that the block from `track` has at this step, and how many. None if that is negative."""
    row = starts[step] + track
    return row, min(starts[step + 1] - row, BLOCK)


@kernel(parallel=True)
def _forward(threads: int, *arrays: np.ndarray) -> None:
    for thread in numba.prange(threads):
        _forward_blocks(np.intp(thread), threads, *arrays)


@kernel(parallel=True)
def _backward(threads: int, *arrays: np.ndarray) -> None:
    for thread in numba.prange(threads):
        _backward_blocks(np.intp(thread), threads, *arrays)


@kernel()
def _forward_blocks(
    thread: np.intp,
    threads: int,
    starts: np.ndarray,
    inputs: np.ndarray,
    first: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
) -> None:
    """A row of `gates` is the reset gate, the update gate, the candidate and the product that it recalls."""
    width = first.shape[1]
    products = np.empty((2, BLOCK, biases.shape[1]), np.float32)
    unkept = np.empty(4 * width, np.float32)
    for track in range(thread * BLOCK, len(first), threads * BLOCK):
        befores = first[track:]
        for step in range(len(starts) - 1):
            row, size = _rows(starts, step, track)
            if size <= 0:
                break
            for side in range(2):
                for r in range(size):
                    for i in range(biases.shape[1]):
                        products[side, r, i] = biases[side, i]
            add_product(products[0], inputs[row : row + size], weights[0])
            add_product(products[1], befores[:size], weights[1])
            for r in range(size):
                new, old, gate = products[0, r], products[1, r], gates[row + r] if len(gates) else unkept
                for i in range(2 * width):
                    gate[i] = HALF + HALF * tanh(HALF * (new[i] + old[i]))
                update, candidate, recall = gate[width:], gate[2 * width :], gate[3 * width :]
                new, old, before, state = new[2 * width :], old[2 * width :], befores[r], states[row + r]
                for i in range(width):
                    recall[i] = old[i]
                    candidate[i] = tanh(new[i] + gate[i] * old[i])
                for i in range(width):
                    state[i] = candidate[i] + update[i] * (before[i] - candidate[i])
            befores = states[row:]


@kernel()
def _backward_blocks(
    thread: np.intp,
    threads: int,
    starts: np.ndarray,
    inputs: np.ndarray,
    first: np.ndarray,
    weights: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
    d_states: np.ndarray,
    d_inputs: np.ndarray,
    d_weights: np.ndarray,
) -> None:
    width = first.shape[1]
    d_products = np.zeros((2, BLOCK, d_weights.shape[-1]), np.float32)
    for track in range(thread * BLOCK, len(first), threads * BLOCK):
        carries = np.zeros((BLOCK, d_inputs.shape[1]), np.float32)  # the gradient from the later steps
        for step in range(len(starts) - 2, -1, -1):
            row, size = _rows(starts, step, track)
            if size <= 0:
                continue
            befores = states[starts[step - 1] + track :] if step else first[track:]
            for r in range(size):
                carry, d_state, before, reset = carries[r], d_states[row + r], befores[r], gates[row + r]
                update, candidate, recall = reset[width:], reset[2 * width :], reset[3 * width :]
                d_new, d_old = d_products[0, r], d_products[1, r]
                d_update, d_candidate, d_recall = d_new[width:], d_new[2 * width :], d_old[2 * width :]
                for i in range(width):
                    d_blend = (d_state[i] + carry[i]) * (ONE - update[i])
                    d_candidate[i] = d_blend * (ONE - candidate[i] * candidate[i])
                    d_update[i] = d_blend * update[i] * (before[i] - candidate[i])
                    carry[i] = (d_state[i] + carry[i]) * update[i]
                for i in range(width):
                    d_recall[i] = d_candidate[i] * reset[i]
                    d_new[i] = d_recall[i] * (ONE - reset[i]) * recall[i]
                for i in range(2 * width):
                    d_old[i] = d_new[i]
                for side in range(2):
                    for i in range(3 * width):
                        d_weights[thread, side, width, i] += d_products[side, r, i]
            add_product(d_inputs[row:], d_products[0, :size, : 3 * width], weights[0])
            add_product(carries, d_products[1, :size, : 3 * width], weights[1])
            add_product(d_weights[thread, 0], inputs[row : row + size].T, d_products[0])
            add_product(d_weights[thread, 1], befores[:size].T, d_products[1])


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
