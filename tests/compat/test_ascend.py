"""The blocked layout, and the NPU's `nearest_interp`."""

import functools
import itertools

import pytest
import torch
import torch.nn.functional as F
from support.backends import check_against, on_each_backend
from support.checks import assert_matches, assert_same_bits, input_gradient
from support.tensors import random_tensor

from interp_ext import resize
from interp_ext.compat import ascend

DTYPES = [torch.bool, torch.uint8, torch.int16, torch.uint32, torch.int64, torch.float8_e4m3fn]
DTYPES += [torch.float16, torch.float64, torch.complex64]


@pytest.mark.parametrize("channels", [1, 16, 17, 32])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_element_has_its_lane_and_comes_back(dtype, channels, device):
    x = random_tensor((2, channels, 3, 5), dtype, "channels_last", device)
    blocked = ascend.to_nc1hwc0(x)
    assert blocked.is_contiguous()
    assert blocked.shape == (2, -(-channels // 16), 3, 5, 16)
    for c in range(blocked.size(1) * 16):
        expected = x[:, c] if c < channels else torch.zeros_like(x[:, 0])
        assert_same_bits(blocked[:, c // 16, :, :, c % 16], expected)
    unpacked = ascend.from_nc1hwc0(blocked, channels)
    assert unpacked.is_contiguous()
    assert_same_bits(unpacked, x)


@pytest.mark.parametrize(
    ("shape", "blocked"),
    [
        ((), (1, 1, 1, 1, 16)),
        ((20,), (1, 2, 1, 1, 16)),
        ((6, 3), (1, 1, 3, 1, 16)),
        ((6, 3, 4), (1, 1, 3, 4, 16)),
        ((0, 20, 3, 4), (0, 2, 3, 4, 16)),
    ],
)
def test_lower_ranks_and_empty_batches(shape, blocked, device):
    assert ascend.to_nc1hwc0(torch.zeros(shape, device=device)).shape == blocked


def test_neither_direction_returns_a_view(device):
    x = torch.zeros(1, 16, 1, 1, device=device)
    blocked = ascend.to_nc1hwc0(x).add_(1)
    ascend.from_nc1hwc0(blocked, 16).add_(1)
    assert (x.max(), blocked.max()) == (0, 1)


@pytest.mark.parametrize(
    "resizer",
    [lambda x: ascend.nearest_interp(x, [7, 4]), lambda x: resize(x, (7, 4), dims=(2, 3))],
    ids=["nearest_interp", "resize"],
)
def test_a_blocked_tensor_is_resized_and_differentiated_as_it_is(resizer, device):
    check_against(
        lambda x: ascend.from_nc1hwc0(resizer(ascend.to_nc1hwc0(x)), 19),
        resizer,
        random_tensor((2, 19, 3, 5), device=device),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8], ids=str)
def test_indices_are_the_floor_in_float32(dtype, device):
    # 2 to 82 is a pair on which that differs from integer arithmetic.
    for (height, size), last in itertools.product([(2, 82), (9, 4), (5, 1)], (False, True)):
        x = random_tensor((2, 3, height, 6), dtype, device=device)
        expected = F.interpolate(x.cpu(), (size, 13))
        if last:
            x, expected = x.movedim(1, -1).contiguous(), expected.movedim(1, -1)
        arguments = {"data_format": "NHWC" if last else "NCHW", "out_h": size, "out_w": 13}
        call = functools.partial(ascend.nearest_interp, x, **arguments)
        for actual in on_each_backend(device, call).values():
            assert_same_bits(actual, expected)


def test_each_source_of_the_size_beats_the_next(device):
    x = random_tensor((1, 1, 10, 6), device=device)
    sources = {
        "size_tensor": ([torch.tensor([2]), torch.tensor([3])], (2, 3)),
        "out_size": (torch.tensor([4, 5]), (4, 5)),
        "scale_tensor": (torch.tensor([0.7]), (7, 4)),
        "scale": (1.3, (13, 7)),
        "out_h": (8, (8, 9)),
    }
    arguments = {"out_w": 9} | {name: value for name, (value, _) in sources.items()}
    for name, (_, size) in sources.items():
        assert_same_bits(ascend.nearest_interp(x, **arguments), F.interpolate(x, size))
        del arguments[name]


def test_the_gradient_operator_is_autograds(device):
    x = random_tensor((2, 4, 5, 3), device=device)
    gradient = random_tensor((2, 6, 7, 3), device=device, seed=2)
    assert_matches(
        ascend.nearest_interp_grad(x, None, None, None, gradient, "NHWC", scale=1.5),
        input_gradient(lambda x: ascend.nearest_interp(x, [6, 7], data_format="NHWC"), x, gradient),
    )


@pytest.mark.parametrize(
    ("attributes", "size"),
    [
        ((-1, 4, 6), (4, 6)),
        ((0, 4, 6, [], "nearest", False, 0), (4, 6)),
        ((-1, -1, -1, [2.0, 0.5], "nearest", False, 1), (20, 5)),
    ],
    ids=str,
)
def test_positional_arguments_are_in_paddles_order(attributes, size, device):
    x = random_tensor((1, 2, 10, 10), device=device)
    inputs = x, None, None, None
    y = ascend.nearest_interp(*inputs, "NCHW", *attributes)
    assert_same_bits(y, F.interpolate(x, size))
    assert_matches(
        ascend.nearest_interp_grad(*inputs, y, "NCHW", *attributes),
        input_gradient(lambda x: F.interpolate(x, size), x, y),
    )


@pytest.mark.parametrize(
    "attributes", [(4, 6), (4, 6, 2), (0, 0, 2), (-1, -1, 2.0, False)], ids=str
)
def test_positional_arguments_without_out_d_are_refused(attributes):
    with pytest.raises((TypeError, ValueError), match="out_h"):
        ascend.nearest_interp(torch.zeros(1, 2, 10, 10), None, None, None, "NCHW", *attributes)


def test_a_volume_is_not_taken_for_blocked_data():
    x, doubled = torch.zeros(1, 2, 3, 4, 5), torch.zeros(1, 2, 6, 8, 5)
    with pytest.raises(ValueError, match="volume"):
        ascend.nearest_interp(x, scale=2)
    with pytest.raises(ValueError, match="volume"):
        ascend.nearest_interp_grad(x, output_grad=doubled, scale=2)
    assert_same_bits(ascend.nearest_interp(x, scale=2, data_format="NC1HWC0"), doubled)


@pytest.mark.parametrize(
    ("function", "shape", "arguments", "word"),
    [
        (ascend.to_nc1hwc0, (1, 2, 3, 4, 5), {}, "x must"),
        (ascend.from_nc1hwc0, (1, 2, 3, 4), {"channels": 2}, "x must"),
        *(
            (ascend.from_nc1hwc0, (1, 2, 3, 4, 16), {"channels": c}, "channels")
            for c in (16, 33, 20.0)
        ),
        (ascend.nearest_interp, (2, 3, 4), {"scale": 2}, "x must"),
        (ascend.nearest_interp, (1, 2, 3, 4), {}, "out_h"),
        (ascend.nearest_interp, (1, 2, 3, 4), {"scale": 0.1}, "scale"),
        (ascend.nearest_interp, (1, 2, 3, 4), {"data_format": "NC1HWC0"}, "data_format"),
        (ascend.nearest_interp, (1, 2, 3, 4), {"align_corners": True}, "align_corners"),
        (ascend.nearest_interp, (1, 2, 3, 4), {"interp_method": "bilinear"}, "interp_method"),
        (ascend.nearest_interp, (1, 2, 3, 4), {"align_mode": 2}, "align_mode"),
        (ascend.nearest_interp, (1, 2, 3, 4, 16), {"data_format": "NCDHW"}, "data_format"),
    ],
)
def test_bad_arguments_are_named(function, shape, arguments, word):
    with pytest.raises((TypeError, ValueError), match=word):
        function(torch.zeros(shape), **arguments)
