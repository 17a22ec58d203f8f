"""`mode="inter-area"`: OpenCV's INTER_AREA, as torch 2.16 computes it."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st
from support.backends import check_against, on_each_backend
from support.cases import DTYPES, Case
from support.checks import assert_matches, assert_same_bits
from support.oracles import reference
from support.strategies import cases

from interp_ext import interpolate, patch

TORCH_HAS_IT = hasattr(torch.ops.aten, "_upsample_inter_area2d")


def shrinking_matrix(inputs, outputs, scale):
    step = 1 / scale
    start, pixel = np.arange(outputs)[:, None] * step, np.arange(inputs)
    overlap = np.minimum(start + step, pixel + 1) - np.maximum(start, pixel)
    weights = np.where(overlap > 1e-3, overlap, 0) / np.minimum(step, inputs - start)
    return weights.astype(np.float32)


def enlarging_matrix(inputs, outputs, scale):
    weights = np.zeros((outputs, inputs), np.float32)
    for d in range(outputs):
        left = math.floor(d * (1 / scale))
        right = max(np.float32(d + 1 - (left + 1) * scale), np.float32(0)) % 1
        if left < inputs - 1:
            weights[d, left : left + 2] = 1 - right, right
        else:
            weights[d, -1] = 1
    return weights


def matrices(case):
    """{dimension: weights}, last first."""
    if case.shape == case.output_shape:
        return {}
    lengths = list(zip(case.shape[2:], case.output_shape[2:], strict=True))
    scales = case.target if case.by_scale else [outputs / inputs for inputs, outputs in lengths]
    matrix = enlarging_matrix if max(scales) > 1 else shrinking_matrix
    return {
        2 + i: torch.from_numpy(matrix(*lengths[i], scales[i])).double()
        for i in reversed(range(len(lengths)))
    }


def resize(case, x, function=interpolate):
    return function(
        x, **{"scale_factor" if case.by_scale else "size": case.target}, mode="inter-area"
    )


@st.composite
def inter_area_cases(draw, dtypes=DTYPES):
    case = draw(cases(dtypes, ["area"]))
    if draw(st.booleans()):  # Chance alone would seldom shrink every axis.
        limits = [1.0] * len(case.target) if case.by_scale else case.shape[2:]
        target = tuple(map(min, case.target, limits))
        case = Case(case.shape, target, "area", case.dtype, case.layout)
    return case


def with_rare_cases(test):
    for shape, target in [
        ((1, 2, 2, 2003), (2, 1999)),  # Overlaps that are too small to count.
        ((1, 2, 1, 2), (2, 98)),  # 49 times the step falls just short of 1.
        ((1, 3, 4, 5), (1.1, 1.1)),  # No length changes, so it is a copy.
        ((1, 3, 4, 5), (1.1, 0.5)),  # The height stays, yet it is resampled.
        ((2, 3, 300, 400), (77, 131)),
        ((1, 17, 40, 50), (130, 31)),
    ]:
        for dtype in (torch.float32, torch.uint8):
            test = example(case=Case(shape, target, "area", dtype))(test)
    return test


@with_rare_cases
@given(case=inter_area_cases())
def test_values_and_gradients_at_every_rank(case, device):
    def model(x):
        for dim, matrix in matrices(case).items():
            x = (x.movedim(dim, -1) @ matrix.T).movedim(-1, dim)
        return x.clone()

    x = case.input(device)
    if x.is_floating_point():
        return check_against(lambda x: resize(case, x), model, x)
    expected = x.cpu()
    for dim, matrix in matrices(case).items():
        expected = reference.fixed_point_pass(expected, dim, matrix)
    for name, actual in on_each_backend(device, lambda: resize(case, x)).items():
        assert_matches(actual, expected, label=name)


@pytest.mark.skipif(not TORCH_HAS_IT, reason="this torch has no inter-area")
@with_rare_cases
@given(case=inter_area_cases([torch.float32, torch.float64, torch.uint8]))
def test_images_equal_torchs(case, device):
    if len(case.shape) != 4:
        case = Case((*case.shape[:2], 7, case.shape[-1]), case.target[-1:] * 2, "area", case.dtype)
    if 0 not in case.output_shape:
        expected = resize(case, case.input(), F.interpolate)
        torch.testing.assert_close(resize(case, case.input(device)).cpu(), expected)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((1, 2), [3, 3]),
        ((1, 4), [0, 6, 6, 0]),
        # With the height enlarged, the width is no longer a mean either.
        ((2, 1), [6, 6]),
    ],
)
def test_known_values_under_the_patch_on_any_torch(size, expected, device):
    with patch():
        x = torch.tensor([[[[0.0, 9.0, 0.0]]]], device=device)
        assert F.interpolate(x, size, mode="inter-area").flatten().tolist() == pytest.approx(
            expected
        )


def test_an_infinity_reaches_only_the_outputs_that_overlap_it(device):
    x = torch.tensor([[[0.0, math.inf, 0.0]]], device=device)
    assert_same_bits(interpolate(x, 6, mode="inter-area"), x.repeat_interleave(2, dim=-1))


@pytest.mark.parametrize("length", [16_000, 47_000, 65_000, 300_000])
def test_a_long_mean_of_bytes_is_right(length, device):
    x = torch.full((1, 1, 2 * length), 200, dtype=torch.uint8, device=device)
    assert interpolate(x, 2, mode="inter-area").flatten().tolist() == [200, 200]


@pytest.mark.parametrize("option", [{"align_corners": False}, {"antialias": True}])
def test_options_that_torch_refuses_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        interpolate(torch.ones(1, 1, 4, 4), 2, mode="inter-area", **option)
