"""A decoded photograph, beside torch and Pillow."""

import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F
from PIL import Image
from support.checks import assert_matches
from support.oracles import stock

from interp_ext import interpolate

PILLOW_FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}
# At these sizes Pillow, like torch, resizes the width first.
SIZES = [(224, 224), (97, 61), (700, 613)]

pytestmark = [
    pytest.mark.parametrize("mode", PILLOW_FILTERS),
    pytest.mark.parametrize("size", SIZES, ids=str),
]


@pytest.fixture(scope="module")
def pixels():
    """512x512 RGB, from a file that ships inside scikit-image."""
    return skimage.data.astronaut()


def as_batch(array):
    return torch.from_numpy(np.atleast_3d(array).copy())[None].permute(0, 3, 1, 2)


def resize_with_pillow(array, size, mode):
    return as_batch(np.asarray(Image.fromarray(array).resize(size[::-1], PILLOW_FILTERS[mode])))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
def test_beside_torch(pixels, dtype, size, mode, device):
    if mode == "lanczos" and not stock.HAS_LANCZOS:
        pytest.skip("this torch has no Lanczos")
    if dtype == torch.float32 and not stock.FUSES_COORDINATES:
        pytest.skip("this build of torch rounds coordinates differently")
    image = as_batch(pixels) if dtype == torch.uint8 else as_batch(pixels) / 255
    for antialias in [True] if mode == "lanczos" else [True, False]:
        arguments = {"size": size, "mode": mode, "antialias": antialias}
        actual = interpolate(image.to(device), **arguments)
        torch.testing.assert_close(actual.cpu(), F.interpolate(image, **arguments))


def test_uint8_beside_pillow(pixels, size, mode, device):
    actual = interpolate(as_batch(pixels).to(device), size=size, mode=mode, antialias=True)
    difference = (actual.cpu().int() - resize_with_pillow(pixels, size, mode).int()).abs()
    # Pillow holds its weights in 22 bits and torch's recipe in 16, so a few bytes round apart.
    assert difference.max() <= 2
    assert (difference > 0).double().mean() < 0.01


def test_float_beside_pillow(pixels, size, mode, device):
    green = pixels[..., 1].astype(np.float32) / 255
    # Pillow's coordinates are float64, as ours are for float64 data.
    x = as_batch(green).double().to(device)
    actual = interpolate(x, size=size, mode=mode, antialias=True)
    assert_matches(actual.float(), resize_with_pillow(green, size, mode))
