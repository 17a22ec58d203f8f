"""torch's own `interpolate`, in a form that no patch reaches."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import cast

import torch
import torch.nn.functional as F

# The object that `patch()` rewrites, whatever name or decorator it is reached through.
shared = cast(FunctionType, inspect.unwrap(F.interpolate))

# Work that is handed to this copy cannot loop back to us.
interpolate: Callable[..., torch.Tensor] = FunctionType(
    shared.__code__, shared.__globals__, argdefs=shared.__defaults__, closure=shared.__closure__
)
functools.update_wrapper(interpolate, shared)
del vars(interpolate)["__wrapped__"]
