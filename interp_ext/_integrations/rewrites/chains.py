"""Follows a resized tensor through the calls that a fused op can stand in for."""

import contextlib
import dataclasses
import math
import operator
from typing import Any, NamedTuple

import torch
from torch._inductor import config
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import TorchDispatchMode

from interp_ext import _native
from interp_ext._integrations import schema
from interp_ext._integrations.rewrites.nodes import (
    Handlers,
    always_equal,
    example,
    is_plain_tensor,
    name_of,
)
from interp_ext._patch import holds, swap

aten = torch.ops.aten

_16_BITS = (torch.float16, torch.bfloat16)


class Resize(NamedTuple):
    node: Node
    input: Node
    call: schema.Arguments


@dataclasses.dataclass(frozen=True)
class Chain:
    """A resize, then perhaps a crop and a second resize, then perhaps an activation.

    Its tensor may have any shape, but keeps the order of (batch, classes, *lengths).
    """

    path: tuple[Node, ...]
    first: Resize
    second: Resize | None = None
    # For each crop, where it starts on each axis. The last of them gave `cropped`.
    starts: tuple[list[Any], ...] = ()
    cropped: Node | None = None
    activation: str | None = None

    @property
    def end(self) -> Node:
        return self.path[-1]

    @property
    def axes(self) -> int:
        return len(self.first.call["dims"])

    @property
    def sized(self) -> Node:
        """The latest node whose last dimensions are surely the resized ones."""
        return self.second.node if self.second else self.cropped or self.first.node

    @property
    def has_gradient(self) -> bool:
        # Not `requires_grad`, which a view made under `no_grad` keeps.
        return all(example(node).grad_fn is not None for node in self.path)

    def has_classes_at(self, dim: Any) -> bool:
        shape = tuple(example(self.end).shape)
        if type(dim) is not int or not -len(shape) <= dim < len(shape):
            return False
        batch_and_classes = tuple(example(self.first.node).shape[:2])
        return always_equal((math.prod(shape[:dim]), shape[dim]), batch_and_classes)

    def emit_arguments(self, input: Node) -> tuple[Any, ...]:
        """The arguments that every fused op starts with."""
        call = input.graph.call_function

        def lengths(node: Node) -> list[Node]:
            return [call(aten.sym_size.int, (node, dim)) for dim in range(-self.axes, 0)]

        if not self.has_gradient:
            input = call(aten.detach.default, (input,))
        # Autocast may have widened the input.
        input = call(aten.to.dtype, (input, example((self.second or self.first).node).dtype))
        size, rules = lengths(self.sized), schema.rules_of(self.first.call)
        if not (self.second or self.cropped):
            return input, size, self.first.call["scale"], None, None, None, *rules
        crop = None
        if self.cropped:
            starts: list[Any] = [0] * self.axes
            for further in self.starts:
                starts = [call(operator.add, pair) for pair in zip(starts, further, strict=True)]
            crop = starts + lengths(self.cropped)
        scale = self.second and self.second.call["scale"]
        return input, size, scale, lengths(self.first.node), self.first.call["scale"], crop, *rules


def start_at(node: Node) -> Chain | None:
    resize = _as_resize(node)
    return Chain((node,), resize) if resize and not _is_overwritten(resize.input) else None


def _is_overwritten(input: Node) -> bool:
    """Whether the graph writes to the caller's tensor, which a fused op's backward would read."""
    tensor = example(input)
    if not (tensor.requires_grad and not tensor.is_inference() and tensor._version):
        return False
    given = map(example, filter(is_plain_tensor, input.graph.find_nodes(op="placeholder")))
    storages = [x.untyped_storage() for x in given if x.layout == torch.strided]
    return any(storage is tensor.untyped_storage() for storage in storages)


def extend(chain: Chain, node: Node) -> Chain | None:
    """The chain with one more call, if that call leaves it fusible."""
    if not is_plain_tensor(node):
        return None
    before, after = example(chain.end), example(node)
    widens = before.dtype in _16_BITS and after.dtype == torch.float32
    if after.device != before.device or not (after.dtype == before.dtype or widens):
        return None
    resize = _as_resize(node)
    longer = _resized_again(chain, resize) if resize else _steps.apply(chain, node, chain.end)
    return longer and dataclasses.replace(longer, path=(*chain.path, node))


def _as_resize(node: Node) -> Resize | None:
    """The resize that the node is, if the fused ops can do it."""
    is_patched = holds.in_force() is not None and name_of(node) in swap.PATCHED_NAMES
    if not (is_patched or node.target in (schema.RESIZE, schema.RESIZE.overloadpacket)):
        return None
    input = node.args[0] if node.args else node.kwargs["input"]
    if not (isinstance(input, Node) and is_plain_tensor(input) and is_plain_tensor(node)):
        return None
    output = example(node)
    if output.dtype not in (torch.float32, torch.float64, *_16_BITS) or output.is_meta:
        return None
    if output.dtype in _16_BITS and config.emulate_precision_casts:
        return None
    # Reading a size from a tensor again would leave a new symbol that no node defines.
    if any(is_plain_tensor(other) for other in node.all_input_nodes if other is not input):
        return None
    call, rank = _record_call(node), output.dim()
    if not call or call["adjoint"] or call["region"] or not 3 <= rank <= 5:
        return None
    if [dim % rank for dim in call["dims"]] != list(range(2, rank)):
        return None
    if always_equal(output.numel(), 0) or not _native.has_kernels(output):
        return None
    return Resize(node, input, call)


class _Recorder(TorchDispatchMode):
    call: schema.Arguments | None = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is schema.RESIZE:
            self.call = schema.bind(*args, **kwargs or {})
        return func(*args, **kwargs or {})


def _record_call(node: Node) -> schema.Arguments | None:
    """Runs the node on fake tensors, because a patched `F.interpolate` may yet go to torch."""
    args, kwargs = map_arg((node.args, node.kwargs), example)
    recorder = _Recorder()
    # The call is no longer valid if the graph goes on to change its input's rank in place.
    with contextlib.suppress(ValueError, NotImplementedError), recorder:
        node.target(*args, **kwargs)  # type: ignore[operator]
    return recorder.call


def _resized_again(chain: Chain, second: Resize) -> Chain | None:
    if chain.second or chain.activation or second.input is not chain.end:
        return None
    if schema.rules_of(second.call) != schema.rules_of(chain.first.call):
        return None
    # Negative weights make NaN of an infinity in two resizes, but not once they are composed.
    if second.call["filter"] in ("cubic", "lanczos"):
        return None
    shape = (*example(chain.first.node).shape[:2], *example(chain.sized).shape[-chain.axes :])
    is_unchanged = always_equal(tuple(example(chain.end).shape), shape)
    return dataclasses.replace(chain, second=second) if is_unchanged else None


_steps = Handlers[Chain]()


@_steps.register("float", "to", "_to_copy", "type", "type_as", "cpu", "cuda")
@_steps.register("contiguous", "clone", "detach", "alias")
@_steps.register("select", "squeeze", "unsqueeze", "view", "reshape", "flatten")
def _same_elements(chain: Chain, node: Node, input: Node, *_: Any, **__: Any) -> Chain | None:
    return chain if always_equal(example(node).numel(), example(input).numel()) else None


@_steps.register("getitem")
def _index(chain: Chain, node: Node, input: Node, index: Any) -> Chain | None:
    entries = list(index) if isinstance(index, tuple) else [index]
    if not all(i in (None, ...) or type(i) in (int, slice) for i in entries):
        return None
    if _same_elements(chain, node, input):
        return chain

    before, after, axes = example(input).shape, example(node).shape, chain.axes
    gap = entries.index(...) if ... in entries else len(entries)
    named = sum(i not in (None, ...) for i in entries)
    entries[gap : gap + 1] = [slice(None)] * (len(before) - named)
    slices = entries[-axes:]
    if chain.second or not all(type(i) is slice and i.step in (None, 1) for i in slices):
        return None
    if not (
        always_equal(tuple(before[-axes:]), tuple(example(chain.sized).shape[-axes:]))
        and always_equal(math.prod(after[:-axes]), math.prod(before[:-axes]))
    ):
        return None
    starts = [_start(i, length) for i, length in zip(slices, before[-axes:], strict=True)]
    if None in starts or always_equal(example(node).numel(), 0):
        return None
    return dataclasses.replace(chain, starts=(*chain.starts, starts), cropped=node)


def _start(bounds: slice, length: Any) -> Any:
    """Where a slice starts, or None if that takes more than reading its bound."""
    start = example(bounds.start or 0)
    if type(start) is int and type(length) is int:
        return slice(start, None).indices(length)[0]
    is_plain = isinstance(start, (int, torch.SymInt)) and statically_known_true(start >= 0)
    return (bounds.start or 0) if is_plain else None


@_steps.register("slice")
def _slice(
    chain: Chain,
    node: Node,
    input: Node,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Chain | None:
    if type(dim) is not int:
        return None
    whole = [slice(None)] * (dim % example(input).dim())
    return _index(chain, node, input, (*whole, slice(start, end, step)))


@_steps.register("narrow")
def _narrow(chain: Chain, node: Node, input: Node, dim: int, start: Any, length: Any) -> Any:
    return _slice(chain, node, input, dim, start)


@_steps.register("softmax", "log_softmax", "_softmax", "_log_softmax")
def _softmax(chain: Chain, node: Node, input: Node, dim: Any, *_: Any, **__: Any) -> Chain | None:
    if chain.activation or not chain.has_classes_at(dim):
        return None
    return dataclasses.replace(chain, activation=str(name_of(node)).lstrip("_"))


@_steps.register("sigmoid", "expit")
def _sigmoid(chain: Chain, node: Node, input: Node) -> Chain | None:
    return None if chain.activation else dataclasses.replace(chain, activation="sigmoid")
