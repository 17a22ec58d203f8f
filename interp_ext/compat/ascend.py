"""Paddle's `nearest_interp` for Ascend NPUs, and Ascend's blocked NC1HWC0 layout."""

from collections.abc import Sequence
from typing import Any

import torch

from interp_ext import _arguments
from interp_ext._call import Call, rules
from interp_ext.compat._interp import Gradient, size_and_scale, spatial_dims

C0 = 16  # Channels in a block.

_LAYOUTS: dict[int, dict[str, tuple[int, ...]]] = {
    4: {"NCHW": (2, 3), "NHWC": (1, 2)},
    5: {"NC1HWC0": (2, 3)},
}
_RULES = rules("nearest_floor", "asymmetric", "float32_product")


def to_nc1hwc0(x: torch.Tensor) -> torch.Tensor:
    """Packs (N, C, H, W) into a new (N, ceil(C / 16), H, W, 16), with zeros in the spare lanes.

    This is the storage that `npu_identity(x, 3)` makes. As there, a tensor of lower rank is read as
    (C,), (C, H) or (C, H, W).

    Example:
        >>> to_nc1hwc0(torch.rand(2, 20, 4, 5)).shape
        torch.Size([2, 2, 4, 5, 16])
    """
    rank = _arguments.rank_of("x", x)
    if rank > 4:
        raise ValueError(f"x must be (N, C, H, W) or of lower rank, but got {rank}-D")
    if rank < 4:
        x = x.reshape(1, *x.shape, *[1] * (3 - rank))
    batch, channels, height, width = x.shape
    if spare := -channels % C0:
        x = torch.cat([x, x.new_zeros(batch, spare, height, width)], dim=1)
    blocks = x.reshape(batch, (channels + spare) // C0, C0, height, width)
    return blocks.movedim(2, -1).clone(memory_format=torch.contiguous_format)


def from_nc1hwc0(x: torch.Tensor, channels: int) -> torch.Tensor:
    """Unpacks (N, C1, H, W, C0) into a new (N, channels, H, W).

    Example:
        >>> from_nc1hwc0(torch.rand(2, 2, 4, 5, 16), 20).shape
        torch.Size([2, 20, 4, 5])
    """
    if _arguments.rank_of("x", x) != 5:
        raise ValueError(f"x must be (N, C1, H, W, C0), but got {x.dim()}-D")
    channels = _arguments.integer("channels", channels)
    most = x.size(1) * x.size(4)
    if channels < 0 or not most - x.size(4) < channels <= most:
        raise ValueError(
            f"channels must be from {max(0, most - x.size(4) + 1)} to {most} for x of shape "
            f"{list(x.shape)}, but got {channels}"
        )
    planes = x[..., :channels].movedim(-1, 2).clone(memory_format=torch.contiguous_format)
    return planes.flatten(1, 2)[:, :channels].contiguous()


def nearest_interp(
    x: torch.Tensor,
    out_size: Any = None,
    size_tensor: Any = None,
    scale_tensor: Any = None,
    data_format: str | None = None,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: Sequence[float] | float = 0.0,
    interp_method: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 1,
    *,
    output_grad: torch.Tensor | None = None,
) -> torch.Tensor:
    """Resizes an "NCHW" (the default), "NHWC" or blocked "NC1HWC0" tensor, as the NPU kernel does.

    The arguments are in the order of Paddle's operator. The size comes from the first there is of
    `size_tensor`, `out_size`, `scale_tensor`, `scale`, and `out_h` and `out_w`. Unlike in
    `compat.paddle`, a scale sets only the size, not the step. `align_mode` has no effect on
    nearest. Given `output_grad`, this returns the gradient of `x` instead.

    Example:
        >>> nearest_interp(to_nc1hwc0(torch.rand(1, 3, 4, 5)), scale=2).shape
        torch.Size([1, 1, 8, 10, 16])
    """
    dims = _image_dims(x, data_format)
    if _arguments.integer("out_d", out_d) > 0:
        raise ValueError(
            f"out_d must be 0 or -1, as an image has no depth, but got {out_d}. "
            "After data_format come out_d, out_h and out_w."
        )
    if interp_method != "nearest":
        raise ValueError(f"interp_method must be 'nearest', but got {interp_method!r}")
    _arguments.flag("align_mode", align_mode)
    if align_corners:
        raise ValueError("align_corners must be False; compat.paddle.nearest_interp takes True")
    size, factors = size_and_scale(2, out_size, size_tensor, scale_tensor, scale, [out_h, out_w])
    if size is None:
        pairs = zip(dims, factors or [], strict=True)
        size = [_arguments.scaled_in_float32(x.size(d), _arguments.float32(s)) for d, s in pairs]
        size = _arguments.check_scaled("scale", size)
    call = Call(dims, size, None, _RULES)
    return call.run(x) if output_grad is None else call.gradient(x, "output_grad", output_grad)


nearest_interp_grad = Gradient(nearest_interp)


def _image_dims(x: torch.Tensor, data_format: str | None) -> tuple[int, ...]:
    rank = _arguments.rank_of("x", x)
    if rank not in _LAYOUTS:
        raise ValueError(f"x must be 4-D, or 5-D if it is blocked, but got {rank}-D")
    if data_format is not None:
        return spatial_dims(data_format, _LAYOUTS[rank])
    if rank == 5 and x.size(4) != C0:
        raise ValueError(
            f"a 5-D x must be blocked, as (N, C1, H, W, {C0}), but got {list(x.shape)}. For blocks "
            "of another length pass data_format='NC1HWC0'; for a volume use "
            "compat.paddle.nearest_interp."
        )
    return 2, 3
