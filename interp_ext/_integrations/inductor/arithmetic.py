"""A resize as arithmetic that Inductor can fuse with its neighbours, with the kernels' weights."""

import functools
from collections.abc import Sequence
from typing import Any
from unittest import mock

import sympy
from torch._inductor import config, ir
from torch._inductor.dependencies import extract_read_writes
from torch._inductor.lowering import to_dtype
from torch._inductor.ops_handler import OpCounterCSE
from torch._inductor.virtualized import V, ops

from interp_ext._integrations import schema
from interp_ext._integrations.inductor import taps
from interp_ext._integrations.inductor.taps import Taps
from interp_ext._integrations.schema import Arguments

# Taps of a gradient. A loop this short would fill only a part of each vector.
_MOST_UNROLLED = 16


def lower(call: Arguments) -> Any:
    source = call["input"]
    lengths = source.get_size()
    axes = schema.split_axes(call, len(lengths))
    tabulate = taps.transposed if call["adjoint"] else taps.forward
    tables = {dim: tabulate(axis, lengths[dim], source) for dim, axis in axes.items()}
    size = [tables[dim].length if dim in axes else n for dim, n in enumerate(lengths)]
    return (_adjoint if call["adjoint"] else _forward)(source, tables, size)


def _forward(source: Any, tables: dict[int, Taps], size: list[Any]) -> Any:
    load, lengths = source.make_loader(), source.get_size()

    def sample(index: Sequence[Any], dims: Sequence[int] = tuple(tables)) -> Any:
        # Inductor stores any result whose loop has many loads. It is shown only one of ours.
        if not dims or isinstance(V.get_ops_handler(), OpCounterCSE):
            return load(index)
        dim, *inner = dims
        table, terms = tables[dim], []
        for k in range(table.width):
            tap = table.load_index(k, index[dim], lengths[dim])
            value = sample([*index[:dim], tap, *index[dim + 1 :]], inner)
            terms.append(
                value if table.width == 1 else ops.mul(value, table.load_weight(k, index[dim]))
            )
        return functools.reduce(ops.add, terms)

    _trace(sample, size)
    return ir.Pointwise.create(
        device=source.get_device(), dtype=source.get_dtype(), inner_fn=sample, ranges=size
    )


def _adjoint(source: Any, tables: dict[int, Taps], size: list[Any]) -> Any:
    """Gathers, as the kernels do, so that it needs no atomics."""
    real = taps.weight_dtype(source.get_dtype())
    load, lengths = to_dtype(source, real).make_loader(), source.get_size()

    def term(index: Sequence[Any], window: Sequence[Any]) -> Any:
        position, weights = list(index), []
        for (dim, table), k in zip(tables.items(), window, strict=True):
            position[dim] = table.load_index(k, index[dim], lengths[dim])
            weights.append(table.load_weight(k, index[dim]))
        weight, zero = functools.reduce(ops.mul, weights), ops.constant(0, real)
        # Short windows are padded with weights of 0, which must not spread NaN.
        return ops.where(ops.eq(weight, zero), zero, ops.mul(weight, load(position)))

    widths = [sympy.sympify(table.width) for table in tables.values()]
    _trace(term, size, widths)
    with config.patch(unroll_reductions_threshold=_MOST_UNROLLED + 1):
        sums = ir.Reduction.create(
            device=source.get_device(),
            dst_dtype=real,
            src_dtype=real,
            inner_fn=term,
            ranges=size,
            reduction_ranges=widths,
            reduction_type="sum",
        )
    sums.realize()
    return to_dtype(sums, source.get_dtype())


def _trace(body: Any, *ranges: Any) -> None:
    """Runs a loop's body now, while a failure can still be contained."""
    with mock.patch.object(ir.FlexibleLayout, "allow_indexing", True):
        extract_read_writes(body, *ranges)
