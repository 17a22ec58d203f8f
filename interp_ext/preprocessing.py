"""`preprocess`: from images of any sizes to one normalised batch, in one pass."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from interp_ext import _native

# Whose bytes `like="pillow"` gives where Pillow is not installed.
_NEWEST_PILLOW = 1301


def preprocess(
    images: Sequence[Any] | Tensor,
    size: Any,
    *,
    crop: Any = None,
    canvas: Sequence[int] | None = None,
    offset: Any = None,
    flip: Any = None,
    fill: float | Sequence[float] | Tensor | Literal["mean"] = 0,
    mode: str = "bilinear",
    antialias: bool = True,
    like: Literal["torch", "pillow"] | None = None,
    mean: float | Sequence[float] | Tensor | None = None,
    std: float | Sequence[float] | Tensor | None = None,
    dtype: torch.dtype = torch.float32,
    memory_format: torch.memory_format = torch.contiguous_format,
    out: Tensor | None = None,
) -> Tensor:
    """Slices, resizes, places, mirrors and normalises each image, into an (N, C, H, W) batch.

    `size`, `crop`, `offset` and `flip` take one value for all images, or a list, array or tensor
    with one for each. A flat pair is always one (height, width).

    Args:
        images: A list of uint8 images: (C, H, W) tensors, (H, W, C) or (H, W) NumPy arrays, or PIL
            images. Or one (N, C, H, W) tensor.
        size: What to resize to: (height, width), or the length of the shorter side. None for no
            resize.
        crop: The (top, left, height, width) to slice first. The filter stops at its edges.
        canvas: The result's (height, width). By default, the largest height and width.
        offset: The (top, left) of the resized image on the canvas, or "center". What falls outside
            is cut off. By default (0, 0).
        flip: Whether to mirror the whole canvas from left to right.
        fill: The level, from 0 to 255, of the canvas around an image: one, or one for each channel.
            "mean" is whatever becomes 0.
        mode: "nearest", "nearest-exact", "bilinear", "bicubic" or "lanczos".
        antialias: Widen the filter when shrinking. The nearest modes ignore it.
        like: Whose bytes the resize gives: "torch" or "pillow". By default PIL images get Pillow's,
            unless `antialias` is off, and the others torch's.
        mean: With `std`, one value or one for each channel. The result is
            `(byte / 255 - mean) / std`.
        std: See `mean`.
        dtype: A floating type, or `torch.uint8` for the bytes as they are.
        memory_format: `torch.contiguous_format` or `torch.channels_last`.
        out: A tensor of the result's shape and `dtype`, with any strides, to write to and return.

    Example:
        >>> photos = [torch.zeros(3, 375, 500).byte(), torch.zeros(3, 640, 480).byte()]
        >>> preprocess(photos, 256, canvas=(224, 224), offset="center", mean=0.5, std=0.5).shape
        torch.Size([2, 3, 224, 224])
    """
    is_traced = is_dynamo_compiling()
    if not is_traced:
        result = _native.preprocess_if_plain(
            images, size, crop, canvas, offset, flip, fill, mode, antialias, like, pillow_release,
            mean, std, dtype, memory_format, out,
        )  # fmt: skip
        if result is not None:
            return result

    images, count = _listed(images)
    size, shorter_side = _plain_size(size, count)
    crop = _per_image("crop", crop, "(top, left, height, width)", 4, count)
    canvas = _per_image("canvas", canvas, "(height, width)", 2, None)
    center = isinstance(offset, str) and offset == "center"
    offset = None if center else _per_image("offset", offset, '(top, left) or "center"', 2, count)
    flip = _per_image("flip", flip, "a bool", 1, count)
    levels = None if isinstance(fill, str) and fill == "mean" else _per_channel("fill", fill)
    mean = _per_channel("mean", 0 if mean is None else mean)
    std = _per_channel("std", 1 if std is None else std)
    _check_types(mode, antialias, like, dtype, memory_format, out)

    if not all(isinstance(image, Tensor) for image in images):
        return _preprocess_eagerly(
            images, size, crop, canvas, "center" if center else offset, flip,
            "mean" if levels is None else levels, mode, antialias, like, pillow_release, mean, std,
            dtype, memory_format, out,
        )  # fmt: skip
    release = _find_pillow_release() if like == "pillow" else 0
    recipe = (
        _flat(size), shorter_side, _flat(crop), _flat(canvas), _flat(offset), center, _flat(flip),
        levels, mode, antialias, like, release, mean, std, dtype,
    )  # fmt: skip
    if out is None:
        batch: Tensor = torch.ops.interp_ext.preprocess.default(images, *recipe, memory_format)
        return batch
    torch.ops.interp_ext.preprocess_into.default(out, images, *recipe)
    return out


def _preprocess_eagerly(*plain_arguments: Any) -> Tensor:
    """A graph can't hold arrays and PIL images, so Dynamo is told to call this, not trace it."""
    result = _native.preprocess_if_plain(*plain_arguments)
    assert result is not None
    return result


def _find_pillow_release() -> int:
    """100 * major + minor."""
    try:
        import PIL
    except ImportError:
        return _NEWEST_PILLOW
    major, minor = PIL.__version__.split(".")[:2]
    return 100 * int(major) + int(minor)


pillow_release = functools.cache(_find_pillow_release)


def _listed(images: Any) -> tuple[list[Any], int]:
    """The images as the op takes them, and how many there are."""
    if not isinstance(images, (list, tuple)):
        if getattr(images, "ndim", None) != 4:
            shape = f" of shape {tuple(images.shape)}" if hasattr(images, "shape") else ""
            raise TypeError(
                f"images must be a list or a batch with 4 dimensions, but got one "
                f"{type(images).__name__}{shape}. Pass a single image as [image]."
            )
        images = [images] if isinstance(images, Tensor) else images
    listed = list(images)
    is_stacked = len(listed) == 1 and isinstance(listed[0], Tensor) and listed[0].dim() == 4
    if is_stacked:
        return listed, listed[0].size(0)
    if not listed:
        raise ValueError("images is empty")
    return listed, len(listed)


def _unwrapped(value: Any) -> Any:
    """Python's own numbers and lists, in place of tensors and NumPy's."""
    if isinstance(value, (list, tuple, range)):
        return [_unwrapped(item) for item in value]
    if isinstance(value, Tensor):
        return (value.long() if value.dtype == torch.bool else value).tolist()
    # Dynamo refuses to look for an attribute on a symbolic number.
    if value is None or isinstance(value, (int, float, str, torch.SymInt)):
        return value
    return value.tolist() if hasattr(value, "tolist") else value


def _is_value(value: Any, each: int, *, takes_bools: bool = False) -> bool:
    if each > 1:
        return (
            isinstance(value, list) and len(value) == each and all(_is_value(x, 1) for x in value)
        )
    if isinstance(value, bool):
        return takes_bools
    return isinstance(value, (int, torch.SymInt))


def _per_image(name: str, value: Any, form: str, each: int, count: int | None) -> Any:
    """One value of `each` whole numbers, or a list of `count` such values."""
    value = _unwrapped(value)
    takes_bools = name == "flip"
    if value is None or _is_value(value, each, takes_bools=takes_bools):
        return _checked_range(name, value)
    if count is None or not isinstance(value, list) or (each > 1 and _is_flat(value)):
        raise TypeError(f"{name} must be {form}, in whole numbers, but got {value!r}")
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, but there are {count} images")
    for index, one in enumerate(value):
        if not _is_value(one, each, takes_bools=takes_bools):
            raise TypeError(f"image {index}: its {name} must be {form}, but got {one!r}")
    return _checked_range(name, value)


def _checked_range(name: str, value: Any) -> Any:
    # While compiling, a comparison would become a guard.
    if not is_dynamo_compiling() and any(type(x) is int and abs(x) >= 2**62 for x in _flat(value)):
        raise ValueError(f"{name} is far too large: {value}")
    return value


def _plain_size(size: Any, count: int) -> tuple[Any, bool]:
    """The size, and whether it gives shorter sides."""
    size = _unwrapped(size)
    if isinstance(size, list) and len(size) == 1 and _is_flat(size):
        size = size[0]  # As in torchvision.
    is_pairs = isinstance(size, list) and (len(size) == 2 or not _is_flat(size))
    if is_pairs:
        return _per_image("size", size, "(height, width)", 2, count), False
    return _per_image("size", size, "(height, width) or one length", 1, count), True


def _is_flat(values: list[Any]) -> bool:
    return not any(isinstance(value, list) for value in values)


def _flat(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [number for item in value for number in _flat(item)]
    return [] if value is None else [int(value) if isinstance(value, bool) else value]


def _per_channel(name: str, value: Any) -> list[float]:
    values = _unwrapped(value)
    values = values if isinstance(values, list) else [values]
    if not all(isinstance(x, (int, float, numbers.Real)) for x in values):
        raise TypeError(f"{name} must be a number, or one for each channel, but got {value!r}")
    return [float(x) for x in values]


def _check_types(
    mode: Any, antialias: Any, like: Any, dtype: Any, memory_format: Any, out: Any
) -> None:
    for name, value, kind, fits in (
        ("mode", mode, "a string", isinstance(mode, str)),
        ("antialias", antialias, "a bool", isinstance(antialias, bool)),
        ("like", like, "a string or None", like is None or isinstance(like, str)),
        ("dtype", dtype, "one of torch's", isinstance(dtype, torch.dtype)),
        (
            "memory_format",
            memory_format,
            "torch.contiguous_format or torch.channels_last",
            memory_format in (torch.contiguous_format, torch.channels_last),
        ),
        ("out", out, "a tensor or None", out is None or isinstance(out, Tensor)),
    ):
        if not fits:
            raise TypeError(f"{name} must be {kind}, but got {value!r}")
