"""Teaches `torch.onnx.export` to write the op as standard ONNX operators.

The exporter has no public way to register a translation for every export, so this wraps the
function with which it looks one up.
"""

import functools
from collections.abc import Callable
from typing import Any

from onnxscript import ir, opset18
from torch.fx import Node
from torch.onnx._internal.exporter import _dispatching

from interp_ext._integrations.onnx import fused, graph, lengths  # noqa: F401
from interp_ext._integrations.onnx.nodes import translate_node
from interp_ext._integrations.schema import RESIZE, bind

_stock_dispatch = _dispatching.dispatch


@functools.wraps(_stock_dispatch)
def _dispatch(node: Node, *args: Any, **kwargs: Any) -> tuple[Callable[..., Any] | None, str]:
    stock, message = _stock_dispatch(node, *args, **kwargs)
    # A translation that the user has given for the op comes first.
    if stock is None and node.target is RESIZE:
        return functools.partial(_translate_resize, node), ""
    if stock is not None and lengths.is_arithmetic_on_lengths(node):
        return lambda *values: lengths.translate_arithmetic(node, values, stock, _emit), message
    return stock, message


def _translate_resize(node: Node, *args: Any, **kwargs: Any) -> Any:
    return _emit(translate_node(node, bind(*args, **kwargs)))


def _emit(result: graph.Value) -> Any:
    return graph.emit(result, _add_node)


def _add_node(op: str, *inputs: Any, **attributes: Any) -> Any:
    if op == "Constant":
        attributes["value"] = ir.tensor(attributes["value"])
    return getattr(opset18, op)(*inputs, **attributes)


_dispatching.dispatch = _dispatch
