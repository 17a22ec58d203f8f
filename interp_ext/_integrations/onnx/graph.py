"""NumPy arithmetic on values that are not known until the exported model runs.

The rest of this package is ordinary NumPy code. With fixed lengths it computes constants. Given a
`Symbol` for a length, the same code builds the ONNX nodes that compute those values at run time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx.helper import np_dtype_to_tensor_dtype

# A Symbol, or a constant: a number or a NumPy array.
Value = Any

_ARITHMETIC: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.floor: "Floor",
    np.ceil: "Ceil",
    np.rint: "Round",
    np.minimum: "Min",
    np.maximum: "Max",
    np.sin: "Sin",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.logical_not: "Not",
}
_COMPARISONS: dict[np.ufunc, str] = {
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
}
# The operand that leaves the other one as it is, and the one that decides the result by itself.
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "And": True, "Or": False}
_DECISIVE = {"And": False, "Or": True}


class Symbol(NDArrayOperatorsMixin):
    """The output of an ONNX node. A single number has the shape [1]."""

    def __init__(self, op: str, *inputs: Value, dtype: Any, **attributes: Any) -> None:
        self.op, self.inputs, self.attributes = op, inputs, attributes
        self.dtype = np.dtype(dtype)

    def __bool__(self) -> bool:
        raise TypeError("this value is not known until the model runs")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Value, **_: Any) -> Value:
        operands = [cast(value, self.dtype) for value in inputs]
        if ufunc in _COMPARISONS:
            return Symbol(_COMPARISONS[ufunc], *operands, dtype=bool)
        op = _ARITHMETIC[ufunc]
        for place, value in enumerate(operands):
            if is_known(value) and value.ndim == 0:
                if value == _DECISIVE.get(op):
                    return value
                if value == _NEUTRAL.get(op) and (place == 1 or op not in ("Sub", "Div")):
                    return operands[1 - place]
        return Symbol(op, *operands, dtype=self.dtype)


def given(value: Any, dtype: Any) -> Symbol:
    """Wraps a value that is already in the exporter's graph."""
    return Symbol("given", dtype=dtype, value=value)


def emit(result: Value, add_node: Callable[..., Any]) -> Any:
    """Calls `add_node(op, *inputs, **attributes)` once for each node that `result` needs."""
    emitted: dict[int, Any] = {}

    def visit(value: Value) -> Any:
        if value is None:
            return None
        if is_known(value):
            # Never a scalar: ONNX Script's optimizer drops an Add or a Mul by a scalar that is
            # merely close to 0 or 1.
            return add_node("Constant", value=np.ascontiguousarray(value))
        if value.op == "given":
            return value.attributes["value"]
        if id(value) not in emitted:
            emitted[id(value)] = add_node(value.op, *map(visit, value.inputs), **value.attributes)
        return emitted[id(value)]

    return visit(result)


def is_known(*values: Value) -> bool:
    return not any(isinstance(value, Symbol) for value in values)


def is_certain(condition: Value) -> bool:
    return is_known(condition) and bool(np.all(condition))


def cast(value: Value, dtype: Any) -> Value:
    if is_known(value):
        return np.asarray(value).astype(dtype)
    if value.dtype == dtype:
        return value
    return Symbol("Cast", value, dtype=dtype, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))


def float32(value: Value) -> Value:
    """Rounds a float64 to float32's precision. After + - * or / that gives float32's own result."""
    return cast(cast(value, np.float32), np.float64)


def where(condition: Value, yes: Value, no: Value, dtype: Any = np.float64) -> Value:
    if is_known(condition) and np.ndim(condition) == 0:
        return yes if condition else no
    yes, no = cast(yes, dtype), cast(no, dtype)
    if is_known(condition, yes, no):
        return np.where(condition, yes, no)
    if dtype is bool:  # ONNX Runtime has no Where for these.
        return (condition & yes) | (np.logical_not(condition) & no)
    return Symbol("Where", condition, yes, no, dtype=dtype)


def clip(value: Value, low: Value, high: Value) -> Value:
    return np.minimum(np.maximum(value, low), high)


def arange(count: Value) -> Value:
    if is_known(count):
        return np.arange(count, dtype=np.float64)
    bounds = [Symbol("Squeeze", cast(n, np.float64), dtype=np.float64) for n in (0, count, 1)]
    return Symbol("Range", *bounds, dtype=np.float64)


def integers(*items: Value) -> Value:
    """Single numbers as one int64 vector, such as a shape."""
    parts = [cast(item, np.int64) for item in items]
    if is_known(*parts):
        return np.array(parts, np.int64)
    return Symbol("Concat", *parts, dtype=np.int64, axis=0)


def reshape(value: Value, *shape: Value) -> Value:
    if is_known(value, *shape):
        return np.reshape(value, integers(*shape))
    return Symbol("Reshape", value, integers(*shape), dtype=value.dtype)


def length_of(tensor: Symbol, dim: int) -> Value:
    shape = Symbol("Shape", tensor, dtype=np.int64)
    return cast(gather(shape, integers(dim), 0), np.float64)


def gather(value: Value, indices: Value, axis: int) -> Symbol:
    return Symbol("Gather", value, cast(indices, np.int64), dtype=value.dtype, axis=axis)


def total(value: Value, axis: int) -> Value:
    if is_known(value):
        return value.sum(axis)
    return Symbol("ReduceSum", value, integers(axis), dtype=value.dtype, keepdims=0)


def largest(value: Value) -> Value:
    if is_known(value):
        return np.max(value)
    return Symbol("ReduceMax", reshape(value, -1), dtype=value.dtype, keepdims=1)


def pick_largest(table: Value, keys: Value) -> Value:
    """From each column of `table`, the entry in the row where `keys` is largest."""
    if is_known(table, keys):
        return np.take_along_axis(table, keys.argmax(0, keepdims=True), 0)
    rows = Symbol("ArgMax", keys, dtype=np.int64, axis=0, keepdims=1)
    return Symbol("GatherElements", table, rows, dtype=table.dtype, axis=0)
