"""The same results as `F.interpolate` on the CPU, wherever that is right."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from support.cases import LARGE_CASES, SMALL_CASES, Case
from support.checks import assert_matches, input_gradient, resizer
from support.kernels import on_each_instruction_set
from support.oracles import stock

from interp_ext import interpolate

# Here float32 coordinates are 1e-4 from the true ones, so only torch's own rounding passes.
COARSE_COORDINATE_CASES = [
    Case((1, 1, 2, inputs), (2, outputs), method)
    for inputs, outputs in ((4001, 7001), (16384, 9973))
    for method in ("linear", "cubic", "linear_corners", "linear_aa", "cubic_aa_corners", "lanczos")
]
# Far enough along the row for a position's floor to differ between float32 and float64.
WIDE_UINT8_CASES = [
    Case((1, 3, 5, inputs), (3, outputs), method, torch.uint8, layout)
    for inputs, outputs in ((2165, 4106), (7919, 6007), (40_009, 50_021))
    for method in ("linear", "cubic", "linear_corners", "linear_aa", "cubic_aa")
    for layout in ("contiguous", "channels_last")
]
CASES = SMALL_CASES + LARGE_CASES + COARSE_COORDINATE_CASES + WIDE_UINT8_CASES


@pytest.mark.parametrize("case", list(filter(stock.forward_is_right, CASES)), ids=str)
def test_forward(case, device):
    expected = resizer(case, F.interpolate)(case.input())
    x = case.input(device)
    for actual in on_each_instruction_set(device, lambda: resizer(case)(x)).values():
        torch.testing.assert_close(actual.cpu(), expected)


@pytest.mark.parametrize("case", list(filter(stock.gradient_is_right, CASES)), ids=str)
def test_gradient(case, device):
    expected = input_gradient(resizer(case, F.interpolate), case.input(), case.output_gradient())
    actual = input_gradient(resizer(case), case.input(device), case.output_gradient(device))
    assert_matches(actual, expected, magnitude=max(expected.abs().max().item(), 1.0))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_the_same_pixels_for_every_short_axis(mode, device):
    # On images this small torch follows the one rule that we follow everywhere.
    for inputs, outputs in itertools.product(range(1, 49), range(1, 101)):
        ramp = torch.arange(inputs, dtype=torch.float32).view(1, 1, 1, -1)
        actual = interpolate(ramp.to(device), size=(1, outputs), mode=mode)
        expected = F.interpolate(ramp, size=(1, outputs), mode=mode)
        assert torch.equal(actual.cpu(), expected), (inputs, outputs)


@pytest.mark.parametrize("mode", ["linear", "area"])
def test_long_float32_axis_matches_torch_in_float64(mode, device):
    # One second of audio. The ratio of 3 keeps torch's float32 floor out of it.
    case = Case((1, 2, 16_385), (49_155,), mode)
    expected = resizer(case, F.interpolate)(case.input().double())
    assert_matches(resizer(case)(case.input(device)), expected)
