"""PaddlePaddle's `nn.functional.interpolate` and the five operators behind it."""

import functools
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from interp_ext import _arguments, _native
from interp_ext._call import Call, rules
from interp_ext._torch_private import is_jit_tracing
from interp_ext.compat._interp import Gradient, size_and_scale, spatial_dims

# By rank. The operators also call a layout of any rank by its 4-D name.
_LAYOUTS: dict[int, dict[str, tuple[int, ...]]] = {
    3: {"NCW": (2,), "NWC": (1,)},
    4: {"NCHW": (2, 3), "NHWC": (1, 2)},
    5: {"NCDHW": (2, 3, 4), "NDHWC": (1, 2, 3)},
}
_OPERATOR_LAYOUTS = {
    rank: layouts | dict(zip(_LAYOUTS[4], layouts.values(), strict=True))
    for rank, layouts in _LAYOUTS.items()
}
_METHOD_RANKS = {
    "nearest": (4, 5),
    "linear": (3,),
    "bilinear": (4,),
    "trilinear": (5,),
    "bicubic": (4,),
}
_MODE_RANKS = _METHOD_RANKS | {"area": (3, 4, 5)}


def _with_torchs_spelling(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Paddle 3.3 also takes `input` for `x`, and torch's order of positional arguments."""

    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> torch.Tensor:
        if "input" in named:
            return function(*args, x=named.pop("input"), **named)
        # As in Paddle, a sixth argument is `align_mode` only if it is a plain int.
        if len(args) < 6 or type(args[5]) is int:
            return function(*args, **named)
        if len(args) > 7:
            raise TypeError(
                f"align_mode must be 0 or 1, but got {args[5]!r}; "
                "in torch's order, interpolate takes at most 7 positional arguments"
            )
        by_position = dict(zip(("recompute_scale_factor", "antialias"), args[5:], strict=False))
        return function(*args[:5], **by_position, **named)

    return call


@_with_torchs_spelling
def interpolate(
    x: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> torch.Tensor:
    """`paddle.nn.functional.interpolate`, with its arguments and defaults. `name` is ignored.

    As there, `x` may be called `input`, and `recompute_scale_factor` and `antialias` may directly
    follow `align_corners`.

    Example:
        >>> interpolate(torch.tensor([[[0.0, 4.0]]]), size=[4], mode="linear", align_mode=1,
        ...             data_format="NCW")
        tensor([[[0., 2., 4., 4.]]])
    """
    mode = _checked_method("mode", mode, _MODE_RANKS, x)
    shape = x.shape
    if data_format is None:
        dims = _OPERATOR_LAYOUTS[len(shape)]["NCHW"]
    else:
        layouts = _OPERATOR_LAYOUTS if mode == "area" else _LAYOUTS
        dims = spatial_dims(data_format, layouts[len(shape)])
    if recompute_scale_factor is not None:
        _arguments.flag("recompute_scale_factor", recompute_scale_factor)
    if align_corners and mode == "nearest":
        raise ValueError("align_corners can't be set with mode 'nearest'; nearest_interp takes it")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"antialias needs mode 'bilinear' or 'bicubic', but got {mode!r}")

    scale = None
    if mode == "area":
        # Paddle hands this mode to adaptive pooling, before it looks at any scale.
        if size is None:
            raise ValueError("mode 'area' needs size, and takes no scale_factor in its place")
        pairs = zip(dims, _sizes(size, len(dims)), strict=True)
        lengths = [shape[dim] if length is None else length for dim, length in pairs]
        lengths = _arguments.lengths("size", lengths, least=0)
    elif (size is None) == (scale_factor is None):
        raise ValueError("exactly one of size and scale_factor must be given")
    elif size is not None:
        if recompute_scale_factor:
            raise ValueError("recompute_scale_factor is not meaningful with an explicit size")
        lengths = _arguments.lengths("size", _sizes(size, len(dims)))
    else:
        scale = _arguments.scales("scale_factor", scale_factor)
        shared = _arguments.is_single(scale_factor)
        scale = _arguments.one_each("scale_factor", scale, len(dims), shared=shared)
        lengths = _arguments.scaled_lengths("scale_factor", [shape[dim] for dim in dims], scale)
    call_rules = _rules(x, mode, align_corners, align_mode, _arguments.flag("antialias", antialias))
    return Call(dims, lengths, None if recompute_scale_factor else scale, call_rules).run(x)


class Operator:
    """One of Paddle's `*_interp` operators, with the arguments and defaults of `paddle._C_ops`.

    The size comes from the first there is of `size_tensor` (Paddle's SizeTensor), `out_size`
    (OutSize), `scale_tensor` (Scale), `scale`, and `out_d`, `out_h` and `out_w`.

    Example:
        >>> x = torch.tensor([[[[0.0, 1.0, 2.0]]]])
        >>> nearest_interp(x, out_h=1, out_w=4, align_corners=True)
        tensor([[[[0., 1., 1., 2.]]]])
    """

    def __init__(self, method: str) -> None:
        self.method = method

    def __repr__(self) -> str:
        return f"{self.method}_interp"

    def __call__(
        self,
        x: torch.Tensor,
        out_size: Any = None,
        size_tensor: Any = None,
        scale_tensor: Any = None,
        data_format: str = "NCHW",
        out_d: int = 0,
        out_h: int = 0,
        out_w: int = 0,
        scale: Sequence[float] | float = (),
        interp_method: str | None = None,
        align_corners: bool = True,
        align_mode: int = 1,
        *,
        output_grad: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """The resized `x`; or, given `output_grad`, the gradient of `x`."""
        method = _checked_method("interp_method", interp_method or self.method, _METHOD_RANKS, x)
        dims = spatial_dims(data_format, _OPERATOR_LAYOUTS[x.dim()])
        size, factors = size_and_scale(
            len(dims), out_size, size_tensor, scale_tensor, scale, [out_d, out_h, out_w]
        )
        if size is None:
            size = _arguments.scaled_lengths("scale", [x.size(dim) for dim in dims], factors or [])
        call = Call(dims, size, factors, _rules(x, method, align_corners, align_mode, False))
        return call.run(x) if output_grad is None else call.gradient(x, "output_grad", output_grad)


nearest_interp = Operator("nearest")
linear_interp = Operator("linear")
bilinear_interp = Operator("bilinear")
trilinear_interp = Operator("trilinear")
bicubic_interp = Operator("bicubic")

nearest_interp_grad = Gradient(nearest_interp)
linear_interp_grad = Gradient(linear_interp)
bilinear_interp_grad = Gradient(bilinear_interp)
trilinear_interp_grad = Gradient(trilinear_interp)
bicubic_interp_grad = Gradient(bicubic_interp)


def _checked_method(name: str, method: Any, ranks: dict[str, Any], x: torch.Tensor) -> str:
    lowered: str = method.lower() if isinstance(method, str) else method
    allowed = _arguments.choice(name, lowered, ranks)
    if _arguments.rank_of("x", x) not in allowed:
        wanted = " or ".join([f"{rank}-D" for rank in allowed])
        raise ValueError(f"{name} {method!r} needs a {wanted} x, but got {x.dim()}-D")
    return lowered


def _sizes(size: Any, count: int) -> list[Any]:
    if type(size) not in (list, tuple):
        is_traced = isinstance(size, torch.Tensor) and size.dim() > 0 and is_jit_tracing()
        size = list(size) if is_traced or isinstance(size, Iterator) else size
    items = [item if type(item) is int else _truncated(item) for item in _arguments.listed(size)]
    return _arguments.one_each("size", items, count, shared=_arguments.is_single(size))


def _truncated(length: Any) -> Any:
    """Paddle takes sizes such as `height / 2`."""
    if isinstance(length, torch.Tensor):
        return length.long() if length.is_floating_point() else length
    if isinstance(length, (float, torch.SymFloat)):
        return torch.sym_int(length)
    is_fraction = isinstance(length, numbers.Real) and not isinstance(length, numbers.Integral)
    return int(length) if is_fraction else length


def _rules(
    x: torch.Tensor, method: str, align_corners: bool, align_mode: int, antialias: bool
) -> _native.Rules:
    corners = _arguments.flag("align_corners", align_corners)
    if isinstance(align_mode, bool) or align_mode not in (0, 1):
        raise ValueError(f"align_mode must be 0 or 1, but got {align_mode!r}")
    if method == "area":
        return rules("pool", "asymmetric")
    if method == "nearest":
        if corners:
            return rules("nearest_half_up", "align_corners", "float32_product")
        return rules("nearest_floor", "asymmetric", "float32_product")

    filter = "cubic" if method == "bicubic" else "linear"
    # Paddle's step is always float32. These kernels go on in float64 if the data is.
    wide = "float32_step" if x.dtype == torch.float64 else "float32_product"
    if antialias:
        coordinates = "half_pixel_corner_step" if corners else "half_pixel"
        return rules(filter, coordinates, wide, antialias=True, cubic_a=-0.5, border="drop")
    if corners or (align_mode == 1 and filter == "linear"):
        return rules(filter, "align_corners" if corners else "asymmetric", "float32_product")
    coordinates = "half_pixel_or_edge" if x.dim() == 4 else "half_pixel"
    return rules(
        filter, coordinates, wide if method in ("linear", "bicubic") else "float32_product"
    )
