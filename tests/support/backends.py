"""Every way that a resize can be computed here: by kernels, and by ordinary torch operations."""

import torch

from interp_ext import _native
from support.checks import assert_matches
from support.kernels import on_each_instruction_set
from support.tensors import random_tensor


def on_each_backend(device, compute):
    """{name: compute()}"""
    results = {}
    if torch.device(device).type == "cpu":
        # CPU tensors now go the way of a device that has no kernels.
        _native.use_cpu_engine(None)
        try:
            results["torch ops"] = compute()
        finally:
            on_each_instruction_set(device, lambda: None)  # Leaves the usual engine in place.
    return results | on_each_instruction_set(device, compute)


def check_against(function, model, x):
    """`function` has the values of the float64 `model`, and for floating data its gradient."""
    leaf = x.detach().cpu().double().requires_grad_()
    expected = model(leaf)
    for name, actual in on_each_backend(x.device, lambda: function(x)).items():
        assert (actual.dtype, actual.device, actual.shape) == (x.dtype, x.device, expected.shape)
        if x.is_floating_point():
            assert_matches(actual, expected.detach(), label=name)
        else:
            assert_rounds(actual, expected.detach().clamp(0, 255), label=name)
    if not x.is_floating_point():
        return
    gradient = random_tensor(expected.shape, x.dtype, device=x.device, seed=2)
    (wanted,) = torch.autograd.grad(expected, leaf, gradient.cpu().double())
    x = x.detach().requires_grad_()
    results = on_each_backend(x.device, lambda: torch.autograd.grad(function(x), x, gradient)[0])
    for name, actual in results.items():
        assert_matches(actual, wanted, max(1.0, wanted.abs().max().item()), label=name)


def assert_rounds(actual, expected, offset=0.5, label=None):
    """`actual` is floor(expected + offset), or the next up where that is within a float32 error."""
    actual, shifted = actual.cpu().double(), expected + offset
    assert (actual >= (shifted + 1e-9).floor()).all(), label
    assert (actual <= (shifted + 2**-9).floor()).all(), label
