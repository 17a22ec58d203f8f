"""How Inductor generates code for the op.

Left to itself, it would copy the input back to the strides that eager mode had, although the
kernels take any. And a cheap resize is sometimes best computed inside the op that reads it.
"""

import functools
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch._inductor import ir
from torch._inductor.lowering import (
    add_needs_realized_inputs,
    fallback_handler,
    iota,
    register_lowering,
    unsqueeze,
)
from torch._inductor.virtualized import V, ops
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes

from interp_ext._integrations import schema
from interp_ext._integrations.schema import RESIZE, Arguments
from interp_ext._integrations.taps import read_taps
from interp_ext._losses import losing_on_error

# Generated CPU code keeps up with the kernels only where it can vectorise across channels.
_FEWEST_CHANNELS = 16

_call_kernel = fallback_handler(RESIZE)


def _lower(*args: Any, **kwargs: Any) -> Any:
    with losing_on_error("Inductor"):
        call = schema.bind(*args, **kwargs)
        axes = schema.split_axes(call, len(call["input"].get_size()))
        if _is_cheap(call, axes) and _has_one_fusible_reader() and _vectorises(axes):
            fused = _as_pointwise(call["input"], axes)
            fused.get_reads()  # Traces its body now, while a failure can still be contained.
            return fused
    return _call_kernel(*args, **kwargs)


def _is_cheap(call: Arguments, axes: dict[int, Arguments]) -> bool:
    """Whether each output is a copy, or at most four taps that are known now."""
    source = call["input"]
    # With the other arithmetics, what happens to one axis depends on the others.
    if call["region"] or call["adjoint"] or call["arithmetic"] not in ("exact", "torch"):
        return False
    if not source.get_dtype().is_floating_point:
        return False
    if call["filter"] == "linear" and not call["antialias"] and len(axes) <= 2:
        return all(_is_known(axis, source.get_size()[dim]) for dim, axis in axes.items())
    return schema.is_nearest(call)


def _is_known(axis: Arguments, length: Any) -> bool:
    return all(ir._is_static(n) and n > 0 for n in (length, *axis["size"]))


def _has_one_fusible_reader() -> bool:
    readers = [user.target for user in V.graph.current_node.users]
    return len(readers) == 1 and (
        readers[0] is torch.ops.aten.cat.default
        or torch.Tag.pointwise in getattr(readers[0], "tags", ())
    )


def _vectorises(axes: dict[int, Arguments]) -> bool:
    # By eager mode's layout: where only Inductor chose channels-last, the reader may not have it.
    output = V.graph.current_node.meta["val"]
    return not output.is_cpu or any(
        statically_known_true((output.stride(dim) == 1) & (output.size(dim) >= _FEWEST_CHANNELS))
        for dim in range(output.dim())
        if dim not in axes
    )


def _as_pointwise(source: Any, axes: dict[int, Arguments]) -> Any:
    source.realize()  # Or whatever computes it would run again for every tap.
    load, lengths = source.make_loader(), source.get_size()
    tables = {dim: _tables(axis, lengths[dim], source) for dim, axis in axes.items()}

    def sample(index: Sequence[Any], dims: Sequence[int] = tuple(axes)) -> Any:
        if not dims:
            return load(index)
        dim, *inner = dims
        indices, weights = tables[dim]
        width = indices.get_size()[0]
        terms = []
        for k in range(width):
            entry = [sympy.Integer(k), index[dim]]
            tap = indices.make_loader()(entry)
            tap = ops.indirect_indexing(tap, lengths[dim], check=False, wrap_neg=False)
            value = sample([*index[:dim], tap, *index[dim + 1 :]], inner)
            terms.append(value if width == 1 else ops.mul(value, weights.make_loader()(entry)))
        return functools.reduce(ops.add, terms)

    size = [tables[dim][0].get_size()[1] if dim in axes else n for dim, n in enumerate(lengths)]
    return ir.Pointwise.create(
        device=source.get_device(), dtype=source.get_dtype(), inner_fn=sample, ranges=size
    )


def _tables(axis: Arguments, length: Any, source: Any) -> tuple[Any, ...]:
    """The indices and weights of `Taps`, as buffers."""
    device = source.get_device()
    if _is_known(axis, length):
        with _disable_current_modes():
            taps = read_taps(axis, int(length), source.get_dtype(), device)
            return tuple(map(V.graph.add_tensor_constant, taps))
    # Nearest finds its indices at run time, by resizing 0, 1, 2, ...
    ramp = iota(length, start=0, step=1, dtype=torch.int64, device=device, requires_grad=False)
    return unsqueeze(_call_kernel(*(axis | {"input": ramp}).values()), 0), None


add_needs_realized_inputs(RESIZE)
register_lowering(RESIZE, type_promotion_kind=None)(_lower)
