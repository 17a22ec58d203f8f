"""One axis's taps as constant tensors, for a compiler to apply."""

from typing import NamedTuple

import torch

from interp_ext import _native
from interp_ext._integrations.schema import Arguments, rules_of


class Taps(NamedTuple):
    """Output d is the sum over k of weights[k, d] * input[indices[k, d]]."""

    indices: torch.Tensor
    weights: torch.Tensor


def read_taps(axis: Arguments, length: int, dtype: torch.dtype, device: torch.device) -> Taps:
    """`axis` comes from `split_axes`, with one or two taps for each output and no region."""
    is_float64 = dtype == torch.float64
    scale = axis["scale"][0] if axis["scale"] else None
    outputs = _native.taps(length, int(*axis["size"]), scale, rules_of(axis), is_float64)
    width = max(len(weights) for _, weights in outputs)
    indices, weights = [], []
    for first, own in outputs:
        is_full = len(own) == width
        # A spare tap with a weight of 0 would spread NaN, so a lone tap is taken as two halves.
        indices.append([first + k * is_full for k in range(width)])
        weights.append(own if is_full else [own[0] / width] * width)
    real = torch.float64 if is_float64 else torch.float32
    return Taps(
        torch.tensor(indices, device=device).T.contiguous(),
        torch.tensor(weights, dtype=real, device=device).T.contiguous(),
    )
