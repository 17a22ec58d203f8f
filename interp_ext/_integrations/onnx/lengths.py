"""The arithmetic that gives a dynamic output length, done as in eager mode.

The exporter would work out `int(length * 0.7)` in float32, and get 63 from 90 where Python gets 62.
It would also round `-length // 3` towards zero, where Python rounds down.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from interp_ext._integrations.onnx.graph import Symbol, Value, cast, float32, given, reshape
from interp_ext._integrations.schema import RESIZE, bind

_OPERATIONS: dict[Any, Callable[..., Value]] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: lambda a, b: np.floor(np.divide(a, b)),
    operator.pow: np.power,
    operator.neg: np.negative,
    math.floor: np.floor,
    math.ceil: np.ceil,
    math.trunc: lambda value: cast(cast(value, np.int64), np.float64),
    torch.sym_float: lambda value: value,
    torch.sym_min: np.minimum,
    torch.sym_max: np.maximum,
}
# The exporter's value for a number keeps, under this key, the float64 value of its node and of
# the nodes that it was computed from.
_KEY = "interp_ext.float64"


def is_arithmetic_on_lengths(node: Node) -> bool:
    """Only in a model that has our op: any other is exported as if we were not there."""
    is_number = isinstance(node.meta.get("val"), (torch.SymInt, torch.SymFloat))
    return (
        is_number
        and node.target in _OPERATIONS
        and any(
            module.graph.find_nodes(op="call_function", target=RESIZE)
            for module in node.graph.owning_module.modules()  # type: ignore[union-attr]
            if isinstance(module, torch.fx.GraphModule)
        )
    )


def translate_arithmetic(
    node: Node, arguments: tuple[Any, ...], stock: Callable[..., Any], emit: Callable[[Value], Any]
) -> Any:
    """Replaces the `stock` translation where a whole number is made from a fraction."""
    values: dict[Any, Value] = {}
    for source, argument in zip(node.args, arguments, strict=True):
        if isinstance(source, Node):
            values |= argument.meta.get(_KEY) or {source: as_length(argument)}
    operands = [values[source] if isinstance(source, Node) else source for source in node.args]
    values[node] = _OPERATIONS[node.target](*operands)
    is_whole = isinstance(node.meta["val"], torch.SymInt)
    has_fractions = any(isinstance(source.meta["val"], torch.SymFloat) for source in values)
    may_round_up = node.target is operator.floordiv and not all(map(_is_unsigned, node.args))

    if is_whole and (has_fractions or may_round_up):
        values[node] = _scaled_as_in_onnx(node, values)
        result = emit(Symbol("Squeeze", cast(values[node], np.int64), dtype=np.int64))
    else:
        result = stock(*arguments)
    result.meta[_KEY] = values
    return result


def _is_unsigned(operand: Any) -> bool:
    number = operand.meta["val"] if isinstance(operand, Node) else operand
    return statically_known_true(number >= 0)


def as_length(number: Any) -> Value:
    """A length from the exporter, which may be an int or a scalar in its graph."""
    if isinstance(number, int):
        return np.float64(number)
    return cast(reshape(given(number, number.dtype.numpy()), 1), np.float64)


def _scaled_as_in_onnx(node: Node, values: dict[Node, Value]) -> Value:
    """`compat.onnx.resize` rounds its product to float32, by a branch that tracing has lost."""
    for user in node.users:
        call = bind(*user.args, **user.kwargs) if user.target is RESIZE else None
        if not call or call["arithmetic"] != "float32_quotient" or not call["scale"]:
            continue
        for dim, size, scale in zip(call["dims"], call["size"], call["scale"], strict=True):
            length = call["input"].meta["val"].size(dim)
            for source, value in values.items() if size is node else ():
                if source is not node and statically_known_true(source.meta["val"] == length):
                    return np.floor(float32(value * scale))
    return values[node]
