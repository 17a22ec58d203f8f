"""Filters integers other than uint8 as ONNX asks: in float64, rounded as the op rounds uint8."""

import math
from typing import Any

import torch

from interp_ext._call import Call
from interp_ext._integrations import is_exporting_to_onnx

DTYPES = {getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}

# A float64 sum is off by about 2^-49 of the values in it. Up to this many bits, that error stays
# within the margin by which a result counts as whole.
_MOST_BITS = 40
_WIDEST_MARGIN = 2**-8


def filter_in_float64(x: torch.Tensor, call: Call, truncates: bool) -> torch.Tensor:
    """Runs a linear or cubic `call`. The result is truncated, or else rounded away from zero."""
    # ONNX has no way to refuse a value, so an exported model leaves the check out.
    is_checked = x.element_size() == 8 and not is_exporting_to_onnx()
    wide = torch.ops.interp_ext.checked_float64(x) if is_checked else x.double()
    y = call.run(wide)
    y += y.sign().mul_(_margin(wide, call.dims) if truncates else 0.5)
    return y.clamp_(*_limits(x.dtype)).to(x.dtype)


def saturated(value: float, dtype: torch.dtype) -> float:
    """The whole number that `value` becomes in `dtype`."""
    least, greatest = _limits(dtype)
    return float(int(min(max(value, least), greatest)))


def _margin(x: torch.Tensor, dims: tuple[int, ...]) -> Any:
    """How far a result that should be whole can fall short of it.

    A sample's position is rounded too, so the error grows with the length of the axis.
    """
    if x.numel() == 0:
        return 0.0
    error = x.abs().max() * sum([x.size(dim) for dim in dims]) * 2**-49
    return error.clamp(2**-20, _WIDEST_MARGIN)


def _limits(dtype: torch.dtype) -> tuple[float, float]:
    """The least and greatest floats that convert to an integer dtype."""
    info = torch.iinfo(dtype)
    return float(info.min), math.nextafter(float(info.max + 1), 0)


def _checked_float64(x: torch.Tensor) -> torch.Tensor:
    wide = x.double()
    if wide.numel() > 0 and (largest := wide.abs().max().item()) > 2**_MOST_BITS:
        raise ValueError(
            f"linear and cubic take integers within +-2^{_MOST_BITS}, past which a sum loses its "
            f"last bits, but X reaches {largest:.3g}. Subtract an offset, or convert X to float64."
        )
    return wide


# The check reads the data. As an op of its own, it still runs in compiled and exported graphs.
_library = torch.library.Library("interp_ext", "FRAGMENT")
_library.define("checked_float64(Tensor x) -> Tensor")
_library.impl("checked_float64", _checked_float64, "CompositeExplicitAutograd")
_library.impl("checked_float64", torch.Tensor.double, "Meta")
torch.library.register_vmap(
    "interp_ext::checked_float64",
    lambda info, in_dims, x: (torch.ops.interp_ext.checked_float64(x), in_dims[0]),
)
