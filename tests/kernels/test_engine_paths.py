"""Shapes that leave the CPU engine's usual path, on enough threads to cut their work unevenly."""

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
from support.kernels import TYPICAL_MACHINE, on_each_instruction_set, thread_count
from support.oracles import reference
from support.tensors import random_tensor

from interp_ext import _native, interpolate
from interp_ext import resize as resize_axes

CASES = [
    # Placed gradients: rows of several pieces, pixels of an odd size, and a strided gradient.
    Case((1, 2, 9, 14001), (4, 1100), "nearest"),
    Case((2, 5, 131, 127), (29, 31), "nearest", torch.bfloat16, "channels_last"),
    Case((2, 2, 23, 41, 67), (5, 9, 11), "nearest", torch.float64, "every_other"),
    # The same with weights: planar, a few channels, whole vectors of them, and a weight of 0.
    Case((1, 2, 60_001), (1100,), "linear", torch.float16),
    Case((2, 3, 131, 127), (9, 11), "cubic", torch.bfloat16, "channels_last"),
    Case((1, 19, 90, 100), (10, 9), "linear", layout="channels_last"),
    Case((2, 2, 23, 41, 67), (3, 5, 7), "linear_corners", torch.float64, "every_other"),
    # A few lines whose sources are repeated hundreds of times.
    Case((2, 2, 37), (11_003,), "nearest"),
    Case((1, 3, 5), (40_001,), "nearest", torch.float16, "every_other"),
    # Volumes to one pixel.
    Case((5, 700, 3, 4, 6), (1, 1, 1), "linear", layout="cropped"),
    Case((2, 3, 4, 5, 2), (1, 1, 1), "linear", torch.bfloat16),
    Case((1, 1, 4, 5, 2), (1, 1, 1), "linear_corners", torch.float64),
    # Runs shorter than a vector, up to the tensor's last byte.
    Case((1, 7, 300, 3), (410, 3), "cubic"),
    Case((2, 5, 61, 2), (23, 2), "linear_aa", torch.float16),
    # Nearest, where the source is contiguous along an axis that is resized.
    Case((1, 1, 77, 45), (70, 51), "nearest", torch.float16, "reversed_dims"),
    Case((1, 1, 5, 45), (40, 19), "nearest", layout="reversed_dims"),
    # Bytes: a filter too large to keep, shared by several images, and a very narrow target.
    Case((2, 3, 17, 70), (20, 12_000), "linear_aa", torch.uint8, "channels_last"),
    Case((1, 3, 40, 300), (9, 3), "cubic_aa", torch.uint8),
    # Means of several parts whose windows share an element, and one value repeated.
    Case((1, 2, 200_003), (3,), "area"),
    Case((2, 3, 1, 1), (259, 257), "nearest", torch.float16),
    # Rows that don't fill their last transposed block.
    Case((3, 7, 2003), (97,), "linear_aa", layout="cropped"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_reference(case):
    with thread_count(7):
        check_case_forward(case, "cpu")
        if case.dtype.is_floating_point:
            check_case_gradient(case, "cpu")


@pytest.mark.parametrize("case", CASES, ids=str)
def test_threads_change_no_bit(case):
    x, gradient = case.input(), case.output_gradient()

    def both_ways(threads):
        with thread_count(threads):
            if not x.is_floating_point():
                return [resizer(case)(x)]
            return resizer(case)(x), input_gradient(resizer(case), x, gradient)

    def compare():
        for alone, shared in zip(both_ways(1), both_ways(7), strict=True):
            assert_same_bits(shared, alone)

    on_each_instruction_set("cpu", compare)


@pytest.mark.parametrize(
    ("dtype", "bits"),
    [(torch.bfloat16, torch.int16), (torch.float32, torch.int32), (torch.float64, torch.int64)],
    ids=str,
)
@pytest.mark.parametrize(
    ("shape", "layout"), [((2, 3, 1, 1), "contiguous"), ((1, 2, 37, 35), "reversed_dims")], ids=str
)
def test_nearest_keeps_the_payload_of_a_nan(shape, layout, dtype, bits):
    integers = random_tensor(shape, bits, layout)
    integers |= torch.tensor(torch.inf, dtype=dtype).view(bits)
    expected = reference.forward(integers, reference.interpolate_axes(integers, (19, 41)))
    results = on_each_instruction_set("cpu", lambda: interpolate(integers.view(dtype), (19, 41)))
    for actual in results.values():
        assert_same_bits(actual.view(bits), expected)


def test_a_sparse_gradient_leaves_the_gaps_of_a_strided_target_alone():
    gradient = random_tensor((3, 5))
    expected = torch.full((3, 60, 2), 7.0)
    expected[..., 0] = 0
    expected[:, ::12, 0] = gradient

    def write():
        target = torch.full((3, 60, 2), 7.0)
        rules = {"filter": "nearest_floor", "coordinates": "asymmetric", "adjoint": True}
        torch.ops.interp_ext.resize_into(target[..., 0], gradient, [1], [60], **rules)
        return target

    for actual in on_each_instruction_set("cpu", write).values():
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_a_long_column_becomes_a_long_row(mode, dtype):
    x = random_tensor((1, 1, 40_000, 3), dtype)
    wide = x.double().requires_grad_()
    expected = interpolate(interpolate(wide, (2, 3), mode=mode), (2, 40_000), mode=mode)
    gradient = random_tensor(expected.shape, dtype)

    def resize(x):
        return interpolate(x, (2, 40_000), mode=mode)

    torch.testing.assert_close(resize(x), expected.detach().to(dtype))
    (expected_gradient,) = torch.autograd.grad(expected, wide, gradient.double())
    torch.testing.assert_close(input_gradient(resize, x, gradient), expected_gradient.to(dtype))


def test_many_lines_of_very_long_windows_get_the_gradients_of_single_lines():
    x, gradient = random_tensor((1, 11, 2)), random_tensor((1, 11, 140_000))

    def resize(x):
        return interpolate(x, 140_000, mode="linear")

    alone = [input_gradient(resize, x[:, [c]], gradient[:, [c]]) for c in range(11)]
    assert_same_bits(input_gradient(resize, x, gradient), torch.cat(alone, 1))


@pytest.mark.parametrize(
    "machine", [(32 << 10, 1 << 18, 1), (512 << 10, 24 << 20, 2), (4 << 20, 6 << 20, 64)], ids=str
)
def test_another_machine_gives_the_same_bits(machine):
    cases = [
        Case((2, 5, 150, 210), (420, 500), "cubic"),
        Case((1, 48, 20, 24), (160, 192), "linear", layout="channels_last"),
    ]

    def run():
        return [
            (
                resizer(case)(case.input()),
                input_gradient(resizer(case), case.input(), case.output_gradient()),
            )
            for case in cases
        ]

    with thread_count(4):
        expected = run()
        _native.assume_machine(*machine)
        try:
            actual = run()
        finally:
            _native.assume_machine(*TYPICAL_MACHINE)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("channels", [2, 4, 8, 16])
@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.float16, torch.float32, torch.float64], ids=str
)
def test_short_repeated_rows_are_transposed_in_any_order(dtype, channels):
    planar = random_tensor((16, channels, 3, 3), dtype).permute(0, 2, 3, 1)

    def nearest(x):
        return resize_axes(x, (8, 2), dims=(1, 2), filter="nearest")

    expected = nearest(planar.contiguous())
    for actual in on_each_instruction_set("cpu", lambda: nearest(planar)).values():
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_a_global_means_gradient_is_the_adjoint_without_its_memory(dtype, layout):
    x, gradient = random_tensor((2, 5, 23, 31), dtype, layout), random_tensor((2, 5, 1, 1), dtype)
    expected = torch.ops.interp_ext.resize(gradient, [2, 3], [23, 31], filter="pool", adjoint=True)
    actual = input_gradient(lambda x: interpolate(x, 1, mode="area"), x, gradient)
    assert (actual.stride()[2:] == (0, 0)) == (torch.__version__ >= "2.16")
    torch.testing.assert_close(actual, expected, rtol=torch.finfo(dtype).eps, atol=0)
