"""ONNX's `Resize` at opset 19, with ONNX Runtime's conventions."""

import math
from typing import Any

import torch

from interp_ext import _arguments
from interp_ext._call import Call, rules
from interp_ext._integrations import is_exporting_to_onnx
from interp_ext._torch_private import is_jit_tracing
from interp_ext.compat import _integers
from interp_ext.resizing import COORDINATES

_MODES = {name: name for name in ("nearest", "linear", "cubic")}
_NEAREST_MODES = {
    "round_prefer_floor": "nearest_half_down",
    "round_prefer_ceil": "nearest_half_up",
    "floor": "nearest_floor",
    "ceil": "nearest_ceil",
}
_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}


def resize(
    X: torch.Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str | bytes = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str | bytes = "stretch",
    mode: str | bytes = "nearest",
    nearest_mode: str | bytes = "round_prefer_floor",
) -> torch.Tensor:
    """Runs a `Resize` node: its inputs in order, and its attributes by name.

    `roi`, `scales` and `sizes` are sequences, arrays or tensors. An empty one counts as absent.
    Linear and cubic refuse integers past 2^40, whose last bits they would lose.

    Example:
        >>> resize(torch.tensor([[1.0, 3.0]]), scales=[1, 2], mode="linear")
        tensor([[1.0000, 1.5000, 2.5000, 3.0000]])
    """
    rank = _arguments.rank_of("X", X)
    axes = _arguments.listed(axes)
    dims = _arguments.axes("axes", axes, rank) if axes or not rank else tuple(range(rank))
    policy = _choice("keep_aspect_ratio_policy", keep_aspect_ratio_policy, _POLICIES)
    shape = X.shape
    size, scale = _size_and_scale([shape[dim] for dim in dims], scales, sizes, policy)

    filter = _choice("mode", mode, _MODES)
    nearest = _choice("nearest_mode", nearest_mode, _NEAREST_MODES)
    antialias = _arguments.flag("antialias", antialias)
    if antialias and filter == "nearest":
        raise ValueError("antialias needs mode 'linear' or 'cubic', but got 'nearest'")
    coordinates = _choice(
        "coordinate_transformation_mode", coordinate_transformation_mode, COORDINATES
    )
    call_rules = rules(
        nearest if filter == "nearest" else filter,
        coordinates,
        "float32_quotient",
        antialias=antialias,
        cubic_a=_bounded("cubic_coeff_a", cubic_coeff_a, 16),
        border="drop" if _arguments.flag("exclude_outside", exclude_outside) else "clamp",
    )
    region = _region(roi, len(dims)) if coordinates == COORDINATES["tf_crop_and_resize"] else None
    fill = _arguments.real("extrapolation_value", extrapolation_value)
    if X.dtype not in _integers.DTYPES:
        return Call(dims, size, scale, call_rules, region, fill).run(X)

    if region is not None:
        if math.isnan(fill):
            raise ValueError(f"extrapolation_value must be a number for {X.dtype}, but got nan")
        fill = _integers.saturated(fill, X.dtype)
    call = Call(dims, size, scale, call_rules, region, fill)
    if filter == "nearest" or X.dtype == torch.uint8:
        return call.run(X)
    if _is_copy(X, call):
        return X.clone()
    return _integers.filter_in_float64(X, call, truncates=filter == "linear" and not antialias)


def _is_copy(X: torch.Tensor, call: Call) -> bool:
    """Whether nothing is cropped and no length changes, for every size that a graph may serve."""
    if is_jit_tracing() or call.region not in (None, [0, 1] * len(call.dims)):
        return False
    kept = [X.size(dim) == length for dim, length in zip(call.dims, call.size, strict=True)]
    if not torch.compiler.is_compiling():
        return all(kept)
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return all([statically_known_true(is_kept) for is_kept in kept])


def _choice(name: str, value: str | bytes, options: dict[str, _arguments.T]) -> _arguments.T:
    # The onnx package hands out a node's strings as bytes.
    return _arguments.choice(name, value.decode() if isinstance(value, bytes) else value, options)


def _bounded(name: str, value: Any, limit: int) -> float:
    number = _arguments.real(name, value)
    if not abs(number) <= limit:
        raise ValueError(f"{name} takes numbers from -{limit} to {limit}, but got {number}")
    return number


def _size_and_scale(
    lengths: list[Any], scales: Any, sizes: Any, policy: Any
) -> tuple[list[Any], list[float] | None]:
    scale = [_arguments.float32(factor) for factor in _arguments.scales("scales", scales)]
    size = _arguments.lengths("sizes", sizes, least=0)
    if (len(scale) > 0) == (len(size) > 0):
        raise ValueError("exactly one of scales and sizes must be given, after X and roi")
    if scale:
        pairs = zip(lengths, _arguments.one_each("scales", scale, len(lengths)), strict=True)
        return [_arguments.scaled_in_float32(length, factor) for length, factor in pairs], scale

    _arguments.one_each("sizes", size, len(lengths))
    if policy is None:
        return size, None
    if is_jit_tracing():
        return _traced_fit(lengths, size, policy)
    if is_exporting_to_onnx() and any(isinstance(n, torch.SymInt) for n in lengths + size):
        raise NotImplementedError(
            "keep_aspect_ratio_policy finds its scale from the lengths, so it exports to ONNX only "
            "if they are fixed"
        )
    ratios = [new / old for new, old in zip(size, lengths, strict=True) if old > 0]
    common = _arguments.float32(policy(ratios or [1.0]))
    size = [int(_arguments.float32(common * length) + 0.5) for length in lengths]
    return size, [common] * len(lengths) if common > 0 else None


def _traced_fit(lengths: list[Any], size: list[Any], policy: Any) -> tuple[list[Any], list[Any]]:
    """A policy's size and scale by tensor operations, which torch.jit.trace can record."""
    ratios = torch.stack([new / old.double() for new, old in zip(size, lengths, strict=True)])
    common = (ratios.min() if policy is min else ratios.max()).float().double()
    size = [((common * length).float().double() + 0.5).long() for length in lengths]
    return size, [common] * len(lengths)


def _region(roi: Any, count: int) -> list[float]:
    ends = [_bounded("roi", end, 256) for end in _arguments.listed(roi)]
    if len(ends) != 2 * count:
        raise ValueError(f"roi must have {count} starts and then {count} ends, but got {ends}")
    return [ends[side * count + i] for i in range(count) for side in (0, 1)]
