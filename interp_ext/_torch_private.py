"""What the package needs from torch that is private, or that only some versions have.

Apart from the modules in `_integrations`, no other file names a private part of torch. Whatever a
new torch removes costs one integration and one warning.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from interp_ext._losses import losing_on_error


def _never() -> bool:
    return False


def _always() -> bool:
    return True


def _exporting_flag() -> bool:
    return bool(torch.compiler._is_exporting_flag)  # type: ignore[attr-defined]


# In code that Dynamo traces, torch 2.11's `is_exporting()` is true for torch.compile too.
is_exporting: Callable[[], bool] = (
    _exporting_flag if torch.__version__ < "2.12" else torch.compiler.is_exporting
)

# False only if no transform of `torch.func` is running.
may_be_transformed: Callable[[], bool] = _always
with losing_on_error("torch.func"):
    may_be_transformed = torch._C._are_functorch_transforms_active

# Tensors whose ops are the dispatcher's own. The last two stand in for them in a compiler.
ORDINARY_TENSORS: set[type] = {torch.Tensor, torch.nn.Parameter}
with losing_on_error("fused tracing"):
    ORDINARY_TENSORS.add(torch._subclasses.fake_tensor.FakeTensor)
    ORDINARY_TENSORS.add(torch._subclasses.functional_tensor.FunctionalTensor)


def allow_in_saved_programs(named_tuple: type, name: str) -> None:
    """Lets `torch.export.save` store a program that returns one. The file holds `name`."""
    with losing_on_error("torch.export"):
        torch.utils._pytree._register_namedtuple(named_tuple, serialized_type_name=name)


def has_hooks(step: object) -> bool:
    """Whether calling it runs more than its class's `forward`."""
    own = getattr(step, "__dict__", {})
    return any(own.get(name) for name in ("_forward_hooks", "_forward_pre_hooks", "forward"))


# TorchScript is leaving torch piece by piece. Where a piece is gone, there is nothing to support.
_jit = getattr(torch, "jit", None)
is_jit_tracing: Callable[[], bool] = getattr(_jit, "is_tracing", _never)


def substitute_in_torchscript(function: Callable[..., Any], target: Callable[..., Any]) -> None:
    """Makes `torch.jit.script` compile calls of `function` as calls of `target`."""
    if not hasattr(_jit, "script"):
        return
    # The one redirection that keeps a target's overloads. No call has the argument it switches on.
    redirection: dict[str, Any] = {
        "if_true": target,
        "if_false": target,
        "index": len(inspect.signature(function).parameters),
        "arg_name": "",
        "default": False,
    }
    with losing_on_error("TorchScript"):
        torch._jit_internal.boolean_dispatched[function] = redirection
