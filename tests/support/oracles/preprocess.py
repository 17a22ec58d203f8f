"""`preprocess` one step at a time. Pillow resizes, or else the reference for torch's bytes."""

import numpy as np
import torch
from PIL import Image

from support.oracles import reference

PILLOW_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "nearest-exact": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}
_PILLOW_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def as_tensor(image):
    """(C, H, W), from a PIL image or an array."""
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def as_pil(image, mode=None):
    pixels = image.permute(1, 2, 0).numpy().tobytes()
    return Image.frombytes(mode or _PILLOW_MODES[len(image)], image.shape[:0:-1], pixels)


def resized(image, size, mode="bilinear", antialias=True, like="torch"):
    if like == "torch":
        antialias = antialias and "nearest" not in mode
        axes = reference.interpolate_axes(image[None], size=size, mode=mode, antialias=antialias)
        return reference.forward(image[None], axes)[0]
    parts = [image] if len(image) <= 4 else image.split(1)
    return torch.cat([as_tensor(as_pil(x).resize(size[::-1], PILLOW_FILTERS[mode])) for x in parts])


def placed(image, canvas, offset, flip):
    """The levels on the canvas, and NaN where the image is not."""
    (top, left), (height, width) = offset, image.shape[1:]
    rows, columns = torch.arange(canvas[0]) - top, torch.arange(canvas[1]) - left
    covered = ((rows >= 0) & (rows < height))[:, None] & (columns >= 0) & (columns < width)
    levels = image[:, rows.clamp(0, height - 1)][:, :, columns.clamp(0, width - 1)].double()
    levels = levels.where(covered, torch.nan)
    return levels.flip(-1) if flip else levels


def expected(
    images, size, *, crop, canvas, offset, flip, fill, mean, std, dtype, memory_format, **filter
):
    """In float64. `size`, `crop`, `offset` and `flip` have a value for each image."""
    planes = []
    for i, (image, (top, left, height, width)) in enumerate(zip(images, crop, strict=True)):
        image = image.cpu()[:, top : top + height, left : left + width]
        planes.append(placed(resized(image, size[i], **filter), canvas, offset[i], flip[i]))
    mean, std = (torch.tensor(x, dtype=torch.float64).view(-1, 1, 1) for x in (mean, std))
    fill = 255 * mean if fill == "mean" else torch.tensor(fill).double().view(-1, 1, 1)
    levels = torch.stack(planes)
    levels = torch.where(levels.isnan(), fill, levels)
    return levels.round() if dtype == torch.uint8 else (levels / 255 - mean) / std


def assert_within_bound(actual, wanted, std=1.0, label=None):
    """Bytes are equal. Floats are within the documented bound, and then rounded to 16 bits."""
    smallest = min(abs(x) for x in torch.as_tensor(std).flatten().tolist())
    atol = {torch.uint8: 0, torch.float64: 1e-14}.get(actual.dtype, 2e-6) * max(1, 0.25 / smallest)
    rtol = torch.finfo(actual.dtype).eps / 2 if actual.element_size() == 2 else 0
    torch.testing.assert_close(
        actual.cpu().double(), wanted.double(), rtol=rtol, atol=atol, msg=lambda x: f"{label}: {x}"
    )
