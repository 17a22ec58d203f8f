"""Comparisons with the reference. Every tolerance that the kernels are held to is here."""

import torch

from interp_ext import interpolate
from support.cases import SATURATING_DTYPES
from support.kernels import on_each_instruction_set
from support.oracles import reference

# Relative to the size of the data. For float32 this is the default of torch's `assert_close`.
FLOAT32_TOLERANCE = 1e-5
FLOAT64_TOLERANCE = 1e-9
# In levels, for a float32 sum of 16-bit integers before it is rounded.
SATURATING_TOLERANCE = 0.25


def assert_matches(actual, expected, magnitude=1.0, label=None):
    """Integers must be equal; floats, the sum of data of that magnitude, rounded once.

    16-bit integers may also be compared with floats, which they must be once rounded and clamped.
    """
    actual = actual.detach().cpu()
    rtol = atol = 0.0
    if actual.is_floating_point():
        info = torch.finfo(actual.dtype)
        rtol = info.eps / 2
        summing = FLOAT64_TOLERANCE if actual.dtype == torch.float64 else FLOAT32_TOLERANCE
        atol = summing * magnitude + rtol * info.smallest_normal
        actual, expected = actual.double(), expected.double()
    elif actual.dtype in SATURATING_DTYPES and expected.is_floating_point():
        info = torch.iinfo(actual.dtype)
        atol = 0.5 + SATURATING_TOLERANCE
        actual, expected = actual.double(), expected.double().clamp(info.min, info.max)
    message = None if label is None else lambda text: f"{label}: {text}"
    torch.testing.assert_close(actual, expected.cpu(), rtol=rtol, atol=atol, msg=message)


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert torch.equal(_bytes_of(actual), _bytes_of(expected))


def input_gradient(function, x, output_gradient):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, output_gradient)[0]


def check_forward(function, x, axes):
    """`function(x)` is what `axes` describe, on every instruction set."""
    expected = reference.forward(x, axes)
    is_copy = all(axis.is_nearest for axis in axes.values())
    for name, actual in on_each_instruction_set(x.device, lambda: function(x)).items():
        assert (actual.dtype, actual.device) == (x.dtype, x.device)
        assert_matches(actual, expected, magnitude=0.0 if is_copy else 1.0, label=name)


def check_adjoint(function, gradient, axes):
    """`function(gradient)` is the transpose of what `axes` describe, on every instruction set."""
    expected = reference.adjoint(gradient, axes)
    # A gradient is a sum, not a mean: it grows and shrinks with the ratio.
    magnitude = max(expected.abs().max().item(), gradient.numel() / expected.numel())
    results = on_each_instruction_set(gradient.device, lambda: function(gradient))
    for name, actual in results.items():
        assert (actual.dtype, actual.device) == (gradient.dtype, gradient.device)
        assert_matches(actual, expected, magnitude, label=name)


def check_case_forward(case, device):
    x = case.input(device)
    check_forward(resizer(case), x, reference.interpolate_axes(x, **case.arguments))


def check_case_gradient(case, device):
    x = case.input(device).requires_grad_()
    output = resizer(case)(x)
    check_adjoint(
        lambda gradient: torch.autograd.grad(output, x, gradient, retain_graph=True)[0],
        case.output_gradient(device),
        reference.interpolate_axes(x, **case.arguments),
    )


def resizer(case, function=interpolate):
    """The case's call, as a function of the input alone."""
    return lambda x: function(x, **case.arguments)


def _bytes_of(tensor):
    dense = tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
    return dense.flatten().view(torch.uint8)
