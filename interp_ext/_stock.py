"""torch's own `interpolate`, in a form that no patch reaches."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
import torch.nn.functional as F


def _innermost(function: Any) -> Any:
    function = inspect.unwrap(function)
    return _innermost(function.func) if isinstance(function, functools.partial) else function


def _copy(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(copy, function)
    del vars(copy)["__wrapped__"]
    return copy


# The object that `patch()` rewrites, whatever name, decorator or partial it is reached through.
shared: Any = _innermost(F.interpolate)

# False if another library has put its own function there, and left no trail to torch's.
is_torchs = isinstance(shared, FunctionType) and shared.__globals__ is vars(F)

# Work that is handed to this copy cannot loop back to us.
interpolate: Callable[..., torch.Tensor] = _copy(shared) if is_torchs else shared
