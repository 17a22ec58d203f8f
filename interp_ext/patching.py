"""`patch()`: our kernels for code that calls `F.interpolate`."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeVar, overload

from interp_ext._patch import decorating, holds
from interp_ext._patch.routing import Devices, Options, checked_options

Function = TypeVar("Function", bound=Callable[..., Any])


class Patch:
    """A patch in force. A `with` block or a decorated function confines it to itself."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._unconfined = holds.acquire(options)
        self._blocks: list[object] = []

    def __enter__(self) -> "Patch":
        self._blocks.append(holds.acquire(self._options))
        holds.release(self._unconfined)
        return self

    def __exit__(self, *_exception: object) -> None:
        holds.release(self._blocks.pop())

    def __call__(self, function: Function) -> Function:
        holds.release(self._unconfined)
        decorated: Function = decorating.decorate(function, self._options)
        return decorated


@overload
def patch(
    worker_id: int | None = None, /, *, devices: Devices | None = None, export: bool = False
) -> Patch: ...
@overload
def patch(
    worker_id: Function, /, *, devices: Devices | None = None, export: bool = False
) -> Function: ...
def patch(worker_id: Any = None, /, *, devices: Devices | None = None, export: bool = False) -> Any:
    """Makes `F.interpolate` run our kernels from now on, in every thread and under every name.

    That covers `nn.Upsample`, torchvision's transforms and compiled models. In a `with` statement,
    the patch ends with the block. As a decorator, with or without parentheses, it is on only
    during each call of the function. The options of the newest patch in force apply.

    Args:
        worker_id: Ignored, so that `patch` can be a DataLoader's `worker_init_fn`.
        devices: One or more devices, such as "cpu". Tensors on any other are left to torch.
        export: Keep our op in what `torch.export` records. By default it records torch's, so that
            the program loads without this package.

    Example:
        >>> import torch.nn.functional as F
        >>> with patch():
        ...     F.interpolate(torch.rand(1, 3, 8, 8), scale_factor=2).shape
        torch.Size([1, 3, 16, 16])
    """
    options = checked_options(devices, export)
    if worker_id is None or isinstance(worker_id, Integral):
        return Patch(options)
    if callable(worker_id) or isinstance(worker_id, classmethod):
        return decorating.decorate(worker_id, options)
    raise TypeError(
        f"patch takes a worker's number or a function to decorate, but got {worker_id!r}. "
        "Options go by name, as in patch(devices='cpu')."
    )


def unpatch() -> None:
    """Undoes every `patch()`. Does nothing if there is none.

    Example:
        >>> _ = patch()
        >>> unpatch()
    """
    holds.release_all()


def is_patched() -> bool:
    """Whether a `patch()` is in force, for any device.

    Example:
        >>> with patch():
        ...     is_patched()
        True
    """
    return holds.in_force() is not None or len(decorating.being_traced) > 0
