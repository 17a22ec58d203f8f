"""Inputs that stock torch gets wrong or refuses, each with the right answer."""

import pytest
import torch
from support.cases import Case, method_arguments
from support.checks import (
    assert_matches,
    assert_same_bits,
    check_case_forward,
    check_case_gradient,
    input_gradient,
    resizer,
)
from support.tensors import DENSE_LAYOUTS, random_tensor

from interp_ext import interpolate

HALF_DTYPES = (torch.float16, torch.bfloat16)
ANTIALIASED = ("linear_aa", "cubic_aa", "lanczos")


def gradient_of_sum(x, **arguments):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(interpolate(x, **arguments).sum(), x)[0]


def test_antialias_to_one_column(device):
    rows = torch.arange(8.0, device=device).view(1, 1, 8, 1).repeat(1, 1, 1, 8)
    output = interpolate(rows, size=(4, 1), mode="bilinear", antialias=True)
    assert output.flatten().tolist() == pytest.approx([5 / 7, 2.5, 4.5, 44 / 7])


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8], ids=str)
@pytest.mark.parametrize("method", ["linear", *ANTIALIASED])
@pytest.mark.parametrize("width", [1, 8])
def test_every_filter_to_one_column(width, method, dtype, device):
    check_case_forward(Case((1, 5, 8, width), (4, 1), method, dtype), device)


def test_nearest_gradient_counts_the_pixels_that_were_read(device):
    x = torch.tensor([[[0.0, 1.0]]], device=device)
    assert interpolate(x, scale_factor=2.3).flatten().tolist() == [0, 0, 0, 1]
    assert gradient_of_sum(x, scale_factor=2.3).flatten().tolist() == [3, 1]


def test_bicubic_gradient_when_the_scale_leaves_the_size_unchanged(device):
    x = torch.zeros(1, 1, 1, 4, device=device)
    gradient = gradient_of_sum(x, scale_factor=(1, 1.2), mode="bicubic")
    assert gradient.flatten().tolist() == pytest.approx([1.203, 1.203, 1.294, 0.300], abs=5e-4)


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("rows", [1, 200])
def test_nearest_does_not_depend_on_layout_or_height(rows, channels, layout, device):
    x = random_tensor((1, channels, rows, 3), layout=layout, device=device)
    assert_same_bits(interpolate(x, scale_factor=(1, 1.3)), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.uint8], ids=str)
def test_nearest_does_not_depend_on_dtype(dtype, device):
    # In exact arithmetic output 41 would land on input 1.
    x = torch.tensor([[[0, 1]]], dtype=dtype, device=device)
    assert interpolate(x, size=82).flatten().tolist() == [0] * 42 + [1] * 40


def test_linear_keeps_its_place_on_a_very_long_axis(device):
    pairs = 2**21 + 4
    x = torch.tensor([0.0, 1.0], device=device).repeat(1, 1, pairs)
    expected = torch.tensor([0.25, 0.25, 0.75, 0.75], device=device).repeat(1, 1, pairs)
    expected[..., 0], expected[..., -1] = 0, 1
    assert torch.equal(interpolate(x, scale_factor=2, mode="linear"), expected)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize(
    ("inputs", "outputs"), [(2**22 + 9, 100_003), (100_003, 2**22 + 9), (2**25 + 9, 2**23 + 3)]
)
def test_nearest_is_exact_on_a_very_long_axis(inputs, outputs, mode, device):
    ramp = torch.arange(inputs, dtype=torch.int32, device=device).view(1, 1, -1)
    twice_centre = 2 * torch.arange(outputs, device=device) + (mode == "nearest-exact")
    expected = twice_centre * inputs // (2 * outputs)
    assert torch.equal(interpolate(ramp, size=outputs, mode=mode).flatten().long(), expected)


@pytest.mark.parametrize("method", ["linear", "linear_corners", "cubic"])
@pytest.mark.parametrize("inputs", [65_536, 131_071, 531_960, 4_000_000])
def test_uint8_is_within_a_level_at_any_length(inputs, method, device):
    case = Case((1, 1, inputs), (inputs * 7 // 11,), method, torch.uint8)
    x = case.input(device)
    exact = resizer(case)(x.double()).clamp(0, 255)
    assert (resizer(case)(x) - exact).abs().max() <= 1


def test_float64_positions_are_floored_in_float64(device):
    check_case_forward(Case((1, 1, 2165), (4106,), "linear", torch.float64), device)


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
def test_uint8_to_one_pixel(layout, device):
    check_case_forward(Case((1, 3, 2, 2), (1, 1), "linear", torch.uint8, layout), device)


@pytest.mark.parametrize("dtype", HALF_DTYPES, ids=str)
def test_half_precision_mean_does_not_stall(dtype, device):
    ones = torch.ones(1, 1, 32, 32, 32, dtype=dtype, device=device)
    assert interpolate(ones, size=2, mode="area").flatten().tolist() == [1] * 8


@pytest.mark.parametrize("dtype", HALF_DTYPES, ids=str)
@pytest.mark.parametrize(("mode", "side"), [("area", 2), ("nearest", 2), ("bicubic", 1)])
def test_half_precision_gradient_does_not_stall(mode, side, dtype, device):
    x = torch.ones(1, 1, side, side, dtype=dtype, device=device)
    ones = torch.ones(1, 1, 128, 128, dtype=dtype, device=device)
    gradient = input_gradient(lambda x: interpolate(x, size=128, mode=mode), x, ones)
    assert gradient.flatten().tolist() == [(128 // side) ** 2] * side**2


def test_an_unchanged_axis_makes_no_nan(device):
    x = torch.tensor([[[1, 2, torch.inf]]], device=device)
    assert interpolate(x, size=3, mode="linear").flatten().tolist() == [1, 2, torch.inf]


@pytest.mark.parametrize("dtype", [torch.bool, torch.int16, torch.int32, torch.int64], ids=str)
def test_nearest_takes_masks_and_labels(dtype, device):
    x = random_tensor((1, 2, 5, 7), dtype, device=device)
    assert_same_bits(
        interpolate(x, scale_factor=2), x.repeat_interleave(2, 2).repeat_interleave(2, 3)
    )


@pytest.mark.parametrize("dtype", HALF_DTYPES, ids=str)
@pytest.mark.parametrize("method", ANTIALIASED)
def test_half_precision_antialias_is_float32_rounded_once(method, dtype, device):
    case = Case((1, 3, 37, 41), (11, 17), method, dtype)
    x = case.input(device)
    assert_matches(resizer(case)(x), resizer(case)(x.float()))


@pytest.mark.parametrize("method", ["cubic", *ANTIALIASED])
def test_volumes_get_the_same_filter_on_each_axis(method, device):
    x = random_tensor((1, 2, 9, 11, 13), torch.float64, device=device)
    size = (4, 15, 6)
    expected = x
    for dim, length in enumerate(size, 2):
        lines = expected.movedim(dim, -1)
        resized = interpolate(lines.flatten(1, 3), size=length, **method_arguments(method, 3))
        expected = resized.unflatten(1, lines.shape[1:4]).movedim(-1, dim)
    assert_matches(interpolate(x, size=size, **method_arguments(method, 5)), expected)


@pytest.mark.parametrize("method", ANTIALIASED)
def test_antialias_takes_any_ratio(method, device):
    case = Case((1, 1, 941, 941), (10, 10), method)
    check_case_forward(case, device)
    check_case_gradient(case, device)


@pytest.mark.parametrize(
    "shape", [(1, 1, 500), (1, 1, 4000), (1, 20, 1045), (1, 3, 500, 9), (1, 1, 1080, 1920)], ids=str
)
def test_the_mean_of_a_constant_does_not_drift(shape, device):
    output = interpolate(torch.ones(shape, device=device), size=1, mode="area")
    torch.testing.assert_close(output, torch.ones_like(output))
