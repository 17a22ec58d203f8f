"""Reads the calls in a captured graph, however they were spelled."""

import inspect
import operator
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
import torch.nn.functional as F
from torch._inductor import config
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

_NAMESPACES = (torch, F, torch.special, torch.Tensor, operator, torch.ops.aten)
_KEYWORDS = {"self": "input", "axis": "dim", "keepdims": "keepdim"}
_QUERIES = ("size", "sym_size", "numel", "sym_numel", "dim", "_assert_tensor_metadata")

Result = TypeVar("Result")
Handler = Callable[..., Result | None]


def example(argument: Any) -> Any:
    """What an argument was while the graph was captured: a fake tensor, a symbol or itself."""
    if not isinstance(argument, Node):
        return argument
    # An exported graph doesn't say what needs a gradient, so it is only read for inference.
    is_inference = V.aot_compilation is True and not config.enable_autograd_for_aot
    return argument.meta.get("val" if is_inference else "example_value")


def is_plain_tensor(argument: Any) -> bool:
    """False for tensor subclasses, and inside the transforms of `torch.func`."""
    return isinstance(example(argument), FakeTensor)


def always_equal(left: Any, right: Any) -> bool:
    """Of lengths or tuples of them. Unlike `==`, it adds no guard to the compiled code."""
    return statically_known_true(sym_eq(left, right))


def name_of(node: Node) -> str | None:
    """The name of a method, an operator, or one of torch's own functions or ops."""
    if node.op == "call_method":
        return str(node.target).removeprefix("__").removesuffix("__")
    function = getattr(node.target, "overloadpacket", node.target)
    name = getattr(function, "__name__", "").removeprefix("special_")
    return name if any(getattr(space, name, None) is function for space in _NAMESPACES) else None


def asks_for_metadata(node: Node) -> bool:
    return name_of(node) in _QUERIES or (node.target is getattr and "shape" in node.args)


class Handlers(Generic[Result]):
    """Functions that each understand some calls, and take those calls' arguments.

    A handler's first parameters are a context, the call's node and its `input`.
    """

    def __init__(self) -> None:
        self._by_name: dict[str | None, Handler[Result]] = {}

    def register(self, *names: str) -> Callable[[Handler[Result]], Handler[Result]]:
        def add(handler: Handler[Result]) -> Handler[Result]:
            self._by_name |= dict.fromkeys(names, handler)
            return handler

        return add

    def apply(self, context: Any, node: Node, input: Node) -> Result | None:
        """None unless a handler takes the call, and that is a call on `input`."""
        handler = self._by_name.get(name_of(node))
        if handler is None or "out" in node.kwargs:
            return None
        keywords = {_KEYWORDS.get(key, key): value for key, value in node.kwargs.items()}
        try:
            bound = inspect.signature(handler).bind(context, node, *node.args, **keywords)
        except TypeError:
            return None
        # `0 < x` is a call on `x` too.
        first, *others = bound.args[2:4]
        if first is not input and (isinstance(example(first), torch.Tensor) or others != [input]):
            return None
        return handler(*bound.args, **bound.kwargs)
