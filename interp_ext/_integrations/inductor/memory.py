"""Estimates the memory that Inductor's code for a graph will need."""

from collections.abc import Collection
from typing import Any

import torch
from torch._inductor.virtualized import V
from torch.fx import Graph, Node, map_arg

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


def values(arguments: Any) -> Any:
    return map_arg(arguments, lambda node: node.meta["val"])


def estimate(length: Any) -> int:
    """A length's value in the call that is being compiled. Reading it adds no guard."""
    return int(
        V.graph.sizevars.optimization_hint(getattr(getattr(length, "node", None), "expr", length))
    )


def bytes_of(node: Node) -> int:
    value = node.meta.get("val")
    return estimate(value.numel()) * value.element_size() if isinstance(value, torch.Tensor) else 0


def fused_readers(node: Node) -> set[Node]:
    """The calls that read the node, directly or through calls that need not be stored."""
    found, pending = set(), [node]
    while pending:
        users = pending.pop().users.keys() - found
        found |= users
        pending += filter(_is_fusible, users)
    return found


def peak(graph: Graph, inlined: Collection[Node]) -> int:
    """In bytes, if those resizes are plain arithmetic and the others are kernels."""
    stored = _find_stored(graph, inlined)
    reads: dict[Node, set[Node]] = {}
    last_reader = {}
    for node in graph.nodes:
        operands = filter(_holds_data, node.all_input_nodes)
        reads[node] = set().union(*({x} if x in stored else reads[x] for x in operands))
        if node in stored:
            last_reader |= dict.fromkeys([node, *reads[node]], node)

    # The caller keeps its inputs, except that a backward may free what was saved for it.
    inputs = graph.find_nodes(op="placeholder")
    owned = [inputs[i] for i in (V.graph.is_backward and V.graph.bw_donated_idxs) or ()]
    owned += [node for node in stored if node.op == "call_function" and not fills_a_cat(node)]
    sizes = {node: bytes_of(node) for node in owned}
    live = highest = 0
    for node in filter(stored.__contains__, graph.nodes):
        freed = [x for x in reads[node] if last_reader[x] is node and x in sizes]
        is_in_place = _is_fusible(node) and any(_can_overwrite(node, x) for x in freed)
        live += sizes.get(node, 0)
        highest = max(highest, live - is_in_place * sizes.get(node, 0))
        live -= sum(sizes[x] for x in freed)
    return highest


def _find_stored(graph: Graph, inlined: Collection[Node]) -> set[Node]:
    stored: set[Node] = set()
    # How many stored results a node must wait for, one after the other.
    depth: dict[Node, int] = {}
    for node in graph.nodes:
        depth[node] = max((depth[x] + (x in stored) for x in node.all_input_nodes), default=0)
        if _holds_data(node) and not (_is_fusible(node) or node in inlined):
            stored.add(node)
    for node in filter(_holds_data, graph.nodes):
        users = [user for user in node.users if _holds_data(user)]
        has_opaque_reader = not all(
            _is_fusible(x) or _name(x) in _FUSING or x in inlined for x in users
        )
        # Readers that can't share a loop, such as the two halves of a softmax.
        if has_opaque_reader or len({depth[user] for user in users}) > 1:
            while _is_view(node):
                node = node.all_input_nodes[0]
            stored.add(node)
    return stored


def _can_overwrite(node: Node, input: Node) -> bool:
    def layout(tensor: torch.Tensor) -> tuple[int, ...]:
        lengths = map(estimate, tensor.shape)
        strides = [estimate(s) for s, n in zip(tensor.stride(), lengths, strict=True) if n > 1]
        return tensor.element_size(), *strides

    if not 0 < bytes_of(node) == bytes_of(input):
        return False
    return layout(node.meta["val"]) == layout(input.meta["val"])


def _holds_data(node: Node) -> bool:
    return not isinstance(node.meta.get("val"), (torch.SymInt, torch.SymFloat, torch.SymBool))


def _name(node: Node) -> str:
    return str(getattr(node.target, "__name__", "")).partition(".")[0]


def _is_view(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False))


def _is_fusible(node: Node) -> bool:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or _is_view(node) or _name(node) in _FUSIBLE
