"""`resize`: any axes of any tensor, with every rule spelled out."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function_variadic

from interp_ext import _arguments, _native
from interp_ext._call import Call, rules
from interp_ext._torch_private import is_exporting, is_jit_tracing, may_be_transformed

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_FILTERS = {name: name for name in ("nearest", "linear", "cubic", "lanczos", "area")}
# What other libraries call the same filters.
_FILTERS |= dict.fromkeys(("nearest-exact", "nearest_exact"), "nearest")
_FILTERS |= dict.fromkeys(("bilinear", "trilinear", "triangle"), "linear")
_FILTERS |= dict.fromkeys(("bicubic", "tricubic"), "cubic")
_FILTERS |= {"lanczos3": "lanczos"}
# Names that mean something else, or more than one thing, and the closest that there is here.
_CLOSEST_FILTERS = {
    **dict.fromkeys(("box", "mean", "average"), "filter='area', which weights pixels by overlap"),
    **dict.fromkeys(("catmull_rom", "catmullrom", "catrom"), "filter='cubic', cubic_a=-0.5"),
    **dict.fromkeys(("lanczos2", "lanczos4", "lanczos5"), "filter='lanczos', with three lobes"),
    **dict.fromkeys(("nearest_neighbor", "nearest_neighbour"), "filter='nearest'"),
    "antialias": "filter='lanczos', antialias=True",
    **{name: f"filter={filter!r}" for name, filter in _FILTERS.items()},
}
_ROUNDINGS = {name: f"nearest_{name}" for name in ("half_up", "half_down", "floor", "ceil")}

# ONNX's names, and the op's.
COORDINATES = {
    "half_pixel": "half_pixel",
    "half_pixel_symmetric": "half_pixel_symmetric",
    "pytorch_half_pixel": "half_pixel_or_first",
    "align_corners": "align_corners",
    "asymmetric": "asymmetric",
    "tf_half_pixel_for_nn": "half_pixel_output",
    "tf_crop_and_resize": "corners_or_centre",
}


def resize(
    input: torch.Tensor,
    size: int | Sequence[int] | torch.Tensor | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    dims: int | Sequence[int] | None = None,
    filter: str = "linear",
    coordinates: str = "half_pixel",
    rounding: str = "half_up",
    antialias: bool = False,
    cubic_a: float = -0.75,
    border: str = "clamp",
    region: Sequence[Sequence[float] | None] | torch.Tensor | None = None,
    fill: float = 0.0,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Resizes any dimensions of a tensor of any rank, with exact coordinates.

    Args:
        input: Any dtype for "nearest"; else float64, float32, float16, bfloat16, uint8, int16 or
            uint16.
        size: The new length of each of `dims`. By default, those of `out`. A single number is for
            all of `dims`, which must then be given unless the input is 1-D.
        scale: Instead of `size`, what to multiply each length by. The product is rounded down.
        dims: The dimensions to resize. By default, the last `len(size)` or `len(scale)`, or
            all of them if only `out` is given.
        filter: "nearest", "linear", "cubic", "lanczos", or "area", which weights by overlap.
            "bilinear", "bicubic" and the like are other names for them.
        coordinates: Where the samples lie, by ONNX's names: "half_pixel", "half_pixel_symmetric",
            "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn" or
            "tf_crop_and_resize".
        rounding: How "nearest" picks a pixel: "half_up", "half_down", "floor" or "ceil".
        antialias: Widen the filter when shrinking.
        cubic_a: The cubic's coefficient: -0.75 as in OpenCV, or -0.5 as in Pillow.
        border: A tap past the edge reads the edge pixel ("clamp"), or is left out ("drop").
        region: For each of `dims`, the (start, end) to read, in fractions of its length, or None
            for all of it. It may run backwards, or past the edges.
        fill: The value of samples that `region` puts outside the input.
        out: A tensor or strided view to write into. As in torch, it takes no gradient.

    Example:
        >>> image = torch.rand(480, 640, 3)
        >>> resize(image, (224, 224), dims=(0, 1), filter="lanczos", antialias=True).shape
        torch.Size([224, 224, 3])
        >>> resize(torch.tensor([0.0, 9.0, 0.0]), 2, filter="area")
        tensor([3., 3.])
    """
    if has_torch_function_variadic(input, out):
        options: dict[str, Any] = {"scale": scale, "dims": dims, "filter": filter, "fill": fill}
        options |= {"coordinates": coordinates, "rounding": rounding, "antialias": antialias}
        options |= {"cubic_a": cubic_a, "border": border, "region": region, "out": out}
        output: torch.Tensor = handle_torch_function(resize, (input, out), input, size, **options)
        return output

    rank = _arguments.rank_of("input", input)
    if rank == 0:
        raise ValueError("input must have at least one dimension")
    if out is not None and _arguments.rank_of("out", out) != rank:
        raise ValueError(f"out must be {rank}-D, as the input is, but got {out.dim()}-D")
    if size is not None and scale is not None:
        raise ValueError("only one of size and scale can be given")

    factors = None
    if size is not None:
        lengths, shared = _arguments.lengths("size", size), _arguments.is_single(size)
        axes = _axes(dims, "size", lengths, shared, rank)
        lengths = _arguments.one_each("size", lengths, len(axes), shared=shared)
    elif scale is not None:
        factors, shared = _arguments.scales("scale", scale), _arguments.is_single(scale)
        axes = _axes(dims, "scale", factors, shared, rank)
        factors = _arguments.one_each("scale", factors, len(axes), shared=shared)
    elif out is not None:
        axes = tuple(range(rank)) if dims is None else _arguments.axes("dims", dims, rank)
        lengths = [out.size(dim) for dim in axes]
    else:
        raise ValueError("one of size, scale and out must be given")

    bounds = None if region is None else _bounds(region, axes)
    if factors is not None:
        lengths = _scaled_lengths([input.size(dim) for dim in axes], factors, bounds)
    call = Call(
        axes,
        lengths,
        factors if bounds is None else None,
        _rules(filter, coordinates, rounding, antialias, cubic_a, border),
        bounds,
        _arguments.real("fill", fill),
    )
    if out is None:
        return call.run(input)
    if _writes_directly(input, out):
        _native.resize_into(out, input, *call)
        return out
    output = call.run(input)
    if (out.shape, out.dtype, out.device) != (output.shape, output.dtype, output.device):
        raise RuntimeError(f"out must be {_described(output)}, but got {_described(out)}")
    return out.copy_(output)


def _writes_directly(input: torch.Tensor, out: torch.Tensor) -> bool:
    """Subclasses, tracers and `torch.func` know `copy_`, but not an op that writes in place."""
    is_plain = type(input) in _PLAIN and type(out) in _PLAIN
    return is_plain and not (is_exporting() or is_jit_tracing() or may_be_transformed())


def _described(tensor: torch.Tensor) -> str:
    return f"{tensor.dtype} of shape {list(tensor.shape)} on {tensor.device}"


def _axes(dims: Any, name: str, values: list[Any], is_single: bool, rank: int) -> tuple[int, ...]:
    if dims is not None:
        return _arguments.axes("dims", dims, rank)
    if is_single and rank > 1:
        (value,) = values
        raise ValueError(
            f"{name}={value} does not say which dimensions of the {rank}-D input to resize. "
            f"Name them, as in {name}={value}, dims=(-2, -1); or give one number for each of the "
            f"last dimensions, as in {name}=({value}, {value})."
        )
    count = len(values)
    if not 1 <= count <= rank:
        raise ValueError(f"{name} must cover 1 to {rank} dimensions, but got {count}")
    return tuple(range(rank - count, rank))


def _bounds(region: Any, dims: tuple[int, ...]) -> list[float]:
    pairs = [[0, 1] if p is None else _arguments.listed(p) for p in _arguments.listed(region)]
    if [len(pair) for pair in pairs] != [2] * len(dims):
        raise ValueError(
            f"region takes a list with a (start, end) or None for each of dims {dims}, "
            f"but got {region!r}"
        )
    return [_arguments.real("region", end) for pair in pairs for end in pair]


def _scaled_lengths(
    lengths: list[Any], scale: list[float], bounds: list[float] | None
) -> list[Any]:
    if bounds is None:
        return _arguments.scaled_lengths("scale", lengths, scale)
    extents = [abs(end - start) for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
    if not all(extent < 2.0**63 for extent in extents):
        raise ValueError(f"region takes finite numbers, but got {bounds}")
    scale = [extent * factor for extent, factor in zip(extents, scale, strict=True)]
    # To the nearest: 10 * (0.7 - 0.2) is a little under 5.
    return _arguments.scaled_lengths("scale", lengths, scale, to_nearest=True)


def _rules(
    filter: str, coordinates: str, rounding: str, antialias: bool, cubic_a: float, border: str
) -> _native.Rules:
    nearest = _arguments.choice("rounding", rounding, _ROUNDINGS)
    if not isinstance(filter, str) or filter not in _FILTERS:
        raise ValueError(_describe_unknown_filter(filter))
    filter = _FILTERS[filter]
    if filter == "nearest":
        if antialias:
            raise ValueError("antialias needs a filter other than 'nearest'")
        filter = nearest
    elif filter == "area" and coordinates not in ("half_pixel", "half_pixel_symmetric"):
        raise ValueError(
            "the area filter takes coordinates 'half_pixel' or 'half_pixel_symmetric', "
            f"but got {coordinates!r}"
        )
    return rules(
        filter,
        _arguments.choice("coordinates", coordinates, COORDINATES),
        antialias=_arguments.flag("antialias", antialias),
        cubic_a=_arguments.real("cubic_a", cubic_a),
        border=_arguments.choice("border", border, {"clamp": "clamp", "drop": "drop"}),
    )


def _describe_unknown_filter(filter: Any) -> str:
    message = f"filter must be one of {list(dict.fromkeys(_FILTERS.values()))}, but got {filter!r}"
    # Also finds the word in OpenCV's "INTER_AREA", and in Pillow's and torchvision's enums.
    word = str(getattr(filter, "name", filter)).lower().replace("-", "_").removeprefix("inter_")
    if word in _CLOSEST_FILTERS:
        return f"{message}. The closest is {_CLOSEST_FILTERS[word]}."
    return message
