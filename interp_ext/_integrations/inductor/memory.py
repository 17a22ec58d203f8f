"""Estimates the memory that Inductor's code for a graph will need."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch
from torch._inductor.virtualized import V
from torch.fx import Graph, Node, map_arg

from interp_ext._integrations import schema
from interp_ext._integrations.inductor.into import fills_a_cat

# Besides views and pointwise ops, these are computed in the loop of whatever reads them.
_FUSIBLE = {
    *("constant_pad_nd", "copy", "flip", "repeat", "select_scatter", "slice_scatter"),
    *("gather", "index", "_unsafe_index", "empty", "full", "iota"),
}
# These store their result, but compute their inputs in their own loop.
_FUSING = {
    *("sum", "mean", "prod", "var", "var_mean", "any", "prepare_softmax_online"),
    *("amax", "amin", "max", "min", "argmax", "argmin", "cat"),
}


def call_of(resize: Node) -> schema.Arguments:
    """With fake tensors and symbols as its arguments."""
    args, kwargs = map_arg((resize.args, resize.kwargs), lambda node: node.meta["val"])
    return schema.bind(*args, **kwargs)


def estimate(length: Any) -> int:
    """A length's value in the call that is being compiled. Reading it adds no guard."""
    expression = length.node.expr if isinstance(length, torch.SymInt) else length
    return int(V.graph.sizevars.optimization_hint(expression))


def elements_of(node: Node) -> int:
    value = node.meta.get("val")
    return estimate(value.numel()) if isinstance(value, torch.Tensor) else 0


def bytes_of(node: Node) -> int:
    elements = elements_of(node)
    return elements and elements * int(node.meta["val"].element_size())


def enlarges(resize: Node) -> bool:
    return bytes_of(resize) > bytes_of(resize.all_input_nodes[0])


def has_few_taps(resize: Node) -> bool:
    """At most four for each output."""
    call = call_of(resize)
    is_linear = call["filter"] == "linear" and len(call["dims"]) <= 2 and not call["adjoint"]
    return is_linear or schema.is_nearest(call)


def needs_stored_input(resize: Node, inlined: Collection[Node]) -> bool:
    """As arithmetic, it computes its input again for each tap."""

    def inlined_operands(reader: Node) -> set[Node]:
        return _reach(reader, lambda node: node.all_input_nodes).intersection(inlined)

    inner = inlined_operands(resize)
    if not inner:
        return enlarges(resize)
    # Two cheap resizes may nest, as torch's do. Their taps multiply, so others may not.
    return not all(map(has_few_taps, {resize, *inner})) or any(map(inlined_operands, inner))


def fused_readers(node: Node) -> set[Node]:
    """The calls that read the node, directly or through calls that need not be stored."""
    return _reach(node, lambda node: node.users)


def _reach(start: Node, neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found: set[Node] = set()
    pending = [start]
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += filter(_is_fusible, new)
    return found


def peak(graph: Graph, inlined: Collection[Node]) -> int:
    """In bytes, if those resizes are plain arithmetic and the others are kernels."""
    stored = _find_stored(graph, inlined)
    reads: dict[Node, set[Node]] = {}
    last_reader: dict[Node, Node] = {}
    for node in graph.nodes:
        operands = filter(_holds_data, node.all_input_nodes)
        reads[node] = set().union(*({x} if x in stored else reads[x] for x in operands))
        if node in stored:
            last_reader |= dict.fromkeys(reads[node], node)

    # The caller keeps its inputs, except that a backward may free what was saved for it.
    inputs = graph.find_nodes(op="placeholder")
    owned = [inputs[i] for i in (V.graph.is_backward and V.graph.bw_donated_idxs) or ()]
    owned += [node for node in last_reader if node.op == "call_function" and not fills_a_cat(node)]
    sizes = {node: bytes_of(node) for node in owned}

    live = highest = 0
    for node in filter(stored.__contains__, graph.nodes):
        freed = [x for x in reads[node] if last_reader[x] is node and x in sizes]
        is_in_place = _is_fusible(node) and any(_can_overwrite(node, x) for x in freed)
        added = 0 if is_in_place else sizes.get(node, 0)
        highest = max(highest, live + added + _bytes_converted(node))
        live += sizes.get(node, 0) - sum(sizes[x] for x in freed)
    return highest


def _find_stored(graph: Graph, inlined: Collection[Node]) -> set[Node]:
    nodes = list(filter(_holds_data, graph.nodes))
    fused = {*filter(_is_fusible, nodes), *(x for x in inlined if not call_of(x)["adjoint"])}
    fusing = {x for x in nodes if _is_fusible(x) or _name(x) in _FUSING}
    fusing |= {x for x in inlined if not needs_stored_input(x, inlined)}
    stored = set(nodes) - fused
    # How many stored results a node must wait for, one after the other.
    depth: dict[Node, int] = {}
    for node in graph.nodes:
        depth[node] = max((depth[x] + (x in stored) for x in node.all_input_nodes), default=0)
    for node in fused:
        users = set(filter(_holds_data, node.users))
        # Readers at different depths, such as the two halves of a softmax, can't share a loop.
        if not users <= fusing or len({depth[user] for user in users}) > 1:
            while _is_view(node):
                node = node.all_input_nodes[0]
            stored.add(node)
    return stored


def _is_made_channels_last(node: Node) -> bool:
    """Whatever layout eager mode gave it, which is the one that the graph records."""
    return bool(V.graph.layout_opt) and _name(node) == "convolution"


def _is_channels_last(node: Node) -> bool:
    return estimate(node.meta["val"].stride(1)) == 1


def _bytes_converted(node: Node) -> int:
    """Of the caller's tensor, if a convolution needs a copy of it."""
    if not _is_made_channels_last(node):
        return 0
    input = node.all_input_nodes[0]
    return 0 if input.op != "placeholder" or _is_channels_last(input) else bytes_of(input)


def _can_overwrite(node: Node, input: Node) -> bool:
    def layout(tensor: torch.Tensor) -> tuple[int, ...]:
        lengths = map(estimate, tensor.shape)
        strides = [estimate(s) for s, n in zip(tensor.stride(), lengths, strict=True) if n > 1]
        return tensor.element_size(), *strides

    if not 0 < bytes_of(node) == bytes_of(input):
        return False
    if layout(node.meta["val"]) != layout(input.meta["val"]):
        return False
    is_returned = node in V.graph.user_visible_output_strides
    return not (is_returned and _is_made_channels_last(input) and not _is_channels_last(input))


def _holds_data(node: Node) -> bool:
    return not isinstance(node.meta.get("val"), (torch.SymInt, torch.SymFloat, torch.SymBool))


def _name(node: Node) -> str:
    return str(getattr(node.target, "__name__", "")).partition(".")[0]


def _is_view(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False))


def _is_fusible(node: Node) -> bool:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or _is_view(node) or _name(node) in _FUSIBLE
