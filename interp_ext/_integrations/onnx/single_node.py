"""A call as one Resize or AveragePool, where that computes the same at every size.

What ONNX leaves open, such as how a tie is rounded, is taken from ONNX Runtime.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from interp_ext._integrations.onnx.axis import WHOLE, Axis, Rules, place_samples
from interp_ext._integrations.onnx.graph import (
    Symbol,
    Value,
    cast,
    clip,
    float32,
    integers,
    is_certain,
)

_MODES = {
    "nearest_floor": {"mode": "nearest", "nearest_mode": "floor"},
    "nearest_ceil": {"mode": "nearest", "nearest_mode": "ceil"},
    "nearest_half_down": {"mode": "nearest", "nearest_mode": "round_prefer_floor"},
    "nearest_half_up": {"mode": "nearest", "nearest_mode": "round_prefer_ceil"},
    "linear": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
}
_COORDINATES = {
    "half_pixel": "half_pixel",
    "asymmetric": "asymmetric",
    "align_corners": "align_corners",
    "half_pixel_or_first": "pytorch_half_pixel",
    # These two only while no axis has a lone output.
    "half_pixel_or_edge": "half_pixel",
    "corners_or_centre": "align_corners",
}
_FILTERED_TYPES = ("float32", "float16", "bfloat16")
_COPIED_TYPES = ("float32", "float16", "uint8", "int8", "int32")
# AveragePool sums in float32, which drifts over larger windows.
_LARGEST_POOL = 2**14


def as_single_node(
    x: Symbol, shape: list[Value], rules: Rules, axes: list[Axis], fill: float
) -> Value | None:
    """`shape` is the output's."""
    if not _runtime_has_kernel(rules, len(shape), {axis.dim for axis in axes}):
        return None
    source = cast(x, np.float32) if rules.dtype == "bfloat16" else x  # ONNX Runtime lacks it.
    if rules.filter == "pool":
        result = _average_pool(source, len(shape), axes)
    else:
        result = _resize(source, shape, rules, axes, fill)
    return None if result is None else cast(result, x.dtype)


def _runtime_has_kernel(rules: Rules, rank: int, dims: set[int]) -> bool:
    if rules.is_nearest:
        return rules.dtype in _COPIED_TYPES
    if rules.dtype not in _FILTERED_TYPES:
        return False
    is_spatial = min(dims) >= 2 and rank <= 5
    if rules.filter == "linear" and not rules.antialias:
        return is_spatial or rank == 2 or (rank == 4 and dims <= {1, 2})
    return is_spatial and (rank == 4 or rules.filter == "pool")


def _average_pool(x: Symbol, rank: int, axes: list[Axis]) -> Symbol | None:
    if not all(axis.is_fixed and axis.inputs % axis.outputs == 0 for axis in axes):
        return None
    lengths = {axis.dim: int(axis.inputs // axis.outputs) for axis in axes}
    window = [lengths.get(dim, 1) for dim in range(2, rank)]
    if math.prod(window) > _LARGEST_POOL:
        return None
    return Symbol("AveragePool", x, dtype=x.dtype, kernel_shape=window, strides=window)


def _resize(
    x: Symbol, shape: list[Value], rules: Rules, axes: list[Axis], fill: float
) -> Symbol | None:
    crops = any(axis.region != WHOLE for axis in axes)
    if not _has_same_rules(rules, axes, crops):
        return None
    if rules.spans_corners and not rules.divides:
        axes = [replace(axis, scale=None) for axis in axes]  # It only sets the output's length.

    def per_dim(values: list[Any], otherwise: float) -> list[Any]:
        by_dim = {axis.dim: value for axis, value in zip(axes, values, strict=True)}
        return [by_dim.get(dim, otherwise) for dim in range(len(shape))]

    def agrees(by_scale: bool) -> bool:
        return all(_agrees(rules, axis, by_scale, crops, len(axes) == 1) for axis in axes)

    if agrees(by_scale=True):
        target = [np.array(per_dim([axis.scale for axis in axes], 1), np.float32)]
    elif agrees(by_scale=False):
        target = [None, integers(*shape)]  # type: ignore[list-item]
    else:
        return None

    attributes: dict[str, Any] = dict(_MODES[rules.filter])
    attributes["coordinate_transformation_mode"] = _COORDINATES[rules.coordinates]
    if rules.is_stretched:
        attributes["antialias"] = 1
    if rules.filter == "cubic":
        attributes["cubic_coeff_a"] = rules.cubic_a
    if rules.border == "drop" and (rules.is_stretched or rules.filter == "cubic"):
        attributes["exclude_outside"] = 1
    roi = None
    if crops:
        attributes["coordinate_transformation_mode"] = "tf_crop_and_resize"
        attributes["extrapolation_value"] = fill
        starts, ends = ([axis.region[side] for axis in axes] for side in (0, 1))
        roi = np.array(per_dim(starts, 0) + per_dim(ends, 1), np.float32)
    return Symbol("Resize", x, roi, *target, dtype=x.dtype, **attributes)


def _has_same_rules(rules: Rules, axes: list[Axis], crops: bool) -> bool:
    if rules.filter not in _MODES or rules.coordinates not in _COORDINATES:
        return False
    # ONNX widens the filter by the ratio of the lengths, whatever the step.
    if rules.is_stretched and (crops or (rules.spans_corners and not rules.divides)):
        return False
    if crops:
        # At run time an axis might keep its length, and ONNX Runtime would then skip its crop.
        is_fixed = all(axis.is_fixed for axis in axes)
        return rules.coordinates == "corners_or_centre" and is_fixed and "int" not in rules.dtype
    if rules.coordinates in ("half_pixel_or_edge", "corners_or_centre"):
        return all(is_certain(axis.outputs > 1) or (axis.ratio or 0) > 1 for axis in axes)
    return True


def _agrees(rules: Rules, axis: Axis, by_scale: bool, crops: bool, is_signal: bool) -> bool:
    """Whether a Resize that is given scales, or else sizes, does what we do to the axis."""
    if not (_scale_suffices(rules, axis) if by_scale else _size_suffices(axis)):
        return False
    if axis.is_fixed and not _picks_same_pixels(rules, axis, by_scale, crops):
        return False
    if rules.divides:
        return True
    is_exact = not rules.spans_corners and _is_power_of_two(axis.factor)
    if rules.is_nearest:
        return axis.is_fixed or is_exact or _repeats_evenly(rules, axis)
    # Resize places samples in float32, which on a long axis is more than a rounding error.
    # A lone axis with no bound on its length may well be that long. An image's side seldom is.
    return is_exact or not (is_signal if axis.is_long is None else axis.is_long)


def _scale_suffices(rules: Rules, axis: Axis) -> bool:
    if axis.scale is None:
        return False
    if axis.is_fixed:
        return bool(np.floor(float32(axis.inputs * float32(axis.scale))) == axis.outputs)
    # A scale just over 1 leaves short axes at their length, which has rules of its own.
    return axis.follows_scale and (rules.divides or not 1 < axis.scale < 1.5)


def _size_suffices(axis: Axis) -> bool:
    return axis.scale in (None, axis.ratio) or is_certain(axis.inputs * axis.scale == axis.outputs)


def _picks_same_pixels(rules: Rules, axis: Axis, by_scale: bool, crops: bool) -> bool:
    """Compares the choices that a rounding can tip, on an axis of fixed lengths."""
    if axis.inputs == axis.outputs:
        return False  # ONNX Runtime may copy it, but an axis that we copy never gets here.
    ours = place_samples(rules, axis)
    theirs = place_samples(
        replace(rules, arithmetic="float32_quotient"),
        axis if by_scale else replace(axis, scale=None),
    )
    if crops and np.any(theirs.is_outside != (axis.region != WHOLE and ours.is_outside)):
        return False
    picks = [clip(samples.nearest, 0, axis.inputs - 1) for samples in (ours, theirs)]
    return not rules.is_nearest or np.array_equal(*picks)


def _is_power_of_two(factor: Value) -> bool:
    return not isinstance(factor, Symbol) and math.frexp(factor)[0] == 0.5


def _repeats_evenly(rules: Rules, axis: Axis) -> bool:
    """Whether nearest repeats each input `ratio` times, as Resize does, at any length."""
    if axis.ratio is None or axis.factor != axis.ratio:
        return False
    if rules.coordinates == "half_pixel":
        return rules.filter in ("nearest_half_down", "nearest_half_up")  # There are no ties.
    # For a few ratios, 41 being the first, a float32 step falls short of the next pixel.
    reaches_next = rules.arithmetic == "exact" or float32(float32(1 / axis.ratio) * axis.ratio) >= 1
    return rules.coordinates == "asymmetric" and rules.filter == "nearest_floor" and reaches_next
