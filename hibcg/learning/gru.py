"""A GRU over packed rows, in which only the hidden product is sequential."""

from typing import Any

import torch
from torch import Tensor, nn

aten = torch.ops.aten


def run_gru(cell: nn.GRUCell, inputs: Tensor, hidden: Tensor, sizes: list[int]) -> Tensor:
    """The states [R, H] that `cell` reaches on `inputs` [R, H], packed in steps of `sizes` rows.

    `hidden` [sizes[0], H] is the state before the first step; it gets no gradient.
    """
    return _Gru.apply(inputs, hidden, sizes, cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh)


class _Gru(torch.autograd.Function):
    """Works in place on whole-batch buffers, and forms each weight's gradient in one product."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        first: Tensor,
        sizes: list[int],
        w_in: Tensor,
        w: Tensor,
        b_in: Tensor,
        b: Tensor,
    ) -> Tensor:
        both = 2 * w.shape[1]  # the reset and update gates come first, then the candidate
        gates = torch.addmm(b_in[:both] + b[:both], inputs, w_in[:both].T)
        candidates = torch.addmm(b_in[both:], inputs, w_in[both:].T)
        recalled, states = torch.empty_like(candidates), torch.empty_like(candidates)
        w_gates, w_recall, b_recall = w[:both].T.contiguous(), w[both:].T.contiguous(), b[both:]

        before = first
        for gate, reset, update, candidate, recall, state in _steps(
            sizes, gates, *gates.chunk(2, 1), candidates, recalled, states
        ):
            before = before[: state.shape[0]]
            gate.addmm_(before, w_gates).sigmoid_()
            torch.addmm(b_recall, before, w_recall, out=recall)
            candidate.addcmul_(reset, recall).tanh_()
            before = torch.lerp(candidate, before, update, out=state)

        ctx.sizes = sizes
        ctx.save_for_backward(inputs, first, w_in, w, gates, candidates, recalled, states)
        return states

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, first, w_in, w, gates, candidates, recalled, states = ctx.saved_tensors
        sizes, both = ctx.sizes, 2 * w.shape[1]
        w_gates, w_recall = w[:both], w[both:]
        befores = torch.cat([s[:size] for s, size in zip((first, *states.split(sizes)), sizes, strict=False)])
        d_gates, d_candidates, d_recalled = map(torch.empty_like, (gates, candidates, recalled))

        carry = None
        steps = _steps(
            sizes,
            *(gates, *gates.chunk(2, 1), candidates, recalled, befores),
            *(d_gates, *d_gates.chunk(2, 1), d_candidates, d_recalled, grads[0].clone()),
        )
        for step in reversed(steps):
            gate, reset, update, candidate, recall, before = step[:6]
            d_gate, d_reset, d_update, d_candidate, d_recall, d_state = step[6:]
            if carry is not None:
                d_state[: carry.shape[0]].add_(carry)
            carry = d_state * update
            torch.mul(d_state, before - candidate, out=d_update)
            aten.tanh_backward.grad_input(d_state.sub_(carry), candidate, grad_input=d_candidate)
            torch.mul(d_candidate, recall, out=d_reset)
            torch.mul(d_candidate, reset, out=d_recall)
            aten.sigmoid_backward.grad_input(d_gate, gate, grad_input=d_gate)
            carry.addmm_(d_gate, w_gates).addmm_(d_recall, w_recall)

        d_bias = d_gates.sum(0)
        return (
            (d_gates @ w_in[:both]).addmm_(d_candidates, w_in[both:]),
            None,
            None,
            torch.cat([d_gates.T @ inputs, d_candidates.T @ inputs]),
            torch.cat([d_gates.T @ befores, d_recalled.T @ befores]),
            torch.cat([d_bias, d_candidates.sum(0)]),
            torch.cat([d_bias, d_recalled.sum(0)]),
        )


def _steps(sizes: list[int], *packed: Tensor) -> list[tuple[Tensor, ...]]:
    """For each step, a view of its rows in each tensor."""
    return list(zip(*(tensor.split_with_sizes(sizes) for tensor in packed), strict=True))
