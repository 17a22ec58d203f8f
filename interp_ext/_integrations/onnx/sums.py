"""Applies taps to the data with Gather, Mul and ReduceSum. This follows csrc/core/problem.h."""

import numpy as np

from interp_ext._integrations.onnx.axis import RADII, Rules
from interp_ext._integrations.onnx.graph import (
    Symbol,
    Value,
    cast,
    clip,
    gather,
    integers,
    is_certain,
    is_known,
    largest,
    length_of,
    pick_largest,
    reshape,
    total,
    where,
)
from interp_ext._integrations.onnx.taps import Taps

# A float32 sum of more terms than this drifts.
_FLOAT32_TERMS = 512
# Too small to change a sum, but an infinity times it is still infinite.
_NEGLIGIBLE = 2.0**-64
# The types that ONNX Runtime has a Where for, and that hold every value of the others.
_SELECTABLE = {"float16": "float32", "bfloat16": "float32", "bool": "uint8", "int8": "int32"}
_SELECTABLE |= {"int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}


def apply_taps(x: Symbol, rank: int, rules: Rules, axes: list[Taps], fill: Value) -> Value:
    y: Value = x
    if rules.is_nearest:
        for taps in _shrinking_first(axes):
            y = _resize_axis(y, rank, taps.axis.dim, reshape(taps.indices, -1))
    elif rules.dtype == "uint8":
        y = _filter_bytes(cast(x, np.float64), rank, rules, axes)
    else:
        terms = sum(_window_bound(rules, taps) for taps in axes)
        is_narrow = rules.dtype != "float64" and is_certain(terms <= _FLOAT32_TERMS)
        y = cast(x, np.float32 if is_narrow else np.float64)
        for taps in _shrinking_first(axes):
            y = _weighted_sum(y, rank, taps)
        if rules.dtype in ("int16", "uint16"):
            limits = np.iinfo(rules.dtype)
            y = clip(np.rint(y), limits.min, limits.max)
    y = cast(y, x.dtype)
    for taps in axes:
        y = _fill(y, rank, taps, fill)
    return y


def apply_adjoint(x: Symbol, rank: int, axes: list[Taps]) -> Value:
    """Each value is added to the inputs that its output read."""
    y = cast(x, np.float64)
    for taps in axes:
        dim, (indices, weights) = taps.axis.dim, _without_zeros(taps)
        terms = _fill(y, rank, taps, 0.0)
        terms = Symbol("Unsqueeze", terms, integers(dim), dtype=y.dtype)
        terms = terms * _along(weights, dim, rank)
        shape = [length_of(y, d) for d in range(rank)]
        terms = reshape(terms, *shape[:dim], -1, *shape[dim + 1 :])
        targets = _along(reshape(cast(indices, np.int64), -1), dim, rank)
        targets = Symbol("Expand", targets, Symbol("Shape", terms, dtype=np.int64), dtype=np.int64)
        sums = zeros([*shape[:dim], taps.axis.inputs, *shape[dim + 1 :]], y.dtype)
        y = Symbol(
            "ScatterElements", sums, targets, terms, dtype=y.dtype, axis=dim, reduction="add"
        )
    return cast(y, x.dtype)


def zeros(shape: list[Value], dtype: Value) -> Value:
    return cast(Symbol("ConstantOfShape", integers(*shape), dtype=np.float32), dtype)


def _shrinking_first(axes: list[Taps]) -> list[Taps]:
    return sorted(axes, key=lambda taps: taps.axis.factor if is_known(taps.axis.factor) else 1)


def _window_bound(rules: Rules, taps: Taps) -> Value:
    if not rules.has_radius:
        return np.floor(taps.spacing + 2)
    length = 2 * RADII[rules.filter]
    return np.floor(length * taps.spacing + 2) if rules.antialias else length


def _weighted_sum(x: Symbol, rank: int, taps: Taps) -> Value:
    return _resize_axis(x, rank, taps.axis.dim, *_without_zeros(taps))


def _resize_axis(x: Symbol, rank: int, dim: int, indices: Value, weights: Value = None) -> Value:
    if dim == rank - 1 and rank > 1:
        # ONNX Runtime gathers whole rows several times as fast as single values.
        swap = {"dtype": x.dtype, "perm": [*range(dim - 1), dim, dim - 1]}
        rows = _resize_axis(Symbol("Transpose", x, **swap), rank, dim - 1, indices, weights)
        return Symbol("Transpose", rows, **swap)
    terms = gather(x, indices, dim)
    if weights is None:
        return terms
    return total(terms * _along(cast(weights, x.dtype), dim, rank), dim)


def _without_zeros(taps: Taps) -> tuple[Value, Value]:
    """Zero times a NaN would spread it, so such taps read a pixel that the output uses anyway."""
    is_zero = taps.weights == 0
    if is_certain(np.logical_not(is_zero)):
        return taps.indices, taps.weights
    indices = where(is_zero, pick_largest(taps.indices, taps.weights), taps.indices)
    return indices, where(is_zero, _NEGLIGIBLE, taps.weights)


def _along(table: Value, dim: int, rank: int) -> Value:
    """Lines the table's last dimension up with that dimension of the data."""
    added = range(dim + 1 - rank, 0)
    if is_known(table):
        return np.expand_dims(table, tuple(added))
    return Symbol("Unsqueeze", table, integers(*added), dtype=table.dtype) if added else table


def _fill(x: Symbol, rank: int, taps: Taps, fill: Value) -> Value:
    if is_certain(np.logical_not(taps.is_filled)):
        return x
    wide = _SELECTABLE.get(x.dtype.name, x.dtype)
    is_filled = _along(taps.is_filled, taps.axis.dim, rank)
    return cast(where(is_filled, cast(fill, x.dtype), x, wide), x.dtype)


def _filter_bytes(x: Symbol, rank: int, rules: Rules, axes: list[Taps]) -> Value:
    """Sums are in float64, which holds those of the fixed-point recipe exactly."""
    is_fixed_point = _uses_fixed_point(rules, axes)
    for taps in reversed(axes):
        weights = where(is_fixed_point, _quantized(taps), taps.weights)
        x = _weighted_sum(x, rank, taps._replace(weights=weights))
        x = where(is_fixed_point, clip(np.floor(x + 0.5), 0, 255), x)
    if is_certain(is_fixed_point):
        return x
    # A margin keeps a sum that should be whole, or a tie, from falling just short.
    if rules.filter == "pool":
        return np.floor(x + (0.5 + 2.0**-32))
    terms = sum(
        where(taps.is_copied, 0.0, np.minimum(_window_bound(rules, taps), taps.axis.inputs))
        for taps in axes
    )
    truncates = rules.is_float32 and rules.filter == "linear" and not rules.antialias
    bias = (0.0 if truncates else 0.5) + np.minimum(2.0**-10, 2.0**-16 * (terms + 8))
    return clip(np.floor(x + bias), 0, 255)


def _uses_fixed_point(rules: Rules, axes: list[Taps]) -> Value:
    has_recipe = rules.is_stretched or (rules.arithmetic == "torch" and rules.filter != "pool")
    if not has_recipe or abs(rules.cubic_a) > 1:
        return False
    # Past this the recipe's weights underflow. It also takes no more than three axes.
    widest = 2**14 if rules.filter == "inter_area" else 2**16
    fits: Value = len(axes) <= 3 or sum(where(taps.is_copied, 0, 1) for taps in axes) <= 3
    for taps in axes:
        fits = fits & (taps.spacing <= widest)
    return fits


def _quantized(taps: Taps) -> Value:
    """With as many fraction bits as leave the largest weight in an int16."""
    units = 2.0 ** np.arange(23)
    top = largest(where(taps.is_filled, 0.0, taps.weights))
    unit = largest(where(top * units + 0.5 < 2**15, units, 1.0))
    magnitudes = np.floor(abs(taps.weights) * unit + 0.5) / unit
    return where(taps.weights < 0, -magnitudes, magnitudes)
