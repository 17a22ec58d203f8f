"""One axis's taps as constants for a compiler, read off the op so that they cannot differ."""

from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import _disable_current_modes

from interp_ext._integrations.schema import RESIZE, Arguments

# Reading a filter's taps takes memory in the square of the length.
MAX_LENGTH = 2**13


@dataclass(frozen=True)
class Taps:
    """Output d is the sum over k of weights[k, d] * input[indices[k, d]]."""

    indices: torch.Tensor
    weights: torch.Tensor


def read_taps(axis: Arguments, length: int, dtype: torch.dtype, device: torch.device) -> Taps:
    """`axis` comes from `split_axes`, with its size known. The rest describes the data."""
    real = torch.float64 if dtype == torch.float64 else torch.float32
    with _disable_current_modes():
        matrix = RESIZE(**axis | {"input": torch.eye(length, dtype=real, device="cpu")}).T
        indices = matrix.abs().topk(max(1, int(matrix.count_nonzero(0).max())), dim=0).indices
        # Zero times a NaN would spread it, so spare taps share the largest one's weight instead.
        indices = indices.where(matrix.gather(0, indices) != 0, indices[0]).contiguous()
        shared = indices == indices[0]
        weights = matrix.gather(0, indices) / shared.sum(0).where(shared, 1)
        return Taps(indices.to(device), weights.to(device))
