"""ONNX's `Resize` at opset 19, as ONNX Runtime computes it."""

import math
from typing import Any

import torch

from interp_ext import _arguments
from interp_ext._call import Call, rules
from interp_ext.resizing import COORDINATES

_MODES = {name: name for name in ("nearest", "linear", "cubic")}
_NEAREST_MODES = {
    "round_prefer_floor": "nearest_half_down",
    "round_prefer_ceil": "nearest_half_up",
    "floor": "nearest_floor",
    "ceil": "nearest_ceil",
}
_INTEGERS = {getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}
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
    Linear and cubic sum integers other than uint8 in float64, so huge ones lose their last bits.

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
    is_integer = X.dtype in _INTEGERS
    if is_integer and region is not None:
        fill = _as_integer(fill, X.dtype)

    call = Call(dims, size, scale, call_rules, region, fill)
    widens = is_integer and filter != "nearest" and X.dtype != torch.uint8
    Y = call.run(X.double() if widens else X)
    if antialias:
        _fill_kept_axes(Y, shape, call)
    if not widens:
        return Y
    # The op filters no other integers. They are rounded as it rounds uint8.
    Y = Y.add_(Y.sign(), alpha=2**-20 if filter == "linear" and not antialias else 0.5)
    return Y.clamp_(*_limits(X.dtype)).to(X.dtype)


def _fill_kept_axes(Y: torch.Tensor, shape: torch.Size, call: Call) -> None:
    """A scaled axis that keeps its length is copied, yet filled where `roi` leaves the input."""
    if call.region is None or call.scale is None or Y.shape == shape:
        return
    for i, dim in enumerate(call.dims):
        start, end = (_arguments.float32(bound) for bound in call.region[2 * i : 2 * i + 2])
        is_cropped = (start, end) != (0, 1) and call.scale[i] != 1
        if not is_cropped or call.size[i] != shape[dim] or shape[dim] < 2:
            continue
        last = shape[dim] - 1
        # In float32 and in ONNX Runtime's order, which decides a sample on the very edge.
        places = torch.arange(last + 1, dtype=torch.float32, device=Y.device)
        places = places * (end - start) * last / last + _arguments.float32(start * last)
        outside = (places + 0.5 < 0.5) | (places + 0.5 > last + 0.5)
        fill = torch.full((), call.fill, dtype=torch.float64).to(Y.dtype)
        Y.movedim(dim, -1).masked_fill_(outside, fill)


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
        raise ValueError("exactly one of scales and sizes must be given")
    if scale:
        pairs = zip(lengths, _arguments.one_each("scales", scale, len(lengths)), strict=True)
        return [_arguments.scaled_in_float32(length, factor) for length, factor in pairs], scale

    _arguments.one_each("sizes", size, len(lengths))
    if policy is None:
        return size, None
    ratios = [new / old for new, old in zip(size, lengths, strict=True) if old > 0]
    common = _arguments.float32(policy(ratios or [1.0]))
    size = [int(_arguments.float32(common * length) + 0.5) for length in lengths]
    return size, [common] * len(lengths) if common > 0 else None


def _region(roi: Any, count: int) -> list[float]:
    ends = [_bounded("roi", end, 256) for end in _arguments.listed(roi)]
    if len(ends) != 2 * count:
        raise ValueError(f"roi must have {count} starts and then {count} ends, but got {ends}")
    return [ends[side * count + i] for i in range(count) for side in (0, 1)]


def _limits(dtype: torch.dtype) -> tuple[float, float]:
    """The least and greatest floats that convert to an integer dtype."""
    info = torch.iinfo(dtype)
    return float(info.min), math.nextafter(float(info.max + 1), 0)


def _as_integer(fill: float, dtype: torch.dtype) -> float:
    if math.isnan(fill):
        raise ValueError(f"extrapolation_value must be a number for {dtype}, but got nan")
    least, greatest = _limits(dtype)
    return float(int(min(max(fill, least), greatest)))
