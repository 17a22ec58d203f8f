"""Reads a call of the op from an exported program's node."""

from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import is_concrete_int, statically_known_true

from interp_ext._integrations.onnx.axis import FLOAT32_FRACTIONS, WHOLE, Axis, Rules
from interp_ext._integrations.onnx.graph import Value, given, length_of
from interp_ext._integrations.onnx.lengths import as_length
from interp_ext._integrations.onnx.translation import translate
from interp_ext._integrations.schema import Arguments, bind, split_axes


def translate_node(node: Node, call: Arguments) -> Value:
    """`call` holds the node's arguments as values of the ONNX graph."""
    example = bind(*node.args, **node.kwargs)["input"].meta["val"]
    dtype = str(example.dtype.to_real()).removeprefix("torch.")
    if dtype.startswith(("float8", "float4")):
        raise NotImplementedError(f"ONNX can neither Resize nor Gather {example.dtype}")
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
