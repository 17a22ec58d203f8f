"""What each step of torchvision's and timm's does to a pending image.

An `absorb` function returns False, before it draws or changes anything, if the step must run
itself. It reads the step's attributes on every call, as the step would.
"""

import enum
import functools
import random
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import PIL
import torch
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.functional import _compute_resized_output_size, pil_to_tensor
from torchvision.transforms.v2.functional import _geometry

from interp_ext._torch_private import has_hooks
from interp_ext.transforms import _draws
from interp_ext.transforms._pending import ARRAY, PIL_IMAGE, TENSOR, TV_IMAGE, Kind, Pending

Step = Callable[[Any], Any]
Absorb = Callable[[Any, Pending], bool]


class Stage(enum.IntEnum):
    """In the order of `preprocess`."""

    ANY = 0  # The step only changes the type that holds the pixels.
    SLICE = 1
    RESIZE = 2
    PLACE = 3
    MIRROR = 4
    SCALE = 5
    NORMALISE = 6


class Handler(NamedTuple):
    stage: Callable[[Any], Stage]
    absorb: Absorb


class MaybePILToTensor:
    """A step of torchvision's presets."""

    def __call__(self, image: Any) -> Any:
        return image if isinstance(image, torch.Tensor) else pil_to_tensor(image)

    def __repr__(self) -> str:
        return "MaybePILToTensor()"


def _is_v2(step: Any) -> bool:
    return type(step) in _V2_HANDLERS


def _moves_pixels_of(step: Any, image: Pending) -> bool:
    """Arrays are no images to these steps, and v1 may strip a subclass."""
    kind = image.kind
    return kind is PIL_IMAGE or kind is TENSOR or (kind is TV_IMAGE and _is_v2(step))


# Resizing

_PILLOW_MODES = ("nearest", "nearest-exact", "bilinear", "bicubic", "lanczos")
# By an InterpolationMode, its name, or Pillow's number for it.
_MODES: dict[Any, str] = {InterpolationMode(mode): mode for mode in _PILLOW_MODES}
_MODES |= {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
_V2_MODES = _MODES | {mode: mode for mode in _PILLOW_MODES}
# That fork has narrower weights, and so other bytes. Its versions are Pillow's, with this suffix.
_IS_PILLOW_SIMD = ".post" in PIL.__version__


@functools.cache
def _tensor_modes() -> frozenset[str]:
    """Those in which v2 hands torch the bytes. torch has no single rule for nearest-exact."""
    is_native = _geometry._do_native_uint8_resize_on_cpu
    filters = [mode for mode in _PILLOW_MODES[2:] if is_native(InterpolationMode(mode))]
    return frozenset(["nearest", *filters])


def _filter_of(step: Any, interpolation: Any, image: Pending) -> tuple[str, bool] | None:
    """The mode and antialias that give the step's bytes, if any do."""
    is_v2 = _is_v2(step)
    mode = (_V2_MODES if is_v2 else _MODES).get(interpolation)
    if mode is None or image.size is not None or image.offset is not None:
        return None
    if image.kind is PIL_IMAGE:
        return None if _IS_PILLOW_SIMD else (mode, True)
    if not is_v2 or image.kind is ARRAY or not image.is_on_cpu or mode not in _tensor_modes():
        return None
    return None if mode == "lanczos" and not step.antialias else (mode, bool(step.antialias))


def _is_size(size: Any) -> bool:
    return len(size) == 2 and type(size[0]) is type(size[1]) is int and min(size) > 0


def _resize(step: Any, image: Pending) -> bool:
    if (filter := _filter_of(step, step.interpolation, image)) is None:
        return False
    size, max_size = [step.size] if isinstance(step.size, int) else step.size, step.max_size
    if size is not None and len(size) != 1 and (len(size) != 2 or max_size is not None):
        return False
    size = _compute_resized_output_size((image.height, image.width), size, max_size, _is_v2(step))
    if not _is_size(size):
        return False
    image.resize(size[0], size[1], *filter)
    return True


def _crop_and_resize(
    image: Pending, box: Sequence[int], size: Sequence[int], filter: tuple[str, bool]
) -> None:
    top, left, height, width = box
    if height == 0 or width == 0:
        raise ValueError(f"the random crop of a {image.height}x{image.width} image is empty")
    image.cut(top, left, height, width)
    image.resize(size[0], size[1], *filter)


def _random_resized_crop(step: Any, image: Pending) -> bool:
    if (filter := _filter_of(step, step.interpolation, image)) is None or not _is_size(step.size):
        return False
    if _is_v2(step):
        log_ratio = step._log_ratio.tolist()
    else:
        log_ratio = _draws.log_ratios(tuple(step.ratio), torch.get_default_dtype())
    box = _draws.resized_crop_box(image.height, image.width, step.scale, step.ratio, log_ratio)
    _crop_and_resize(image, box, step.size, filter)
    return True


def _timms_random_resized_crop(step: Any, image: Pending) -> bool:
    is_chosen = isinstance(step.interpolation, (tuple, list))
    choices = step.interpolation if is_chosen else [step.interpolation]
    filters = [filter for choice in choices if (filter := _filter_of(step, choice, image))]
    if len(filters) != len(choices) or not _is_size(step.size):
        return False
    box = step.get_params(_stand_in(image.height, image.width), step.scale, step.ratio)
    _crop_and_resize(image, box, step.size, random.choice(filters) if is_chosen else filters[0])
    return True


def _stand_in(height: int, width: int) -> torch.Tensor:
    """For code that only asks for an image's size."""
    return torch.empty(0, height, width)


# Cropping and padding


def _center_crop(step: Any, image: Pending) -> bool:
    if not (_moves_pixels_of(step, image) and _is_size(step.size)):
        return False
    height, width = step.size
    if height > image.height or width > image.width:
        return False
    image.cut(round((image.height - height) / 2), round((image.width - width) / 2), height, width)
    return True


def _fill_of(step: Any, image: Pending) -> list[float] | None:
    """The levels that the step pads with, if the image can take them."""
    fill = step.fill
    if _is_v2(step):
        fill = step._fill.get("others", ()) if len(step._fill) == 1 else ()
    elif image.kind is not PIL_IMAGE and not isinstance(fill, (int, float)):
        return None
    levels = list(fill) if isinstance(fill, (tuple, list)) else [0 if fill is None else fill]
    is_plain = all(type(x) in (int, float) and 0 <= x <= 255 and x % 1 == 0 for x in levels)
    if not is_plain or len(levels) not in (1, image.channels) or step.padding_mode != "constant":
        return None
    return levels if image.can_pad_with(levels) else None


def _margins_of(padding: Any) -> list[int] | None:
    """Left, top, right and bottom, if none is negative."""
    margins = list(padding) if isinstance(padding, (tuple, list)) else [padding]
    is_plain = len(margins) in (1, 2, 4) and all(type(x) is int and x >= 0 for x in margins)
    return margins * (4 // len(margins)) if is_plain else None


def _pad(step: Any, image: Pending) -> bool:
    margins, fill = _margins_of(step.padding), _fill_of(step, image)
    if margins is None or fill is None or not _moves_pixels_of(step, image):
        return False
    left, top, right, bottom = margins
    image.pad(left, top, right, bottom, fill)
    return True


def _may_pad(step: Any) -> bool:
    return step.padding is not None or step.pad_if_needed


def _random_crop(step: Any, image: Pending) -> bool:
    if not (_moves_pixels_of(step, image) and _is_size(step.size)):
        return False
    margins = _margins_of(0 if step.padding is None else step.padding)
    fill = _fill_of(step, image) if _may_pad(step) else []
    if margins is None or fill is None:
        return False
    height, width = step.size
    if _is_v2(step):
        drawn = step.make_params([_stand_in(image.height, image.width)])
        left, top, right, bottom = drawn["padding"]
        if drawn["needs_pad"]:
            image.pad(left, top, right, bottom, fill)
        image.cut(drawn["top"], drawn["left"], height, width)
        return True
    left, top, right, bottom = margins
    # What is still missing is added at both ends.
    down = max(0, height - (top + image.height + bottom)) if step.pad_if_needed else 0
    across = max(0, width - (left + image.width + right)) if step.pad_if_needed else 0
    if step.padding is not None or down or across:
        image.pad(left + across, top + down, right + across, bottom + down, fill)
    image.cut(*step.get_params(_stand_in(image.height, image.width), step.size))
    return True


def _flip(step: Any, image: Pending) -> bool:
    if not _moves_pixels_of(step, image):
        return False
    image.flip = _draws.happens(step.p)
    return True


# Converting and normalising


def _converting(to: Kind, *kinds: Kind) -> Absorb:
    """For a step that turns those kinds into another."""

    def absorb(_step: Any, image: Pending) -> bool:
        if image.kind not in kinds:
            return False
        image.kind = to
        return True

    return absorb


def _scale(image: Pending, dtype: Any) -> bool:
    """Not to 16 bits, in which torchvision rounds at every step."""
    if image.dtype is not torch.uint8 or dtype not in (torch.float32, torch.float64):
        return False
    image.dtype = dtype
    return True


def _to_tensor(_step: Any, image: Pending) -> bool:
    if image.kind not in (PIL_IMAGE, ARRAY) or not _scale(image, torch.get_default_dtype()):
        return False
    image.kind = TENSOR
    return True


def _to_dtype(step: Any, image: Pending) -> bool:
    if not (image.kind is TENSOR or (image.kind is TV_IMAGE and _is_v2(step))):
        return False
    return step.dtype is image.dtype or (getattr(step, "scale", True) and _scale(image, step.dtype))


def _numbers_of(statistic: Any, channels: int) -> Any:
    """The mean or std as `preprocess` takes it, or None."""
    if isinstance(statistic, torch.Tensor) and statistic.dim() == 1:
        statistic = statistic.tolist()
    elif isinstance(statistic, (int, float)):
        return [statistic]
    is_listed = isinstance(statistic, (tuple, list)) and len(statistic) in (1, channels)
    return statistic if is_listed and not isinstance(statistic[0], (tuple, list)) else None


def _normalize(step: Any, image: Pending) -> bool:
    is_known = image.kind is TENSOR or _is_v2(step)
    if image.dtype is torch.uint8 or not is_known:
        return False
    mean, std = _numbers_of(step.mean, image.channels), _numbers_of(step.std, image.channels)
    if mean is None or std is None or not all(std):
        return False
    image.mean, image.std = mean, std
    return True


def _at(stage: Stage, absorb: Absorb) -> Handler:
    return Handler(lambda _: stage, absorb)


_TO_DTYPE = Handler(lambda x: Stage.ANY if x.dtype is torch.uint8 else Stage.SCALE, _to_dtype)
_MAYBE_PIL_TO_TENSOR = _at(Stage.ANY, _converting(TENSOR, PIL_IMAGE, TENSOR))

# By their names, which v1 and v2 share.
_SHARED_HANDLERS = {
    "CenterCrop": _at(Stage.SLICE, _center_crop),
    "RandomCrop": Handler(lambda x: Stage.PLACE if _may_pad(x) else Stage.SLICE, _random_crop),
    "Resize": _at(Stage.RESIZE, _resize),
    "RandomResizedCrop": _at(Stage.RESIZE, _random_resized_crop),
    "Pad": _at(Stage.PLACE, _pad),
    "RandomHorizontalFlip": _at(Stage.MIRROR, _flip),
    "PILToTensor": _at(Stage.ANY, _converting(TENSOR, PIL_IMAGE)),
    "ToTensor": _at(Stage.SCALE, _to_tensor),
    "ConvertImageDtype": _TO_DTYPE,
    "Normalize": _at(Stage.NORMALISE, _normalize),
}
_V1_HANDLERS = {getattr(v1, name): handler for name, handler in _SHARED_HANDLERS.items()}
_V1_HANDLERS[MaybePILToTensor] = _MAYBE_PIL_TO_TENSOR
_V2_HANDLERS = {getattr(v2, name): handler for name, handler in _SHARED_HANDLERS.items()} | {
    v2.ToImage: _at(Stage.ANY, _converting(TV_IMAGE, *Kind)),
    v2.ToPureTensor: _at(Stage.ANY, _converting(TENSOR, TENSOR, TV_IMAGE)),
    v2.ToDtype: _TO_DTYPE,
}
_TIMM_HANDLERS = {
    "RandomResizedCropAndInterpolation": _at(Stage.RESIZE, _timms_random_resized_crop),
    "MaybeToTensor": _SHARED_HANDLERS["ToTensor"],
    "MaybePILToTensor": _MAYBE_PIL_TO_TENSOR,
}


def handler_of(step: Any) -> Handler | None:
    """None for a step that we don't know. A subclass is one."""
    kind = type(step)
    if has_hooks(step):
        return None
    # Whoever has one of timm's steps has imported it.
    if getattr(sys.modules.get("timm.data.transforms"), kind.__name__, None) is kind:
        return _TIMM_HANDLERS.get(kind.__name__) or _V1_HANDLERS.get(kind)
    return _V1_HANDLERS.get(kind) or _V2_HANDLERS.get(kind)
