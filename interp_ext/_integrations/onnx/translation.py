"""One call of the op as ONNX operators. This follows csrc/ops/backend.cpp."""

import numpy as np

from interp_ext._integrations.onnx.axis import WHOLE, Axis, Rules, is_identity
from interp_ext._integrations.onnx.graph import Symbol, Value, is_certain
from interp_ext._integrations.onnx.single_node import as_single_node
from interp_ext._integrations.onnx.sums import apply_adjoint, apply_taps, zeros
from interp_ext._integrations.onnx.taps import find_taps


# Both sides of a `where` are computed, and the unused one may divide by zero.
@np.errstate(all="ignore")
def translate(
    x: Symbol, shape: list[Value], rules: Rules, axes: list[Axis], adjoint: bool, fill: Value
) -> Value:
    """`shape` is the output's."""
    if any(is_certain(length == 0) for axis in axes for length in (axis.inputs, axis.outputs)):
        return zeros(shape, x.dtype)
    is_copy = _is_copy(rules, axes)
    enlarges_any_axis: Value = False
    for axis in axes:
        enlarges_any_axis = enlarges_any_axis | (axis.factor > 1)
    axes = [axis for axis in axes if not is_certain(is_copy | is_identity(rules, axis))]
    if not axes:
        return Symbol("Identity", x, dtype=x.dtype)
    if not adjoint and (node := as_single_node(x, shape, rules, axes, fill)) is not None:
        return node
    taps = [
        find_taps(rules, axis, is_copy | is_identity(rules, axis), enlarges_any_axis)
        for axis in sorted(axes, key=lambda axis: axis.dim)
    ]
    if adjoint:
        return apply_adjoint(x, len(shape), taps)
    return apply_taps(x, len(shape), rules, taps, fill)


def _is_copy(rules: Rules, axes: list[Axis]) -> Value:
    """Some rules copy a tensor whose shape stays the same, whatever the scales."""
    is_copy: Value = rules.is_float32 or rules.filter == "inter_area"
    for axis in axes:
        is_copy = is_copy & axis.keeps_length & (axis.region == WHOLE)
    return is_copy
