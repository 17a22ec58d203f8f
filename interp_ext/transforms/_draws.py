"""torchvision's random draws, with the same values and the same use of torch's generator.

Its own code for these two takes about as long as resizing a small photograph. This calls the same
kernels of torch's, with fewer tensors. Tests hold the two equal.
"""

import functools
import math
from collections.abc import Sequence

import torch


@functools.lru_cache
def _rounded(value: float, dtype: torch.dtype) -> float:
    return float(torch.tensor(value, dtype=dtype, device="cpu"))


def happens(probability: float) -> bool:
    """`torch.rand(1) < probability`, which compares in the tensor's type."""
    draw = torch.rand(1)
    return draw.item() < _rounded(probability, draw.dtype)


@functools.lru_cache
def log_ratios(ratio: tuple[float, ...], _default_dtype: torch.dtype) -> list[float]:
    return torch.log(torch.tensor(ratio)).tolist()


def resized_crop_box(
    height: int,
    width: int,
    scale: Sequence[float],
    ratio: Sequence[float],
    log_ratio: Sequence[float],
) -> tuple[int, int, int, int]:
    """The (top, left, height, width) that RandomResizedCrop picks."""
    draw = torch.empty(1)
    for _ in range(10):
        area = height * width * draw.uniform_(scale[0], scale[1]).item()
        aspect = draw.uniform_(log_ratio[0], log_ratio[1]).exp_().item()
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            place = torch.randint(height - rows + 1, ())
            top = int(place.item())
            return top, int(place.random_(0, width - columns + 1).item()), rows, columns
    # After ten misses, it is the largest box in the centre that has an allowed ratio.
    rows, columns = height, width
    if width / height < min(ratio):
        rows = round(width / min(ratio))
    elif width / height > max(ratio):
        columns = round(height * max(ratio))
    return (height - rows) // 2, (width - columns) // 2, rows, columns
