"""Caffe2's `UpsampleNearest` and its gradient."""

import pytest
import torch
from support.backends import check_against
from support.checks import assert_matches
from support.tensors import random_tensor

from interp_ext.compat import caffe2


# At 41, an index worked out in float32 would be wrong.
@pytest.mark.parametrize("scale", [1, 2, 3, 41])
@pytest.mark.parametrize("shape", [(3, 2, 5), (2, 3, 4, 2)], ids=str)
def test_pixels_are_repeated_and_gradients_summed_by_block(shape, scale, device):
    x = random_tensor(shape, device=device)
    check_against(
        lambda x: caffe2.upsample_nearest(x, scale),
        lambda x: x.repeat_interleave(scale, -1).repeat_interleave(scale, -2),
        x,
    )
    blocks = random_tensor((*shape[:-1], scale, shape[-1], scale), device=device)
    dy = blocks.flatten(-2).flatten(-3, -2)
    expected = blocks.double().sum((-3, -1))
    assert_matches(caffe2.upsample_nearest_gradient(x, dy, scale), expected, scale**2)


@pytest.mark.parametrize(
    ("shape", "scale", "word"),
    [
        ((4, 4), 2, "x must"),
        ((1,) * 5, 2, "x must"),
        ((1, 4, 4), 0, "scale"),
        ((1, 4, 4), 1.5, "scale"),
    ],
)
def test_bad_arguments_are_named(shape, scale, word):
    with pytest.raises((TypeError, ValueError), match=word):
        caffe2.upsample_nearest(torch.zeros(shape), scale)


def test_a_gradient_of_another_shape_is_refused():
    with pytest.raises(ValueError, match="dy"):
        caffe2.upsample_nearest_gradient(torch.zeros(1, 2, 2), torch.zeros(1, 4, 5))
