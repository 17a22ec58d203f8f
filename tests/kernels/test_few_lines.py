"""A few lines along one axis are resized without a plan the first time, and with one after that."""

from functools import partial

import pytest
import torch
from support.cases import Case
from support.checks import (
    assert_same_bits,
    check_case_forward,
    check_case_gradient,
    input_gradient,
    resizer,
)
from support.kernels import on_each_instruction_set
from support.tensors import random_tensor

from interp_ext import empty_cache, interpolate

GEOMETRIES = [
    ((1, 1, 53), (211,)),
    ((2, 3, 5003), (3001,)),
    ((1, 2, 9011), (67,)),
    ((1, 1, 7), (4099,)),
]
VARIANTS = [
    (torch.float32, "contiguous"),
    (torch.float32, "channels_last"),
    (torch.float64, "every_other"),
    (torch.float16, "contiguous"),
    (torch.bfloat16, "channels_last"),
]
METHODS = ["nearest", "linear", "cubic", "linear_aa", "area"]
CASES = [
    Case(shape, (length + i * len(METHODS) + j,), method, dtype, layout)
    for shape, (length,) in GEOMETRIES
    for i, (dtype, layout) in enumerate(VARIANTS)
    for j, method in enumerate(METHODS)
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_first_call_and_the_next_give_the_same_bits(case):
    x, gradient = case.input(), case.output_gradient()
    expanded = gradient[..., :1].expand_as(gradient)

    def calls():
        empty_cache()
        backward = [lambda g=g: input_gradient(resizer(case), x, g) for g in (gradient, expanded)]
        return [(call(), call()) for call in (lambda: resizer(case)(x), *backward)]

    for pairs in on_each_instruction_set("cpu", calls).values():
        for first, second in pairs:
            assert_same_bits(first, second)


@pytest.mark.parametrize("channels", [1, 8, 40])
def test_a_zero_weight_inside_a_window_does_not_spread_nan(channels):
    # At a whole odd ratio, the cubic is exactly 0 at the pixels a step away from the centre.
    x = torch.ones(1, 90, channels).mT
    x[..., 46] = torch.nan

    def calls():
        return [interpolate(x, 30, mode="cubic", antialias=True).isnan() for _ in range(2)]

    for results in on_each_instruction_set("cpu", calls).values():
        for is_nan in results:
            assert is_nan.nonzero()[:, -1].tolist() == [15] * channels


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("layout", ["contiguous", "cropped", "channels_last"])
@pytest.mark.parametrize(
    "shape, size",
    [
        ((2, 3, 4099), (7,)),
        ((3, 7, 20011), (3,)),
        ((2, 5, 47, 53), (1, 1)),
        ((3, 37, 3, 5), (1, 1)),
        ((2, 70, 35, 33), (1, 1)),
        ((1, 1, 131_073), (1,)),
        ((1, 2, 400_009), (3,)),
        ((1, 1, 300_007, 2), (2, 1)),
        ((1, 2, 9, 8, 7), (9, 1, 1)),
    ],
)
def test_long_means(shape, size, layout, dtype):
    case = Case(shape, size, "area", dtype, layout)
    check_case_forward(case, "cpu")
    check_case_gradient(case, "cpu")


@pytest.mark.parametrize("scale", [0.37, 1.0005, 2.0, 7.3])
@pytest.mark.parametrize("align_corners", [False, True])
def test_a_linear_signal_is_like_one_line_of_many(scale, align_corners):
    x = random_tensor((1, 9, 3011))
    x[..., ::50] = torch.inf
    resize = partial(interpolate, scale_factor=scale, mode="linear", align_corners=align_corners)
    output = resize(x)
    torch.testing.assert_close(resize(x[:, :1]), output[:, :1])
    gradient = input_gradient(resize, x[:, :1], output[:, :1])
    torch.testing.assert_close(gradient, input_gradient(resize, x, output)[:, :1])


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("layout", ["contiguous", "cropped", "channels_last"])
@pytest.mark.parametrize("size", [(13,), (5, 7), (65, 65), (3, 201, 203)])
def test_one_value_repeated(size, layout, dtype):
    case = Case((2, 3, *[1] * len(size)), size, "linear", dtype, layout)
    check_case_forward(case, "cpu")
    check_case_gradient(case, "cpu")


def test_a_sum_that_underflows_has_the_same_sign_on_the_next_call():
    x = (random_tensor((1, 8, 4)) - 0.5).sign() * 2.0**-149

    def calls():
        return [interpolate(x, 98, mode="cubic") for _ in range(2)]

    for first, second in on_each_instruction_set("cpu", calls).values():
        assert_same_bits(first, second)


def test_an_expanded_gradient_of_one_value_does_not_drift():
    gradient = torch.tensor(0.1).expand(1, 1, 4000)
    total = input_gradient(partial(interpolate, size=4000), torch.ones(1, 1, 1), gradient)
    assert total.item() == pytest.approx(400, rel=1e-7)
