"""The options of `patch()`, and which `interpolate` they give a call to."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import torch
from torch.overrides import has_torch_function_unary

from interp_ext import _stock
from interp_ext._losses import is_working
from interp_ext._torch_private import is_exporting
from interp_ext.functional import interpolate

Devices = str | torch.device | Collection[str | torch.device]


class Options(NamedTuple):
    # Sorted names such as "cpu" or "cuda:1", or None for every device.
    devices: tuple[str, ...] | None
    export: bool


def checked_options(devices: Devices | None, export: bool) -> Options:
    if type(export) is not bool:
        raise TypeError(f"export must be True or False, but got {export!r}")
    if devices is None:
        return Options(None, export)
    is_single = isinstance(devices, str) or not isinstance(devices, Collection)
    listed: Any = [devices] if is_single else devices
    return Options(tuple(sorted({_device_name(device) for device in listed})), export)


def _device_name(device: Any) -> str:
    problem = f"devices takes devices such as 'cpu' or 'cuda', but got {device!r}"
    if not isinstance(device, (str, torch.device)):
        raise TypeError(problem)
    try:
        parsed = torch.device(device)
    except RuntimeError as error:
        raise ValueError(problem) from error
    return "cpu" if parsed.type == "cpu" else str(parsed)  # CPU tensors have no index.


def choose(options: Options, input: Any) -> Callable[..., torch.Tensor]:
    # torch's function shows itself to an override. An override that calls it arrives here again.
    if has_torch_function_unary(input) or (is_exporting() and not _exports_our_op(options)):
        return _stock.interpolate
    if options.devices is None or not isinstance(input, torch.Tensor):
        return interpolate
    device = input.device
    is_chosen = device.type in options.devices or str(device) in options.devices
    return interpolate if is_chosen else _stock.interpolate


def _exports_our_op(options: Options) -> bool:
    # torch's translation to ONNX can differ from eager mode. Ours is standard ONNX too.
    return is_working("ONNX") if torch.onnx.is_in_onnx_export() else options.export
