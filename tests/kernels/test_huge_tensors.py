"""More than 2^31 elements, where a 32-bit offset or index would wrap.

The data is uint8, and inputs are left uninitialised but for what is read, so that few pages are
ever touched.
"""

import pytest
import torch
from support.checks import assert_same_bits
from support.tensors import random_tensor

from interp_ext import interpolate

PAST_INT32 = 2**31 + 2**21


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_output_of_many_planes(mode, device):
    planes = PAST_INT32 // 2**20
    x = random_tensor((planes, 1, 4, 1024), torch.uint8, device=device)
    output = interpolate(x, size=1024, mode=mode)
    assert output.numel() > 2**31
    # The planes on either side of the 2^31st element, and both ends.
    chosen = [0, 2047, 2048, planes - 1]
    assert_same_bits(output[chosen], interpolate(x[chosen], size=1024, mode=mode))


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "area"])
@pytest.mark.parametrize("far_dim", [0, 1, 2, 3])
def test_input_with_far_apart_elements(far_dim, mode, device):
    small = random_tensor((3, 3, 3, 3), torch.uint8, device=device)
    strides = list(small.stride())
    strides[far_dim] = PAST_INT32 // 2
    spread = torch.empty_strided(small.shape, strides, dtype=torch.uint8, device=device)
    spread.copy_(small)
    assert_same_bits(interpolate(spread, size=5, mode=mode), interpolate(small, size=5, mode=mode))


def test_input_with_one_long_axis(device):
    inputs, outputs = PAST_INT32 * 3 // 2 + 1, 101
    x = torch.empty(1, 1, inputs, dtype=torch.uint8, device=device)
    expected = torch.arange(1, outputs + 1, dtype=torch.uint8, device=device).view(1, 1, -1)
    x[..., torch.arange(outputs) * inputs // outputs] = expected
    assert_same_bits(interpolate(x, size=outputs), expected)


def test_output_with_one_long_axis(device):
    inputs, outputs = 251, PAST_INT32 + 1
    ramp = torch.arange(inputs, dtype=torch.uint8, device=device)
    output = interpolate(ramp.view(1, 1, -1), size=outputs).flatten()
    first = -(-torch.arange(inputs) * outputs // inputs)
    last = torch.cat([first[1:], torch.tensor([outputs])]) - 1
    assert_same_bits(output[first], ramp)
    assert_same_bits(output[last], ramp)
