"""`interpolate`: torch's arguments in, the op's rules out."""

import contextlib
import itertools
import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function_unary

from interp_ext import _handing_over, _native, _stock
from interp_ext._torch_private import is_jit_tracing, substitute_in_torchscript

_SPATIAL_DIMS = {1: (2,), 2: (2, 3), 3: (2, 3, 4)}

_NOT_ARRAYS = (tuple, list, int, torch.SymInt)
_REALS = (int, numbers.Real, torch.SymFloat, torch.SymInt)

_FILTERED_DTYPES = (
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
    *(torch.uint8, torch.int16, torch.uint16),
)

_UNFILTERED_RULES: dict[str, _native.Rules] = {
    "nearest": ("nearest_floor", "asymmetric", False, -0.75, "clamp", "torch"),
    "nearest-exact": ("nearest_half_up", "half_pixel", False, -0.75, "clamp", "torch"),
    "area": ("pool", "asymmetric", False, -0.75, "clamp", "torch"),
    "inter-area": ("inter_area", "half_pixel", False, -0.75, "clamp", "torch"),
}

# Each mode's filter, and the number of spatial dimensions that it takes, if it is particular.
_FILTERS = {
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "cubic": ("cubic", 1),
    "bicubic": ("cubic", 2),
    "tricubic": ("cubic", 3),
    "lanczos": ("lanczos", None),
}

_MODES = (*_UNFILTERED_RULES, *_FILTERS)


def interpolate(
    input: torch.Tensor,
    size: int | Sequence[int] | torch.Tensor | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> torch.Tensor:
    """Resizes the 1 to 3 dimensions after batch and channel, as `F.interpolate` does.

    Args:
        input: A tensor of shape (N, C, W), (N, C, H, W) or (N, C, D, H, W). The nearest modes
            take any dtype; the others take float64, float32, float16, bfloat16, uint8, int16 and
            uint16.
        size: The output's spatial size: one length for all, or one for each.
        scale_factor: What to multiply the spatial size by, instead of `size`.
        mode: "nearest", "nearest-exact", "area", "inter-area" or "lanczos" at any rank; or by
            rank, "linear", "bilinear" or "trilinear", and "cubic", "bicubic" or "tricubic".
        align_corners: Match the centres of the corner pixels rather than their outer edges.
            For the linear and cubic modes.
        recompute_scale_factor: Use `scale_factor` only to find the size, and not to place samples.
        antialias: Widen the filter when shrinking, as Pillow does. "lanczos" requires it.

    Example:
        >>> image = torch.rand(1, 3, 480, 640)
        >>> interpolate(image, size=(224, 224), mode="bicubic", antialias=True).shape
        torch.Size([1, 3, 224, 224])
    """
    if not is_dynamo_compiling():
        try:
            plain = _native.interpolate_if_plain(
                input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
            )
        except RuntimeError as error:
            arguments = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
            if (plain := _handing_over.refused(error, input, arguments)) is None:
                raise
        if plain is not None:
            return plain
    arguments = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    if has_torch_function_unary(input):
        return _handing_over.to_override(interpolate, input, arguments)
    if not isinstance(input, torch.Tensor):
        raise TypeError(f"input must be a torch.Tensor, but got {type(input).__name__}")
    if not isinstance(mode, str) or mode not in _MODES:
        return _handing_over.unknown_mode(_MODES, input, arguments)
    if not _native.has_kernels(input):
        if input.is_quantized:
            return _handing_over.quantized(interpolate, input, arguments)
        # What torch lacks, such as tricubic, our op computes with torch's ordinary operations.
        with contextlib.suppress(TypeError, ValueError, NotImplementedError):
            return _handing_over.to_torch(input, arguments)
    if is_jit_tracing():  # It would freeze the sizes that our op is given.
        return _handing_over.to_torch(input, arguments)
    try:
        return _run_kernels(input, *arguments)
    except (TypeError, ValueError, RuntimeError) as error:
        if (output := _handing_over.refused(error, input, arguments)) is None:
            raise
        return output


substitute_in_torchscript(interpolate, _stock.shared)


def _run_kernels(
    input: torch.Tensor,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
) -> torch.Tensor:
    # The checks come in torch's order, so that a call with two faults raises what torch raises.
    if align_corners is not None and mode in _UNFILTERED_RULES:
        raise ValueError(f"align_corners can be set with the linear and cubic modes, not {mode!r}")
    axes = input.dim() - 2
    scale = None
    if size is None:
        if scale_factor is None:
            raise ValueError("either size or scale_factor should be defined")
        factors = _per_axis("scale_factor", scale_factor, axes)
        if not (recompute_scale_factor or mode == "area"):
            factors = scale = _checked_scale(factors)
        lengths = [_scaled(input.size(2 + i), factors[i]) for i in range(axes)]
    elif scale_factor is not None:
        raise ValueError("only one of size or scale_factor should be defined")
    else:
        lengths = _checked_size(size, axes)
        if recompute_scale_factor:
            raise ValueError("recompute_scale_factor is not meaningful with an explicit size")
    rules = _rules(mode, axes, align_corners, antialias)
    # The op refuses these too, but by then a compiler would have recorded it.
    if input.dtype not in _FILTERED_DTYPES and "nearest" not in mode:
        raise NotImplementedError(f"{mode} takes one of {_FILTERED_DTYPES}, not {input.dtype}")
    return _native.resize(input, _SPATIAL_DIMS[axes], lengths, scale, rules)


def _per_axis(name: str, value: Any, axes: int) -> list[Any]:
    if not isinstance(value, (list, tuple)):
        return [value] * axes
    if len(value) != axes:
        raise ValueError(
            f"{name} must have one value for each of the input's {axes} spatial dimensions, "
            f"but got {value}. The input is laid out as (N, C, d1, d2, ...)."
        )
    return list(value)


def _checked_size(size: Any, axes: int) -> list[Any]:
    # Dynamo refuses to look for an attribute on a symbolic int.
    if not isinstance(size, _NOT_ARRAYS) and getattr(size, "ndim", 0) == 1:
        size = size.tolist() * axes if len(size) == 1 else size.tolist()
    lengths = _per_axis("size", size, axes)
    for i, length in enumerate(lengths):
        if type(length) is int:
            continue
        if isinstance(length, torch.Tensor) and length.numel() == 1:
            length = length.item()  # Unlike `index`, it may stay unknown while compiling.
        if type(length) is not int and not isinstance(length, torch.SymInt):
            # torch looks for a bool in the first place only.
            if (i == 0 and isinstance(length, bool)) or not hasattr(length, "__index__"):
                raise TypeError(f"size must be an int or a sequence of ints, but got {size!r}")
            length = operator.index(length)
        lengths[i] = length
    return lengths


def _checked_scale(factors: list[Any]) -> list[float]:
    for i, factor in enumerate(factors):
        if type(factor) is not float:
            # After the first place, torch takes whatever converts to a float.
            if not (isinstance(factor, _REALS) or (i > 0 and hasattr(factor, "__float__"))):
                raise TypeError(f"scale_factor must be a float or floats, but got {factor!r}")
            factor = factors[i] = float(factor)
        if not 0 < factor < math.inf:
            raise RuntimeError(f"scale_factor must be positive and finite, but got {factor}")
    return factors


def _scaled(length: int, factor: Any) -> Any:
    # Kept in integers, a symbolic size can be proved equal to that of a skip connection.
    if type(factor) is float and factor.is_integer():
        return length * int(factor)
    return torch.sym_int(length * factor)


def _rules(mode: str, axes: int, align_corners: bool | None, antialias: bool) -> _native.Rules:
    if antialias and mode not in _FILTERS:
        raise ValueError(f"antialias needs a linear, cubic or lanczos mode, but got {mode!r}")
    # torch looks at antialias first, so with it a wrong rank is a ValueError.
    mismatch = ValueError if antialias else NotImplementedError
    if not 1 <= axes <= 3:
        raise mismatch(f"Only 3D, 4D and 5D input tensors are supported, but got {axes + 2}D")
    if mode in _UNFILTERED_RULES:
        return _UNFILTERED_RULES[mode]

    filter, needed = _FILTERS[mode]
    if needed is None:
        if align_corners or not antialias:
            raise ValueError("lanczos mode requires antialias=True, and refuses align_corners=True")
    elif needed != axes:
        raise mismatch(f"Got {axes + 2}D input, but {mode} mode needs {needed + 2}D input")
    if align_corners is not None and type(align_corners) is not bool:
        raise TypeError(f"align_corners must be a bool or None, but got {align_corners!r}")

    if antialias:
        coordinates = "half_pixel_corner_step" if align_corners else "half_pixel"
        return filter, coordinates, True, -0.5, "drop", "torch"
    coordinates = "align_corners" if align_corners else "half_pixel"
    return filter, coordinates, False, -0.75, "clamp", "torch"


def _teach_plain_modes() -> None:
    for mode, axes, antialias in itertools.product(_MODES, _SPATIAL_DIMS, (False, True)):
        for align_corners in (None, False, True) if mode in _FILTERS else (None,):
            with contextlib.suppress(ValueError, NotImplementedError):
                rules = _rules(mode, axes, align_corners, antialias)
                _native.add_plain_mode(mode, axes, align_corners, antialias, rules)


_teach_plain_modes()
