"""`odla_Resize` against the formulas of its header."""

import pytest
import torch
from support.backends import check_against
from support.oracles import exact
from support.tensors import random_tensor

from interp_ext.compat.odla import CoordinateMode, Interpolation, resize

COORDINATES = ("asymmetric", "half_pixel", "half_pixel_input", "align_corners")


@pytest.mark.parametrize("mode", CoordinateMode, ids=lambda mode: mode.name)
@pytest.mark.parametrize("interpolation", Interpolation, ids=lambda kind: kind.name)
@pytest.mark.parametrize(
    ("mask", "shape"),
    [
        (0b0011, (2, 6, 9, 3)),
        (0b0110, (2, 41, 1, 5)),
        (0b1001, (3, 6, 4, 8)),
        (0xFFFFFFFF, (2, 4, 9, 5)),
        (-1, (3, 4, 9, 2)),
        (0, (2, 6, 4, 5)),
    ],
    ids=str,
)
def test_every_mode_on_any_axes(mask, shape, interpolation, mode, device):
    rules = {"filter": interpolation.name.lower(), "coordinates": COORDINATES[mode]}
    rules["rounding"] = "floor" if mode == CoordinateMode.ASYMMETRIC else "half_up"
    check_against(
        lambda x: resize(x, interpolation, mode, mask, shape),
        lambda x: exact.resize(x, shape, range(4), **rules),
        random_tensor((2, 6, 4, 5), device=device),
    )


def test_the_headers_numbers_stand_for_the_enums(device):
    x = torch.tensor([0.0, 4.0], device=device)
    assert resize(x, 1, 2, 1, [4]).tolist() == [0, 0, 2, 4]
    assert resize(x, 0, 0, 1, [3]).tolist() == [0, 0, 4]


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ({"input": torch.zeros(())}, "input"),
        *(({"interpolation": value}, "interpolation") for value in (3, "linear")),
        ({"interpolation": CoordinateMode.HALF_PIXEL}, "interpolation .* LINEAR"),
        *(({"mode": value}, "mode .* HALF_PIXEL") for value in (-1, Interpolation.CUBIC)),
        *(({"axes_mask": value}, "axes_mask") for value in (0b10, 1.0)),
        *(({"output_dims": value}, "output_dims") for value in ([6], [4, -1], [4, 0], [4, 6.0])),
    ],
)
def test_bad_arguments_are_named(arguments, word):
    call = {"input": torch.zeros(4, 5), "interpolation": 1, "mode": 1, "axes_mask": 0b01}
    with pytest.raises((TypeError, ValueError), match=word):
        resize(**call | {"output_dims": [4, 6]} | arguments)
