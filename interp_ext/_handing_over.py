"""The calls of `interpolate` that go to torch or to a tensor's override, and not to our kernels."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.overrides import handle_torch_function

from interp_ext import _stock

# The arguments of `interpolate` after `input`, and their names.
Arguments = tuple[Any, ...]
_NAMES = ("size", "scale_factor", "mode", "align_corners", "recompute_scale_factor", "antialias")

_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
# How a type of tensor declines a function or an op that it doesn't know. It may know torch's.
_DECLINED = (NotImplementedError, TypeError)

Interpolate = Callable[..., torch.Tensor]


def to_torch(input: torch.Tensor, arguments: Arguments) -> torch.Tensor:
    return _stock.interpolate(input, **_by_name(arguments))


def to_override(ours: Interpolate, input: torch.Tensor, arguments: Arguments) -> torch.Tensor:
    try:
        return handle_torch_function(ours, (input,), input, **_by_name(arguments))
    except _DECLINED:
        if type(input) in _PLAIN_TENSORS:
            raise
        return to_torch(input, arguments)


def unknown_mode(known: Iterable[str], input: torch.Tensor, arguments: Arguments) -> torch.Tensor:
    """A newer torch may have it."""
    try:
        return to_torch(input, arguments)
    except NotImplementedError as error:
        raise NotImplementedError(
            f"mode must be one of {', '.join(known)}, or another that torch has, but got "
            f"{_by_name(arguments)['mode']!r}. torch says: {error}"
        ) from None


def quantized(ours: Interpolate, input: torch.Tensor, arguments: Arguments) -> torch.Tensor:
    """FX quantization sends every mode here, but torch has quantized kernels for only a few."""
    try:
        return to_torch(input, arguments)
    except (NotImplementedError, ValueError):
        if input.qscheme() != torch.per_tensor_affine:
            raise
    output = ours(input.dequantize(), *arguments)
    return torch.quantize_per_tensor(output, input.q_scale(), input.q_zero_point(), input.dtype)


def refused(error: Exception, input: torch.Tensor, arguments: Arguments) -> torch.Tensor | None:
    """torch's result for a call that we have refused, or None if our error stands.

    torch accepts a few oddities that we don't, such as the mean of an empty axis.
    """
    # torch's `area` has checks of its own, which raise ValueError in newer versions.
    is_area_check = type(error) is RuntimeError and _by_name(arguments)["mode"] == "area"
    if not (isinstance(error, (ValueError, *_DECLINED)) or is_area_check):
        return None  # torch's other modes refuse the same, or this is a failure while running.
    try:
        return to_torch(input, arguments)
    except Exception as torchs:
        was_declined = type(input) not in _PLAIN_TENSORS and isinstance(error, _DECLINED)
        if was_declined or (is_area_check and isinstance(torchs, ValueError)):
            raise
        return None


def _by_name(arguments: Arguments) -> dict[str, Any]:
    return dict(zip(_NAMES, arguments, strict=True))
