"""Sums over the G x G directed blocks into which groups cut a graph. `members` is [F, N, G]."""

import torch
from torch import Tensor


def block_sums(values: Tensor, members: Tensor) -> Tensor:
    """[F, N, N] -> [F, G, G]"""
    return members.mT @ values @ members


def pair_counts(members: Tensor) -> Tensor:
    """The ordered pairs of different agents in each block [F, G, G]."""
    sizes = members.sum(1)
    return sizes[:, :, None] * sizes[:, None] - sizes.diag_embed()


def intra_and_cross(blocks: Tensor) -> Tensor:
    """The sums [2] of the diagonal and of the other entries of `blocks` [..., G, G]."""
    same = torch.eye(blocks.shape[-1], device=blocks.device)
    return torch.stack([(blocks * same).sum(), (blocks * (1 - same)).sum()])


def pair_distances(vectors: Tensor, members: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """Summed distances between `vectors` [F, N, ...], and pair counts, each as (within, between)."""
    distances = torch.cdist(vectors, vectors) * pairs
    return intra_and_cross(block_sums(distances, members)), intra_and_cross(block_sums(pairs, members))
