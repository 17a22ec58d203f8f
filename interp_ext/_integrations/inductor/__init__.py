"""How Inductor generates code for our ops.

Left to itself, it would copy an input back to the strides that eager mode had, although the
kernels take any. And it can't fuse a kernel with its neighbours, so a resize is sometimes best
given to it as plain arithmetic.
"""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._inductor import ir
from torch._inductor.lowering import (
    add_needs_realized_inputs,
    fallback_handler,
    register_lowering,
    to_dtype,
)
from torch._inductor.virtualized import V
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from interp_ext._integrations import schema
from interp_ext._integrations.inductor import arithmetic, into, memory, taps
from interp_ext._integrations.schema import RESIZE, Arguments
from interp_ext._losses import losing_on_error
from interp_ext.fused import _ops
from interp_ext.fused._plain import DEFINITIONS

# Generated CPU code keeps up with the kernels only where it can vectorise across channels.
_FEWEST_CHANNELS = 16

_call_kernel = fallback_handler(RESIZE)
# By name, because a node would keep its graph alive.
_chosen: WeakKeyDictionary[Graph, set[str]] = WeakKeyDictionary()


def _lower(*args: Any, **kwargs: Any) -> Any:
    with losing_on_error("Inductor"):
        node, call = V.graph.current_node, schema.bind(*args, **kwargs)
        inlined = _choose_inlined(node.graph)
        if node in inlined and not memory.needs_stored_input(node, inlined):
            return arithmetic.lower(call)
        call["input"] = _in_final_layout(call["input"], node)
        if node in inlined:
            call["input"].realize()
            return arithmetic.lower(call)
        return into.lower(call) if into.fills_a_cat(node) else _call_kernel(*call.values())
    return _call_kernel(*args, **kwargs)


def _choose_inlined(graph: Graph) -> set[Node]:
    """A kernel is several times as fast as arithmetic, so it runs wherever there is room for it."""
    resizes = graph.find_nodes(op="call_function", target=RESIZE)
    if graph in _chosen:
        return {node for node in resizes if node.name in _chosen[graph]}
    calls = {node: memory.call_of(node) for node in resizes}
    inlined = {node for node in resizes if taps.can_tabulate(calls[node], node.meta["val"])}
    limit = memory.peak(graph, inlined)
    for node in resizes:
        if node in inlined and not _is_fastest_inlined(node, calls[node]):
            # Only the larger of a resize's two tensors is worth the time that avoiding it takes.
            smaller = min(memory.bytes_of(node), memory.bytes_of(node.all_input_nodes[0]))
            if memory.peak(graph, inlined - {node}) <= limit + smaller:
                inlined.remove(node)
    _chosen[graph] = {node.name for node in inlined}
    return inlined


def _is_fastest_inlined(node: Node, call: Arguments) -> bool:
    """Whether cheap arithmetic saves a pass over memory."""
    output, readers = node.meta["val"], [user.target for user in node.users]
    if not (output.is_floating_point() and memory.has_few_taps(node)):
        return False
    if len(readers) != 1 or not (
        readers[0] is torch.ops.aten.cat.default
        or torch.Tag.pointwise in getattr(readers[0], "tags", ())
    ):
        return False
    # By eager mode's layout: where only Inductor chose channels-last, the reader may not have it.
    return not output.is_cpu or any(
        statically_known_true((output.stride(dim) == 1) & (output.size(dim) >= _FEWEST_CHANNELS))
        for dim in set(range(output.dim())) - schema.split_axes(call, output.dim()).keys()
    )


def _in_final_layout(source: Any, node: Node) -> Any:
    """The output follows the input's layout, so to enlarge, it is the input that is converted."""
    output = node.meta["val"]
    if not (V.graph.layout_opt and output.dim() == 4 and memory.enlarges(node)):
        return source
    readers = memory.fused_readers(node)
    if any("convolution" in str(reader.target) for reader in readers):
        is_channels_last = True
    elif any(_meets_the_callers_layout(x, memory.elements_of(node)) for x in (node, *readers)):
        is_channels_last = statically_known_true(output.stride(1) == 1)
    else:
        return source
    order = ir.NHWC_STRIDE_ORDER if is_channels_last else [3, 2, 1, 0]
    return ir.ExternKernel.require_stride_order(source, order)


def _meets_the_callers_layout(node: Node, elements: int) -> bool:
    """Whether the node returns or reads a tensor of that size, whose strides the caller set."""
    tensors = [x for x in node.all_input_nodes if x.op == "placeholder"]
    tensors += [node] if node in V.graph.user_visible_output_strides else []
    return any(memory.elements_of(x) == elements for x in tensors)


def _lower_argmax(*args: Any) -> Any:
    # An AOTInductor package of torch 2.11 hands an op the wrong dtype. 2.16 is known not to.
    if V.graph.aot_mode and torch.__version__ < "2.16":
        *resize, dtype = args
        return to_dtype(fallback_handler(_ops.MAX)(*resize)[1], dtype)
    return fallback_handler(_ops.ARGMAX)(*args)


add_needs_realized_inputs([RESIZE, *DEFINITIONS])
register_lowering(RESIZE, type_promotion_kind=None)(_lower)
register_lowering(_ops.ARGMAX, type_promotion_kind=None)(_lower_argmax)
for _op in DEFINITIONS.keys() - {_ops.ARGMAX}:
    register_lowering(_op, type_promotion_kind=None)(fallback_handler(_op))
