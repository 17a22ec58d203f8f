"""Photographs of several sizes, in each type that a loader yields."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import skimage.data
import torch
from PIL import Image


class Size(NamedTuple):
    height: int
    width: int
    photos: int

    @property
    def name(self) -> str:
        return f"{self.height * self.width / 1e6:.1f} MP"

    def shrunk(self, by: int) -> "Size":
        return Size(self.height // by, self.width // by, max(2, self.photos // by))


SIZES = [Size(274, 365, 48), Size(375, 500, 48), Size(768, 1024, 12), Size(1080, 1920, 12)]
SIZES += [Size(3000, 4000, 6)]


@functools.lru_cache(maxsize=1)
def photos(size: Size) -> list[Image.Image]:
    """Each is a little smaller than the one before it."""
    # Mirrored and not enlarged, since a blurred photograph decodes faster than a real one.
    margins = (0, size.height), (0, size.width), (0, 0)
    photo = Image.fromarray(np.pad(skimage.data.coffee(), margins, mode="symmetric"))
    return [photo.crop((0, 0, size.width - i, size.height - i)) for i in range(size.photos)]


def as_channels_last(photo: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.array(photo)).permute(2, 0, 1)


PIL_IMAGE, ARRAY = "PIL", "array"
FIRST, LAST = "channels-first", "channels-last"
KINDS: dict[str, Callable[[Image.Image], Any]] = {
    PIL_IMAGE: lambda photo: photo,
    ARRAY: np.array,
    FIRST: lambda photo: as_channels_last(photo).contiguous(),
    LAST: as_channels_last,
}


def images_of(size: Size, kind: str) -> list[Any]:
    return [*map(KINDS[kind], photos(size))]
