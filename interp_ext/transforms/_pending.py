"""An image with the steps that are still to be done to it, as one call of `preprocess`."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
import torch
from torchvision import tv_tensors

from interp_ext import _native
from interp_ext.preprocessing import preprocess


class Kind(enum.Enum):
    """The type that the steps so far would have returned."""

    PIL = enum.auto()
    ARRAY = enum.auto()
    TENSOR = enum.auto()
    IMAGE = enum.auto()  # torchvision's subclass of Tensor.


# Looking a member up on its enum takes as long as a call.
PIL_IMAGE, ARRAY, TENSOR, TV_IMAGE = Kind
_PIL_CHANNELS = {"L": 1, "RGB": 3}
_TENSOR_KINDS: dict[type, Kind] = {torch.Tensor: TENSOR, tv_tensors.Image: TV_IMAGE}


class Pending:
    """`height` and `width` are those that the steps so far would have given.

    A method that returns a bool changes nothing if that is False.
    """

    # The arguments of `preprocess`, until a step sets them.
    crop: tuple[int, int, int, int] | None = None
    size: tuple[int, int] | None = None
    offset: tuple[int, int] | None = None
    fill: Sequence[float] | None = None
    flip = False
    mode, antialias = "bilinear", True
    like: Any = None
    dtype = torch.uint8
    mean: Any = None
    std: Any = None

    is_cut = False  # Whether the canvas hides a part of the resized image.
    is_stacked = False  # Whether the source has a batch dimension.
    is_on_cpu = True

    def __init__(self, source: Any, kind: Kind, channels: int, height: int, width: int) -> None:
        self.source, self.source_kind, self.kind = source, kind, kind
        self.channels, self.height, self.width = channels, height, width

    @staticmethod
    def of(image: Any) -> "Pending | None":
        """None for anything but an image of bytes that `preprocess` can read."""
        if (kind := _TENSOR_KINDS.get(type(image))) is not None:
            tensor = image if kind is TENSOR else image.as_subclass(torch.Tensor)
            shape = tensor.shape
            if tensor.dtype is not torch.uint8 or not 3 <= len(shape) <= 4 or 0 in shape:
                return None
            pending = Pending(tensor, kind, shape[-3], shape[-2], shape[-1])
            pending.is_stacked, pending.is_on_cpu = len(shape) == 4, tensor.is_cpu
            is_served = pending.is_on_cpu or (tensor.is_cuda and _native.has_kernels(tensor))
            return pending if is_served else None
        if isinstance(image, PIL.Image.Image):
            width, height = image.size
            channels = _PIL_CHANNELS.get(image.mode)
            if channels and height and width:
                return Pending(image, PIL_IMAGE, channels, height, width)
        if type(image) is np.ndarray and image.dtype == np.uint8 and image.size:
            if image.ndim == 2:
                return Pending(image, ARRAY, 1, *image.shape)
            if image.ndim == 3:
                return Pending(image, ARRAY, image.shape[2], *image.shape[:2])
        return None

    def cut(self, top: int, left: int, height: int, width: int) -> None:
        """The box must lie inside the image."""
        if height == self.height and width == self.width:
            return
        if self.size is None and self.offset is None:
            above, before = self.crop[:2] if self.crop else (0, 0)
            self.crop = above + top, before + left, height, width
        else:
            down, right = self.offset or (0, 0)
            self.offset, self.is_cut = (down - top, right - left), True
        self.height, self.width = height, width

    def resize(self, height: int, width: int, mode: str, antialias: bool) -> None:
        self.size, self.mode, self.antialias = (height, width), mode, antialias
        self.height, self.width = height, width
        self.like = "pillow" if self.kind is PIL_IMAGE else "torch"

    def can_pad_with(self, fill: Sequence[float]) -> bool:
        """Padding would uncover what a crop has hidden, and a canvas has only one fill."""
        return not self.is_cut and self.fill in (None, fill)

    def pad(self, left: int, top: int, right: int, bottom: int, fill: Sequence[float]) -> None:
        down, across = self.offset or (0, 0)
        self.offset, self.fill = (down + top, across + left), fill
        self.height += top + bottom
        self.width += left + right

    def finish(self) -> Any:
        """Does the steps, and returns what they would have."""
        kind, source = self.kind, self.source
        is_same = not (self.crop or self.size or self.offset or self.flip)
        if is_same and self.dtype is torch.uint8:
            if self.source_kind in (TENSOR, TV_IMAGE):
                return source.as_subclass(tv_tensors.Image) if kind is TV_IMAGE else source
            if kind is self.source_kind:
                return source
        batch = preprocess(
            source if self.is_stacked else (source,),
            self.size,
            crop=self.crop,
            # Decoding can change a size: Pillow before 11 turns a TIFF upright only then.
            canvas=(self.height, self.width) if self.offset else None,
            offset=self.offset,
            flip=self.flip,
            fill=self.fill or 0,
            mode=self.mode,
            antialias=self.antialias,
            like=self.like,
            mean=self.mean,
            std=self.std,
            dtype=self.dtype,
            memory_format=torch.channels_last if kind is PIL_IMAGE else torch.contiguous_format,
        )
        if kind is PIL_IMAGE:
            return self._as_pil_image(batch)
        image = batch if self.is_stacked else batch.squeeze_(0)
        return image.as_subclass(tv_tensors.Image) if kind is TV_IMAGE else image

    def _as_pil_image(self, batch: torch.Tensor) -> PIL.Image.Image:
        pixels = batch.numpy().transpose(0, 2, 3, 1).data
        image = PIL.Image.frombytes(self.source.mode, (batch.size(3), batch.size(2)), pixels)
        image.info = self.source.info.copy()
        return image
