"""The calls that end a chain, and the fused ops that replace them."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.utils._python_dispatch import _disable_current_modes

from interp_ext._integrations import schema
from interp_ext._integrations.rewrites.chains import Chain
from interp_ext._integrations.rewrites.nodes import (
    Handlers,
    always_equal,
    example,
    is_plain_tensor,
    name_of,
)
from interp_ext.fused import _ops

aten = torch.ops.aten

_COMPARISONS = {"greater": "gt", "greater_equal": "ge", "less": "lt", "less_equal": "le"}
_MIRRORED = {"gt": "lt", "ge": "le", "lt": "gt", "le": "ge"}
# torch's ops take a reduction as a number.
_REDUCTIONS = {0: "none", 1: "mean", 2: "sum", "none": "none", "mean": "mean", "sum": "sum"}


class Reader(NamedTuple):
    chain: Chain
    node: Node
    # From the chain's arguments, adds the fused op to the graph. Returns the node that holds the
    # values of each old result.
    emit: Callable[[tuple[Any, ...]], dict[Node, Node]]


_readers = Handlers[Reader]()


def match(chain: Chain, node: Node) -> Reader | None:
    return _readers.apply(chain, node, chain.end)


@_readers.register("argmax")
def _argmax(chain: Chain, node: Node, input: Node, dim: Any, keepdim: Any = False) -> Reader | None:
    return _maximum(chain, node, dim, values=[], indices=[node])


@_readers.register("amax")
def _amax(chain: Chain, node: Node, input: Node, dim: Any, keepdim: Any = False) -> Reader | None:
    if chain.has_gradient:
        return None  # It shares the gradient between equal classes, where `max` picks one.
    if isinstance(dim, (list, tuple)) and len(dim) == 1:
        (dim,) = dim
    return _maximum(chain, node, dim, values=[node], indices=[])


@_readers.register("max")
def _max(chain: Chain, node: Node, input: Node, dim: Any, keepdim: Any = False) -> Reader | None:
    values: list[Node] = []
    indices: list[Node] = []
    parts = {0: values, -2: values, "values": values, 1: indices, -1: indices, "indices": indices}
    for user in node.users:
        if user.target not in (operator.getitem, getattr) or user.args[1] not in list(parts):
            return None
        if user.users:
            parts[user.args[1]].append(user)
    return _maximum(chain, node, dim, values, indices)


def _maximum(
    chain: Chain, node: Node, dim: Any, values: list[Node], indices: list[Node]
) -> Reader | None:
    if not chain.has_classes_at(dim) or chain.activation == "sigmoid":
        return None
    if chain.activation and values:
        return None

    def emit(resize: tuple[Any, ...]) -> dict[Node, Node]:
        call = node.graph.call_function
        if not (values or chain.activation):
            return dict.fromkeys(indices, call(_ops.ARGMAX, (*resize, torch.int64)))
        both = call(_ops.MAX, resize)
        largest, labels = call(operator.getitem, (both, 0)), call(operator.getitem, (both, 1))
        if chain.activation:
            # Unless the largest logit is finite, a softmax is NaN throughout, and class 0 wins.
            labels = call(aten.mul.Tensor, (labels, call(aten.isfinite.default, (largest,))))
        return dict.fromkeys(values, largest) | dict.fromkeys(indices, labels)

    return Reader(chain, node, emit)


@_readers.register(*_COMPARISONS, *_MIRRORED)
def _compare(chain: Chain, node: Node, input: Any, other: Any) -> Reader | None:
    name = str(name_of(node))
    comparison = _COMPARISONS.get(name, name)
    if other is chain.end:
        comparison, other = _MIRRORED[comparison], input
    if isinstance(example(other), (torch.SymFloat, torch.SymInt)):
        return _compare_with_variable(chain, node, comparison, other)
    if type(other) not in (int, float) or chain.activation not in (None, "sigmoid"):
        return None
    with _disable_current_modes():
        # torch compares in the tensor's dtype.
        value = torch.tensor(float(other), dtype=example(chain.end).dtype, device="cpu").item()
    if chain.activation:
        if not 0.01 <= other <= 0.99:
            return None  # Nearer to 0 or 1, a sigmoid's rounding decides over a wide range.
        value = math.log(value / (1 - value))
    if not math.isfinite(value):
        return None

    def emit(resize: tuple[Any, ...]) -> dict[Node, Node]:
        arguments = (*resize, value, comparison, None)
        return {node: _emit_threshold(chain, node, arguments)}

    return Reader(chain, node, emit)


def _compare_with_variable(chain: Chain, node: Node, comparison: str, other: Node) -> Reader | None:
    """Subtracts it from the input. As the op's argument, each new value would recompile."""
    # `>=` and `<=` are true of two equal infinities, whose difference is NaN.
    if chain.activation or comparison not in ("gt", "lt"):
        return None
    compared = example(chain.end)
    wide = torch.promote_types(compared.dtype, torch.float32)
    # An infinity on the side that passes everything must not meet a weight of 0.
    limit = torch.finfo(wide).max / 4
    bounds = (-limit, None) if comparison == "gt" else (None, limit)

    def emit(resize: tuple[Any, ...]) -> dict[Node, Node]:
        call = node.graph.call_function
        zero = call(aten.new_zeros.default, (resize[0], []), {"dtype": compared.dtype})
        value = call(aten.to.dtype, (call(aten.add.Tensor, (zero, other)), wide))
        value = call(aten.clamp.default, (value, *bounds))
        shifted = call(aten.sub.Tensor, (call(aten.to.dtype, (resize[0], wide)), value))
        return {node: _emit_threshold(chain, node, (shifted, *resize[1:], 0.0, comparison, None))}

    return Reader(chain, node, emit)


def _emit_threshold(chain: Chain, node: Node, arguments: tuple[Any, ...]) -> Node:
    call, old = node.graph.call_function, example(node)
    mask = call(_ops.THRESHOLD, arguments)
    is_interleaved = old.dim() == chain.axes + 2 and always_equal(old.stride(1), 1)
    if not (old.is_cpu and is_interleaved) or always_equal(old.size(1), 1):
        return mask
    # The op's mask is planar. Inductor would interleave it a byte at a time, which takes longer
    # than the whole of torch's resize. A resize that changes nothing does it with vectors.
    axes = list(range(2, old.dim()))
    pixels = call(aten.permute.default, (mask, [0, *axes, 1]))
    channels = call(aten.sym_size.int, (mask, 1))
    dense = call(schema.RESIZE, (pixels, [-1], [channels], None, "nearest_floor"))
    return call(aten.permute.default, (dense, [0, -1, *range(1, old.dim() - 1)]))


@_readers.register("cross_entropy", "nll_loss")
def _functional_loss(
    chain: Chain,
    node: Node,
    input: Node,
    target: Node,
    weight: Node | None = None,
    size_average: Any = None,
    ignore_index: Any = -100,
    reduce: Any = None,
    reduction: Any = "mean",
    label_smoothing: Any = 0.0,
) -> Reader | None:
    if size_average is not None or reduce is not None:
        return None
    return _loss(chain, node, input, target, weight, reduction, ignore_index, label_smoothing)


@_readers.register("cross_entropy_loss", "nll_loss_nd")
def _loss(
    chain: Chain,
    node: Node,
    input: Node,
    target: Node,
    weight: Node | None = None,
    reduction: Any = "mean",
    ignore_index: Any = -100,
    label_smoothing: Any = 0.0,
) -> Reader | None:
    activation = "log_softmax" if "nll" in str(name_of(node)) else None
    if chain.activation != activation or not chain.has_classes_at(1):
        return None
    if not is_plain_tensor(target) or example(target).dtype != torch.int64:
        return None
    if not (weight is None or is_plain_tensor(weight)) or reduction not in _REDUCTIONS:
        return None
    if type(ignore_index) is not int or type(label_smoothing) not in (int, float):
        return None
    # The op's autograd asks for the gradient by itself.
    options = weight, ignore_index, _REDUCTIONS[reduction], float(label_smoothing), False

    def emit(resize: tuple[Any, ...]) -> dict[Node, Node]:
        call = node.graph.call_function
        logits, size = resize[:2]
        labels = call(aten.reshape.default, (target, [call(aten.sym_size.int, (logits, 0)), *size]))
        results = call(_ops.CROSS_ENTROPY, (*resize, labels, *options))
        return {node: call(operator.getitem, (results, 0))}

    return Reader(chain, node, emit)
