"""Checkpointing repeats a forward during the backward. The repeat gets the first run's patch.

Otherwise the backward of a patched forward could run torch's resize, which saves other tensors
and lacks some modes.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch.utils.checkpoint import CheckpointFunction, _CheckpointFrame

from interp_ext._losses import losing_on_error
from interp_ext._patch import holds


def _under_the_present_patch(function: Callable[..., Any]) -> Callable[..., Any]:
    options = holds.in_force()

    def repeat(*args: Any, **kwargs: Any) -> Any:
        if holds.in_force() == options:
            return function(*args, **kwargs)
        with holds.holding(options):
            return function(*args, **kwargs)

    return repeat


def _binding_its_function(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a method whose first argument after `self` is the function to repeat."""

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with losing_on_error("checkpoint"):
            if not callable(args[0]):
                raise TypeError(f"{method.__qualname__} no longer takes a function first")
            args = _under_the_present_patch(args[0]), *args[1:]
        return method(self, *args, **kwargs)

    return wrapper


# One for each value of `use_reentrant`.
CheckpointFunction.forward = staticmethod(_binding_its_function(CheckpointFunction.forward))  # type: ignore[method-assign]
_CheckpointFrame.__init__ = _binding_its_function(_CheckpointFrame.__init__)  # type: ignore[method-assign]
