"""What the regularisers share: their result, and the rows of a batch that they work on."""

from typing import NamedTuple

import torch
from pydantic import BaseModel, Field
from torch import Tensor


class Penalty(NamedTuple):
    loss: Tensor  # add it to yours
    statistics: dict[str, Tensor]  # detached scalars


class RowOptions(BaseModel, extra="forbid", allow_inf_nan=False):
    max_rows: int | None = Field(
        1024, ge=2, description="Training draws this many rows from a larger batch. Null uses them all."
    )


def pick_rows(mask: Tensor | None, limit: int | None, **named: tuple[Tensor, int | None]) -> list[Tensor]:
    """Flatten the leading axes of each (tensor, width), and keep at most `limit` of the rows in `mask`.

    A width of None means one value a row. Masked rows are never read, so they may hold anything.
    Half-precision rows come back as float32.
    """
    (first, (leader, _)), *_ = named.items()
    leading = leader.shape[:-1]
    for name, (tensor, width) in (named if mask is None else named | {"mask": (mask, None)}).items():
        expected = (*leading,) if width is None else (*leading, width)
        if tensor.shape != expected:
            raise ValueError(
                f"{name} has shape {list(tensor.shape)}, not {list(expected)}: features go on the last axis, "
                f"and every input has the leading axes of {first}"
            )
    rows = [tensor.reshape(-1, *tensor.shape[len(leading) :]) for tensor, _ in named.values()]
    kept = (
        torch.arange(len(rows[0]), device=leader.device) if mask is None else mask.flatten().nonzero()[:, 0]
    )
    if limit is not None and len(kept) > limit:
        kept = kept[torch.randperm(len(kept), device=kept.device)[:limit]]
    if len(kept) < len(rows[0]):
        rows = [tensor.index_select(0, kept) for tensor in rows]
    return [tensor.float() if tensor.dtype in (torch.half, torch.bfloat16) else tensor for tensor in rows]


def labelled_rows(
    mean: Tensor,
    log_var: Tensor,
    labels: Tensor,
    mask: Tensor | None,
    dim: int,
    classes: int,
    limit: int | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`pick_rows` for Gaussian codes with labels. Every label in `mask` is checked, drawn or not."""
    if labels.is_floating_point():
        raise ValueError(f"labels must be integers, not {labels.dtype}: pass class indices")
    mean, log_var, picked = pick_rows(
        mask, limit, mean=(mean, dim), log_var=(log_var, dim), labels=(labels, None)
    )
    labels = labels.long()
    wrong = (labels < 0) | (labels >= classes)
    if (wrong := wrong if mask is None else wrong & mask.bool()).any():
        raise ValueError(
            f"label {int(labels[wrong][0])} is outside 0 to {classes - 1}: raise classes, or mask that row"
        )
    return mean, log_var, picked.long()


def check_sizes(least: int, **sizes: int) -> None:
    for name, size in sizes.items():
        if size < least:
            raise ValueError(f"{name}={size} must be at least {least}")


def row_mean(values: Tensor) -> Tensor:
    """The mean over rows of each row's sum, or 0 without rows."""
    return values.sum() / max(len(values), 1)
