"""Sends every call of `F.interpolate` to our kernels, by swapping the function's code.

Rebinding the name would miss those who have imported it, overriding the aten kernels would miss
`area` and compiled code, and a `TorchFunctionMode` would tax every other op.
"""

import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import has_torch_function_unary

from interp_ext import _stock
from interp_ext._patch.routing import Options, choose
from interp_ext.functional import interpolate

# Deprecated spellings that call `F.interpolate`. torch.compile doesn't look inside them.
ALIASES = ("upsample", "upsample_nearest", "upsample_bilinear")
PATCHED_NAMES = ("interpolate", *ALIASES)

_STOCK_ALIASES = {
    function: function.__code__
    for function in map(vars(F).get, ALIASES)
    if isinstance(function, FunctionType)
}
_OUR_PARAMETERS = inspect.signature(interpolate).parameters


def install(options: Options) -> None:
    if not _stock.is_torchs:
        raise RuntimeError(
            f"F.interpolate had been replaced by {_stock.shared!r} before interp_ext was "
            "imported, so torch's own is out of reach. Import interp_ext first."
        )
    code, keyword_defaults = _replacement(options)
    # TorchScript and `inspect` read the source and the signature from here.
    vars(_stock.shared)["__wrapped__"] = _stock.interpolate
    # Defaults first, since another thread may call the function at any moment.
    _stock.shared.__kwdefaults__ = keyword_defaults
    _stock.shared.__code__ = code
    for alias, stock_code in _STOCK_ALIASES.items():
        alias.__code__ = _marked(stock_code, options)


def uninstall() -> None:
    if not _stock.is_torchs:
        return
    _stock.shared.__code__ = _stock.interpolate.__code__
    _stock.shared.__kwdefaults__ = _stock.interpolate.__kwdefaults__
    vars(_stock.shared).pop("__wrapped__", None)
    for alias, stock_code in _STOCK_ALIASES.items():
        alias.__code__ = stock_code


# The two trampolines run with the globals of torch.nn.functional, so all that they need comes in
# the default of `_hooks`. Their other defaults are those of torch's function.
def _trampoline(
    input: torch.Tensor,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    *,
    _hooks: Any,
) -> Any:
    is_overridden, may_be_exporting, usual, choose_for = _hooks
    resize = choose_for(input) if not usual or is_overridden(input) or may_be_exporting() else usual
    return resize(input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)


def _trampoline_for_any_signature(*args: Any, _hooks: Any, **kwargs: Any) -> Any:
    return _hooks(*args, **kwargs)


@functools.cache
def _replacement(options: Options) -> tuple[CodeType, dict[str, Any]]:
    """The code and the keyword defaults that `F.interpolate` has under these options."""
    signature = inspect.signature(_stock.interpolate)
    trampoline: Callable[..., Any]
    hooks: object
    if _outline(signature) == _outline(inspect.signature(interpolate)):
        # With no devices to tell apart, most calls can skip `choose`.
        usual = interpolate if options.devices is None else None
        choose_for = functools.partial(choose, options)
        trampoline = _trampoline
        hooks = has_torch_function_unary, torch.compiler.is_exporting, usual, choose_for
    else:
        trampoline = _trampoline_for_any_signature
        hooks = functools.partial(_call_newer_signature, signature, options)
    code = _marked(trampoline.__code__.replace(co_name="interpolate"), options)
    return code, (_stock.interpolate.__kwdefaults__ or {}) | {"_hooks": hooks}


def _outline(signature: inspect.Signature) -> list[tuple[str, object]]:
    return [(parameter.name, parameter.kind) for parameter in signature.parameters.values()]


def _call_newer_signature(
    signature: inspect.Signature, options: Options, /, *args: Any, **kwargs: Any
) -> torch.Tensor:
    """A call is ours unless it sets a parameter that torch has and we lack."""
    bound = signature.bind(*args, **kwargs)
    sets_a_new_one = any(
        name not in _OUR_PARAMETERS and not _is_default(value, signature.parameters[name])
        for name, value in bound.arguments.items()
    )
    bound.apply_defaults()
    known = {name: value for name, value in bound.arguments.items() if name in _OUR_PARAMETERS}
    if sets_a_new_one or choose(options, known.get("input")) is not interpolate:
        return _stock.interpolate(*args, **kwargs)
    return interpolate(**known)


def _is_default(value: Any, parameter: inspect.Parameter) -> bool:
    return type(value) is type(parameter.default) and bool(value == parameter.default)


@functools.cache
def _marked(code: CodeType, options: Options) -> CodeType:
    """One code object for each choice of options. Compiled models are guarded on it."""
    return code.replace(co_consts=(*code.co_consts, repr(options)))
