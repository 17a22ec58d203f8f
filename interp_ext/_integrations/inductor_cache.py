"""Adds our code and the patch to the keys of Inductor's disk cache, for graphs that resize.

torch knows our op and `F.interpolate` by name alone. Left to itself, it would serve code from
before an upgrade, or stock code to a patched program. Its public hooks, `cache_key_tag` and the
`uuid` of a custom pass, belong to the user and would change the key of every graph.
"""

import functools
import hashlib
import os
from pathlib import Path
from typing import Any

from torch._inductor.codecache import FxGraphHashDetails
from torch.fx import GraphModule, Node

from interp_ext._losses import losing_on_error
from interp_ext._patch import holds, swap

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def _fingerprint() -> str:
    """Of the Python and the native code. A version number would miss a rebuilt checkout."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*")):
        if path.suffix in (".py", ".so", ".pyd"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _is_our_op(node: Node) -> bool:
    return node.op == "call_function" and str(node.target).startswith("interp_ext.")


def _may_call_interpolate(node: Node) -> bool:
    name = getattr(node.target, "__name__", None)
    return node.op == "call_module" or name in swap.PATCHED_NAMES


def _tag(model: GraphModule) -> str | None:
    graphs = [module.graph for module in model.modules() if isinstance(module, GraphModule)]
    nodes = [node for graph in graphs for node in graph.nodes]
    options = holds.in_force()
    if options is not None and any(map(_may_call_interpolate, nodes)):
        # The variable decides whose op such a call on a GPU becomes.
        return f"{_fingerprint()} {options} {os.environ.get('INTERP_EXT_CUDA') == '0'}"
    return _fingerprint() if any(map(_is_our_op, nodes)) else None


_describe = FxGraphHashDetails.__init__


@functools.wraps(_describe)
def _describe_with_our_tag(self: Any, *args: Any, **kwargs: Any) -> None:
    # The key is a hash of this object's attributes. AOTAutograd's cache uses a subclass.
    _describe(self, *args, **kwargs)
    with losing_on_error("Inductor cache"):
        if self.gm is not None and (tag := _tag(self.gm)):
            self.interp_ext = tag


FxGraphHashDetails.__init__ = _describe_with_our_tag  # type: ignore[method-assign]
