"""Reads a call of the op from an exported program's node."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import is_concrete_int, statically_known_true
from torch.utils._sympy.functions import CeilToInt, FloorDiv, FloorToInt, RoundToInt, TruncToInt

from interp_ext._integrations.onnx.axis import FLOAT32_FRACTIONS, WHOLE, Axis, Rules
from interp_ext._integrations.onnx.graph import Value, given, length_of
from interp_ext._integrations.onnx.lengths import as_length
from interp_ext._integrations.onnx.translation import translate
from interp_ext._integrations.schema import Arguments, bind, split_axes
from interp_ext._losses import losing_on_error


def translate_node(node: Node, call: Arguments) -> Value:
    """`call` holds the node's arguments as values of the ONNX graph."""
    traced_call = bind(*node.args, **node.kwargs)
    example = traced_call["input"].meta["val"]
    dtype = str(example.dtype.to_real()).removeprefix("torch.")
    if dtype.startswith(("float8", "float4")):
        raise NotImplementedError(f"ONNX can neither Resize nor Gather {example.dtype}")
    numbers = [*(call["scale"] or ()), *(call["region"] or ()), *_floats_in(traced_call["size"])]
    _refuse_frozen_numbers(node, numbers)
    fixed_sizes = [length for length in traced_call["size"] if isinstance(length, int)]
    _refuse_frozen_sizes(example, [*fixed_sizes, *(call["scale"] or ())])
    x = given(call["input"], dtype)
    shape = [_fixed_or(length, length_of(x, dim)) for dim, length in enumerate(example.shape)]

    axes = []
    for dim, part in split_axes(call, example.dim()).items():
        traced = example.size(dim), node.meta["val"].size(dim)
        lengths = shape[dim], _fixed_or(traced[1], as_length(*part["size"]))
        shape[dim] = lengths[1]
        if call["adjoint"]:
            traced, lengths = traced[::-1], lengths[::-1]
        scale = part["scale"][0] if part["scale"] and call["filter"] != "pool" else None
        axes.append(
            Axis(
                dim,
                *lengths,
                scale,
                tuple(part["region"] or WHOLE),
                _whole_ratio(*traced),
                _follows_scale(*traced, scale, call["arithmetic"]),
                _is_long(traced[0]),
            )
        )

    fill = call["fill"]
    if example.is_complex():
        # The exporter keeps the real and imaginary parts in one more dimension.
        shape, fill = [*shape, 2], np.array([fill, 0])
    names = "filter", "coordinates", "antialias", "cubic_a", "border", "arithmetic"
    rules = Rules(**{name: call[name] for name in names}, dtype=dtype)
    return translate(x, shape, rules, axes, call["adjoint"], fill)


def _floats_in(operands: Sequence[Any]) -> Iterator[float]:
    """The constants in the arithmetic of lengths, such as a scale that only sets a size."""
    for operand in operands:
        if isinstance(operand, float):
            yield operand
        elif isinstance(operand, Node) and not torch.is_tensor(operand.meta["val"]):
            yield from _floats_in(operand.args)


def _refuse_frozen_numbers(node: Node, numbers: list[float]) -> None:
    """The op takes these as constants, so tracing fixes one that came from dynamic lengths.

    It leaves a check that the number is still the same, but the exporter ignores checks.
    """
    for check in node.graph.find_nodes(op="call_function", target=operator.eq):
        source, value = check.args
        if check.users or not isinstance(source, Node) or isinstance(value, Node):
            continue
        is_ratio = source.target is operator.floordiv and isinstance(source.args[1], Node)
        could_be_ours = is_ratio or isinstance(source.meta["val"], torch.SymFloat)
        # The front ends round a scale to float32.
        if could_be_ours and any(math.isclose(value, n, rel_tol=2**-23) for n in numbers):
            raise NotImplementedError(
                f"A scale or a region of {value} was computed from dynamic lengths, but the ONNX "
                "model would keep it at every size. Give a size instead of a scale, or export "
                "with fixed lengths."
            )


def _refuse_frozen_sizes(example: Any, constants: list[float]) -> None:
    """Python's `int()` turns a part of a dynamic length into the example's value.

    Tracing keeps a condition such as `int(0.7 * length) == 8`, but the exporter ignores it, and no
    node shows which of the call's `constants` came from it.
    """
    for condition in _assumptions(example) if constants else ():
        # torch itself adds conditions on lengths of 0 and 1, which do no harm.
        if not (isinstance(condition, sympy.Eq) and condition.rhs.is_Integer and condition.rhs > 1):
            continue
        value = int(condition.rhs)
        # A strided layer before one of fixed size also leaves a condition on a quotient.
        is_our_quotient = condition.lhs.has(FloorDiv) and any(n % value == 0 for n in constants)
        if is_our_quotient or condition.lhs.has(TruncToInt, FloorToInt, CeilToInt, RoundToInt):
            raise NotImplementedError(
                f"The number {value} was computed from dynamic lengths, as by int(), but the ONNX "
                "model would keep it at every size. Use torch.sym_int() for a size, or export "
                "with fixed lengths."
            )


def _assumptions(example: Any) -> list[Any]:
    """What tracing has assumed of the lengths, with those that turned out to be fixed filled in."""
    with losing_on_error("ONNX"):
        if (shapes := example.fake_mode.shape_env) is not None:
            guards = [*shapes.guards, *shapes.deferred_runtime_asserts.get(None, ())]
            return [shapes.replace(guard.expr) for guard in guards]
    return []


def _fixed_or(length: Any, dynamic: Value) -> Value:
    return np.float64(int(length)) if is_concrete_int(length) else dynamic


def _whole_ratio(inputs: Any, outputs: Any) -> int | None:
    if statically_known_true(inputs == 0) or not is_concrete_int(outputs // inputs):
        return None
    ratio = int(outputs // inputs)
    return ratio if statically_known_true(outputs == ratio * inputs) else None


def _follows_scale(inputs: Any, outputs: Any, scale: float | None, arithmetic: str) -> bool:
    if scale is None or is_concrete_int(inputs) or is_concrete_int(outputs):
        return False
    if arithmetic == "float32_quotient":
        return True  # `compat.onnx.resize` finds its lengths as Resize does.
    sixteenths = scale * 16
    # With so few bits, the product with a length is exact in Resize's float32.
    return sixteenths % 1 == 0 and any(
        statically_known_true(outputs == product)
        for product in (torch.sym_int(inputs * scale), inputs * int(sixteenths) // 16)
    )


def _is_long(length: Any) -> bool | None:
    if statically_known_true(length <= FLOAT32_FRACTIONS):
        return False
    return True if statically_known_true(length < 2**31) else None
