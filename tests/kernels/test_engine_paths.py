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
from support.kernels import on_each_instruction_set, thread_count
from support.oracles import reference
from support.tensors import random_tensor

from interp_ext import interpolate

CASES = [
    # Placed gradients: rows of several pieces, pixels of an odd size, and a strided gradient.
    Case((1, 2, 9, 14001), (4, 1100), "nearest"),
    Case((2, 5, 131, 127), (29, 31), "nearest", torch.bfloat16, "channels_last"),
    Case((2, 2, 23, 41, 67), (5, 9, 11), "nearest", torch.float64, "every_other"),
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
        check_case_gradient(case, "cpu")


@pytest.mark.parametrize("case", CASES, ids=str)
def test_threads_change_no_bit(case):
    x, gradient = case.input(), case.output_gradient()

    def both_ways(threads):
        with thread_count(threads):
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
