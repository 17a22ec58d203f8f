"""Sends every call of `F.interpolate` to our kernels, by swapping the function's code.

Rebinding the name would miss those who have imported it, overriding the aten kernels would miss
`area` and compiled code, and a `TorchFunctionMode` would tax every other op.
"""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import has_torch_function_unary

from interp_ext import _integrations, _stock
from interp_ext.functional import interpolate

_lock = threading.RLock()
# One token for each `patch()` still in force, so that `with` blocks may nest and overlap.
_holders: set[object] = set()


def patch() -> contextlib.AbstractContextManager[object]:
    """Makes `F.interpolate` run our kernels from now on, in every thread and under every name.

    That covers `nn.Upsample`, torchvision's transforms and compiled models. What `torch.export`
    and TorchScript record stays torch's, so that it loads without this package.

    Returns:
        A context manager that undoes this call on exit. It need not be used.

    Example:
        >>> with patch():
        ...     F.interpolate(torch.rand(1, 3, 8, 8), scale_factor=2).shape
        torch.Size([1, 3, 16, 16])
    """
    holder = object()
    with _lock:
        if not _holders:
            _install()
        _holders.add(holder)
    undo = contextlib.ExitStack()
    undo.callback(_release, {holder})
    return undo


def unpatch() -> None:
    """Undoes every `patch()`. Does nothing if there is none.

    Example:
        >>> _ = patch()
        >>> unpatch()
    """
    _release(_holders)


def _release(holders: set[object]) -> None:
    with _lock:
        if _holders:
            _holders.difference_update(holders)
            if not _holders:
                _uninstall()


def _trampoline(
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    ours: Callable[..., torch.Tensor],
    stock: Callable[..., torch.Tensor],
    to_onnx: Callable[[], bool],
) -> torch.Tensor:
    # This code runs with the globals of torch.nn.functional, so it may use only the names there.
    # torch's function shows itself to an override, and an override that calls it arrives here.
    leaves = has_torch_function_unary(input) or (torch.compiler.is_exporting() and not to_onnx())
    resize = stock if leaves else ours
    return resize(input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)


# Made once: compiled models are guarded on the code's identity, which is how they follow the patch.
_PATCHED_CODE = _trampoline.__code__.replace(co_name="interpolate")


def _install() -> None:
    function = _stock.shared
    if function.__globals__ is not vars(F):
        raise RuntimeError(
            f"F.interpolate had been replaced by {function.__module__}'s before interp_ext was "
            "imported, so torch's own is out of reach. Import interp_ext first."
        )
    # Inductor's disk cache knows `F.interpolate` by name alone, and would mix patched code with
    # stock. A property, because an assigned tag holds in one thread and until the next assignment.
    type(torch.compiler.config).cache_key_tag = property(_extended_cache_key_tag)  # type: ignore[attr-defined]
    # TorchScript and `inspect` read the source and the signature from here.
    vars(function)["__wrapped__"] = _stock.interpolate
    function.__kwdefaults__ = {
        "ours": interpolate,
        "stock": _stock.interpolate,
        "to_onnx": _integrations.is_exporting_to_onnx,
    }
    function.__code__ = _PATCHED_CODE


def _uninstall() -> None:
    function = _stock.shared
    function.__code__ = _stock.interpolate.__code__
    function.__kwdefaults__ = None
    del vars(function)["__wrapped__"]
    delattr(type(torch.compiler.config), "cache_key_tag")


def _extended_cache_key_tag(config: Any) -> str:
    return f"{config.__getattr__('cache_key_tag')}+interp_ext"
