"""One axis's taps as tables in Inductor's graph: constants if its lengths are fixed."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
import torch
from torch._inductor import ir
from torch._inductor.lowering import fallback_handler, iota, select, unsqueeze
from torch._inductor.virtualized import V, ops
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._sympy.functions import CeilDiv, Max

from interp_ext import _native
from interp_ext._integrations import schema
from interp_ext._integrations.inductor.memory import estimate
from interp_ext._integrations.schema import Arguments

# Past this many for each output, Inductor leaves torch's pooling to a kernel too.
_MOST_TAPS = 25
# As in csrc/core/axis.h: past these lengths, coordinates are float64.
_FLOAT32_INPUTS, _FLOAT32_OUTPUTS = 2**14, 2**22
_TORCHS_NEAREST = (("nearest_floor", "asymmetric"), ("nearest_half_up", "half_pixel"))

# One target's taps, each an index and a weight.
Row = list[tuple[int, float]]


class Taps(NamedTuple):
    """Target d is the sum over k of weights[k, d] * source[indices[k, d]]."""

    indices: Any
    weights: Any  # None if all are 1.

    @property
    def width(self) -> Any:
        return self.indices.get_size()[0]

    @property
    def length(self) -> Any:
        return self.indices.get_size()[1]

    def load_index(self, k: Any, d: Any, source_length: Any) -> Any:
        tap = self.indices.make_loader()([sympy.sympify(k), d])
        return ops.indirect_indexing(tap, source_length, check=False, wrap_neg=False)

    def load_weight(self, k: Any, d: Any) -> Any:
        if self.weights is None:
            return ops.constant(1, torch.float32)
        return self.weights.make_loader()([sympy.sympify(k), d])


def can_tabulate(call: Arguments, output: torch.Tensor) -> bool:
    """`call` holds fake tensors and symbols, as the graph does."""
    input = call["input"]
    # With the other arithmetics, what happens to one axis depends on the others.
    if call["region"] or call["antialias"] or call["arithmetic"] not in ("exact", "torch"):
        return False
    if input.is_complex() or not (input.is_floating_point() or schema.is_nearest(call)):
        return False
    small, large = (output, input) if call["adjoint"] else (input, output)
    widths, entries = [], 0
    for dim in schema.split_axes(call, input.dim()):
        lengths = small.size(dim), large.size(dim)
        inputs, outputs = map(estimate, lengths)
        if not (inputs and outputs and (_has_constant_taps(*lengths) or _has_formula(call))):
            return False
        window = inputs // outputs + (2 if inputs % outputs else 0)
        widths.append(window if call["filter"] == "pool" else _width(call))
        entries += widths[-1] * outputs
    # Tables for one long line would be larger than the tensor.
    has_room = 12 * entries < max(2**20, estimate(large.numel()) * large.element_size())
    return math.prod(widths) <= _MOST_TAPS and has_room


def _has_constant_taps(*lengths: Any) -> bool:
    # On torch 2.11 a subgraph, such as a branch of `cond`, can't hold the constants.
    is_subgraph = hasattr(V.graph, "parent")
    return not is_subgraph and all(isinstance(n, (int, sympy.Integer)) for n in lengths)


def _has_formula(call: Arguments) -> bool:
    if schema.is_nearest(call):
        return True
    is_torchs = (call["arithmetic"], call["border"]) == ("torch", "clamp")
    coordinates = ("half_pixel", "align_corners")
    is_nearest = call["filter"].startswith("nearest")
    return (
        is_torchs
        and call["filter"] != "pool"
        and (is_nearest or call["coordinates"] in coordinates)
    )


def _width(call: Arguments) -> Any:
    if call["filter"].startswith("nearest"):
        return 1
    return {"linear": 2, "cubic": 4}.get(call["filter"], math.inf)


def weight_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def forward(axis: Arguments, length: Any, source: Any) -> Taps:
    """`axis` comes from `split_axes`."""
    if _has_constant_taps(length, *axis["size"]):
        return _constant(_read(axis, int(length), source), source)
    if schema.is_nearest(axis):
        # It finds its indices by resizing 0, 1, 2, ...
        arguments = axis | {"input": _ramp(length, source)}
        return Taps(unsqueeze(fallback_handler(schema.RESIZE)(*arguments.values()), 0), None)
    return _computed(axis, length, source)


def _read(axis: Arguments, length: int, source: Any) -> list[Row]:
    """The kernels' taps for each output. All rows are equally long."""
    scale = axis["scale"][0] if axis["scale"] else None
    is_double = source.get_dtype() == torch.float64
    outputs = _native.taps(length, int(*axis["size"]), scale, schema.rules_of(axis), is_double)
    width = max(len(weights) for _, weights in outputs)
    rows = []
    for first, weights in outputs:
        *leading, (last, weight) = enumerate(weights, first)
        # A spare tap with a weight of 0 would spread NaN, so the last tap is taken in parts.
        parts = width - len(leading)
        rows.append(leading + [(last, weight / parts)] * parts)
    return rows


def _read_transposed(axis: Arguments, length: int, source: Any) -> list[Row]:
    """Not by a search: on a pixel's centre a cubic has one tap, so its rows are out of order."""
    readers: list[dict[int, float]] = [defaultdict(float) for _ in range(length)]
    for d, row in enumerate(_read(axis, length, source)):
        for j, weight in row:
            readers[j][d] += weight
    width = max(map(len, readers))
    return [[*row.items(), *[(0, 0.0)] * (width - len(row))] for row in readers]


def _constant(rows: list[Row], source: Any) -> Taps:
    with _disable_current_modes():
        indices, weights = torch.tensor(rows, dtype=torch.float64, device="cpu").permute(2, 1, 0)
        tables = indices.long(), weights.to(weight_dtype(source.get_dtype()))
        dense = (x.contiguous().to(source.get_device()) for x in tables)
        return Taps(*map(V.graph.add_tensor_constant, dense))


def _computed(axis: Arguments, length: Any, source: Any) -> Taps:
    """Restates csrc/core/ for torch's linear and cubic, whose lengths come at run time."""
    (size,), scale, width = axis["size"], axis["scale"], _width(axis)
    real, corners = weight_dtype(source.get_dtype()), axis["coordinates"] == "align_corners"

    def tap(k: Any, d: Any) -> tuple[Any, Any]:
        k, d, inputs, outputs = (_as_float64(n) for n in (k, d, length, size))
        zero, one = _number(0), _number(1)
        if corners:
            step, shift = (inputs - one) / ops.maximum(outputs - one, one), zero
        else:
            step, shift = _number(1 / scale[0]) if scale else inputs / outputs, _number(0.5)
        x = ops.fma(step, d + shift, -shift)
        if real == torch.float32:
            narrow = ops.fma(*(ops.to_dtype(n, real) for n in (step, d + shift, -shift)))
            is_short = ops.le(inputs, _number(_FLOAT32_INPUTS))
            is_short = is_short & ops.le(outputs, _number(_FLOAT32_OUTPUTS))
            x = ops.where(is_short, ops.to_dtype(narrow, torch.float64), x)
        index = ops.floor(x) + k + _number(1 - width // 2)
        weight = _filter(axis, ops.abs(index - x))

        # Where a window is one pixel, that pixel takes every tap, so no weight of 0 meets a NaN.
        is_lone = ops.ge(x, inputs - one) if width == 2 else ops.eq(inputs, one)
        if width == 2 or corners or scale in (None, [1]):
            is_unchanged = ops.eq(inputs, outputs)
            index, is_lone = ops.where(is_unchanged, d, index), is_lone | is_unchanged
        index = ops.minimum(ops.maximum(index, zero), inputs - one)
        weight = ops.where(is_lone, _number(1 / width), weight)
        return ops.to_dtype(index, torch.int64), ops.to_dtype(weight, real)

    return _tabulate(tap, [width, size], source)


def _as_float64(length: Any) -> Any:
    return ops.to_dtype(ops.index_expr(sympy.sympify(length), torch.int64), torch.float64)


def _number(value: float) -> Any:
    return ops.constant(value, torch.float64)


def _filter(axis: Arguments, distance: Any) -> Any:
    one, two, three = map(_number, (1, 2, 3))
    if axis["filter"] == "linear":
        return one - distance
    a = _number(axis["cubic_a"])
    near = ((a + two) * distance - (a + three)) * distance * distance + one
    far = a * (distance - one) * (distance - two) * (distance - two)
    return ops.where(ops.le(distance, one), near, far)


def transposed(axis: Arguments, length: Any, source: Any) -> Taps:
    """For each input of the forward direction, the outputs that read it."""
    (inputs,), real = axis["size"], weight_dtype(source.get_dtype())
    axis = axis | {"size": [length], "adjoint": False}
    if ratio := _repeats(axis, inputs):
        indices = ir.Pointwise.create(
            device=source.get_device(),
            dtype=torch.int64,
            inner_fn=lambda entry: ops.index_expr(entry[0] + ratio * entry[1], torch.int64),
            ranges=[sympy.Integer(ratio), sympy.sympify(inputs)],
        )
        return Taps(indices, None)
    if _has_constant_taps(inputs, length):
        return _constant(_read_transposed(axis, int(inputs), source), source)
    taps = forward(axis, inputs, source)
    lasts = select(taps.indices, 0, taps.width - 1)
    search = fallback_handler(torch.ops.aten.searchsorted.Tensor, add_to_fallback_set=False)
    firsts = search(lasts, _ramp(inputs, source))

    def tap(m: Any, j: Any) -> tuple[Any, Any]:
        wanted = firsts.make_loader()([j]) + ops.index_expr(m, torch.int64)
        reader = ops.minimum(wanted, ops.index_expr(length - 1, torch.int64))
        d = ops.indirect_indexing(reader, length, check=False, wrap_neg=False)
        terms = []
        for k in map(sympy.Integer, range(taps.width)):
            reads_j = ops.eq(taps.indices.make_loader()([k, d]), ops.index_expr(j, torch.int64))
            weight = ops.to_dtype(taps.load_weight(k, d), real)
            terms.append(ops.where(reads_j & ops.eq(reader, wanted), weight, ops.constant(0, real)))
        return reader, functools.reduce(ops.add, terms)

    return _tabulate(tap, [_most_readers(axis, inputs), inputs], source)


def _repeats(axis: Arguments, length: Any) -> int | None:
    """How often nearest repeats each input, if that is a power of 2, which no rounding upsets."""
    if (axis["filter"], axis["coordinates"]) in _TORCHS_NEAREST:
        for ratio in (1, 2, 4, 8):
            is_whole = V.graph.sizevars.statically_known_equals(axis["size"][0], ratio * length)
            if is_whole and axis["scale"] in (None, [ratio]):
                return ratio
    return None


def _most_readers(axis: Arguments, inputs: Any) -> Any:
    (outputs,) = axis["size"]
    # One spare allows for rounding. A scale factor's size was rounded down.
    if axis["coordinates"] == "align_corners":
        return CeilDiv(_width(axis) * outputs, Max(inputs - 1, 1)) + 1
    return CeilDiv(_width(axis) * (outputs + (1 if axis["scale"] else 0)), inputs) + 1


def _ramp(length: Any, source: Any) -> Any:
    device = source.get_device()
    return iota(length, start=0, step=1, dtype=torch.int64, device=device, requires_grad=False)


def _tabulate(tap: Callable[[Any, Any], tuple[Any, Any]], shape: list[Any], source: Any) -> Taps:
    def table(part: int, dtype: torch.dtype) -> Any:
        result = ir.Pointwise.create(
            device=source.get_device(),
            dtype=dtype,
            inner_fn=lambda index: tap(*index)[part],
            ranges=list(map(sympy.sympify, shape)),
        )
        # Read through a view, or Inductor would compute each entry again wherever it is used.
        storage, layout = ir.as_storage_and_layout(ir.ExternKernel.require_contiguous(result))
        return ir.TensorBox(ir.ReinterpretView(data=storage, layout=layout))

    return Taps(table(0, torch.int64), table(1, weight_dtype(source.get_dtype())))
