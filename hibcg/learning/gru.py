"""A GRU over packed rows.

On the processor a step is one batched product, of the input and of the state, and one compiled loop for all
the rest. Their buffers are small and stay in the cache, which beats one large product of all the inputs.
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
TANH_ABOVE = tuple(np.array([78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32))
TANH_BELOW = tuple(
    np.array([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32)
)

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
    """An axis of two holds the input's side, then the state's."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, first: Tensor, sizes: list[int], *parameters: Tensor) -> Tensor:
        weights, biases = torch.stack(parameters[:2]), torch.stack(parameters[2:])
        transposed, (tracks, width) = weights.mT.contiguous(), first.shape
        pairs, states = inputs.new_empty(2, *inputs.shape), torch.empty_like(inputs)
        pairs[0], pairs[1, :tracks] = inputs, first
        keep = any(ctx.needs_input_grad)
        gates = inputs.new_empty(len(inputs) if keep else tracks, 4 * width)
        scratch = _Scratch(tracks, 3 * width)
        arrays = _arrays(biases, pairs[1], gates, states)
        steps = zip(
            accumulate(sizes, initial=0), pairs.split_with_sizes(sizes, 1), [*sizes[1:], 0], strict=False
        )
        for start, pair, survivors in steps:
            products, products_array = scratch[pair.shape[1]]
            torch.bmm(pair, transposed, out=products)
            _forward_step(start, start * keep, survivors, products_array, *arrays)
        ctx.sizes = sizes
        ctx.save_for_backward(weights, pairs, gates)
        return states

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        weights, pairs, gates = ctx.saved_tensors
        sizes, tracks, width = ctx.sizes, ctx.sizes[0], pairs.shape[2]
        d_inputs, d_weights = torch.empty_like(pairs[0]), torch.zeros_like(weights)
        carry, d_biases = pairs.new_zeros(tracks, width), pairs.new_zeros(tracks, 4 * width)
        wide, narrow = _Scratch(tracks, 3 * width), _Scratch(tracks, width)
        d_inputs_array, *arrays = _arrays(d_inputs, grads[0].contiguous(), pairs[1], gates, carry, d_biases)
        d_pair_array = narrow[0][1]
        steps = zip(accumulate(sizes, initial=0), sizes, pairs.split_with_sizes(sizes, 1), strict=False)
        for start, size, pair in reversed(list(steps)):
            d_products, d_products_array = wide[size]
            _backward_step(start, d_pair_array[1], d_products_array, *arrays)
            d_pair, d_pair_array = narrow[size]
            torch.bmm(d_products, weights, out=d_pair)
            d_weights.baddbmm_(d_products.mT, pair)
            d_inputs_array[start : start + size] = d_pair_array[0]
        d_gates, d_candidate, d_recall = d_biases.sum(0).split([2 * width, width, width])
        return (
            d_inputs,
            None,
            None,
            *d_weights,
            torch.cat([d_gates, d_candidate]),
            torch.cat([d_gates, d_recall]),
        )


class _Scratch(dict[int, tuple[Tensor, np.ndarray]]):
    """One buffer, seen as [2, size, width] by torch and by NumPy for whatever size is looked up."""

    def __init__(self, most: int, width: int) -> None:
        self.buffer = torch.empty(2 * most, width)

    def __missing__(self, size: int) -> tuple[Tensor, np.ndarray]:
        view = self.buffer[: 2 * size].view(2, size, self.buffer.shape[1])
        return self.setdefault(size, (view, view.numpy()))


def _use_torchs_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # numba's first call resets the OpenMP pool that the two share
        torch.set_num_threads(threads)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().numpy() for tensor in tensors]


@kernel(parallel=True)
def _forward_step(
    start: int,
    gates_start: int,
    survivors: int,
    products: np.ndarray,
    biases: np.ndarray,
    befores: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
) -> None:
    """A row of `gates` is the reset gate, the update gate, the candidate and the product that it recalls."""
    size, width = products.shape[1], states.shape[1]
    for track in numba.prange(size):
        new, old, gate = products[0, track], products[1, track], gates[gates_start + track]
        before, state = befores[start + track], states[start + track]
        for i in range(3 * width):
            new[i] += biases[0, i]
            old[i] += biases[1, i]
        for i in range(2 * width):
            gate[i] = HALF + HALF * tanh(HALF * (new[i] + old[i]))
        update, candidate, recall = gate[width:], gate[2 * width :], gate[3 * width :]
        new, old = new[2 * width :], old[2 * width :]
        for i in range(width):
            recall[i] = old[i]
            candidate[i] = tanh(new[i] + gate[i] * old[i])
        for i in range(width):
            state[i] = candidate[i] + update[i] * (before[i] - candidate[i])
        if track < survivors:
            for i in range(width):
                befores[start + size + track, i] = state[i]


@kernel(parallel=True)
def _backward_step(
    start: int,
    through: np.ndarray,
    d_products: np.ndarray,
    d_states: np.ndarray,
    befores: np.ndarray,
    gates: np.ndarray,
    carries: np.ndarray,
    d_biases: np.ndarray,
) -> None:
    """The later step's gradient comes `through` its product, and past it in `carries`."""
    width = carries.shape[1]
    for track in numba.prange(d_products.shape[1]):
        row, carry, d_bias = start + track, carries[track], d_biases[track]
        d_state, before, reset = d_states[row], befores[row], gates[row]
        update, candidate, recall = reset[width:], reset[2 * width :], reset[3 * width :]
        d_new, d_old = d_products[0, track], d_products[1, track]
        d_update, d_candidate, d_recall = d_new[width:], d_new[2 * width :], d_old[2 * width :]
        if track < len(through):
            for i in range(width):
                carry[i] += through[track, i]
        for i in range(width):
            d_blend = (d_state[i] + carry[i]) * (ONE - update[i])
            d_candidate[i] = d_blend * (ONE - candidate[i] * candidate[i])
            d_update[i] = d_blend * update[i] * (before[i] - candidate[i])
            carry[i] = (d_state[i] + carry[i]) * update[i]
        d_recall_bias = d_bias[3 * width :]
        for i in range(width):
            d_recall[i] = d_candidate[i] * reset[i]
            d_new[i] = d_recall[i] * (ONE - reset[i]) * recall[i]
            d_recall_bias[i] += d_recall[i]
        for i in range(2 * width):
            d_old[i] = d_new[i]
        for i in range(3 * width):
            d_bias[i] += d_new[i]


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
