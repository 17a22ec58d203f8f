"""The samples that torch tests its own `interpolate` with."""

import pytest
import torch
import torch.nn.functional as F
from support.cases import DTYPES
from support.checks import check_forward
from support.oracles import reference
from support.tensors import random_values

from interp_ext import interpolate

MODES = ("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area")


def samples(mode, dtype, device):
    """Each input with its keywords. The values are ours, in the range that tolerances assume."""
    # Imported late: it takes seconds, and collecting the other tests should not.
    from torch.testing._internal.common_methods_invocations import op_db

    (op,) = (op for op in op_db if op.full_name == f"nn.functional.interpolate.{mode}")
    found = list(op.reference_inputs(device, dtype))
    assert found
    for sample in found:
        x = sample.input.copy_(random_values(sample.input.shape, dtype))
        yield x, dict(zip(["size"], sample.args, strict=False)) | sample.kwargs


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("mode", MODES)
def test_samples_match_the_reference(mode, dtype, device):
    for x, arguments in samples(mode, dtype, device):
        axes = reference.interpolate_axes(x, **arguments)
        check_forward(lambda x, arguments=arguments: interpolate(x, **arguments), x, axes)


@pytest.mark.parametrize("mode", MODES)
def test_samples_match_torch_forward_and_backward(mode, device):
    for x, arguments in samples(mode, torch.float64, device):
        ours, theirs = x.requires_grad_(), x.detach().cpu().requires_grad_()
        actual, expected = interpolate(ours, **arguments), F.interpolate(theirs, **arguments)
        torch.testing.assert_close(actual.cpu(), expected)

        gradient = random_values(expected.shape, torch.float64)
        actual.backward(gradient.to(device))
        expected.backward(gradient)
        torch.testing.assert_close(ours.grad.cpu(), theirs.grad)
