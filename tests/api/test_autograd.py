"""Derivatives of every order and direction, and what the graph holds on to."""

import weakref

import pytest
import torch
import torch.nn.functional as F
from support.cases import MAIN_METHODS, METHODS, Case
from support.checks import assert_same_bits, input_gradient, resizer
from support.tensors import random_tensor
from torch.autograd import forward_ad

from interp_ext import interpolate

GEOMETRIES = (((1, 2, 5), (1.7,)), ((1, 1, 3, 5), (4, 2)), ((1, 1, 2, 3, 2), (3, 2, 2)))
BILINEAR = Case((1, 2, 3, 4), (5, 3), "linear", torch.float64)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_first_derivatives_match_finite_differences(geometry, method, device):
    case = Case(*geometry, method, torch.float64)
    x = case.input(device).requires_grad_()
    assert torch.autograd.gradcheck(resizer(case), x, check_forward_ad=True)


@pytest.mark.parametrize("method", MAIN_METHODS)
def test_second_derivatives_match_finite_differences(method, device):
    case = Case(*GEOMETRIES[1], method, torch.float64)
    x, gradient = case.input(device), case.output_gradient(device)
    assert torch.autograd.gradgradcheck(
        lambda x: resizer(case)(x).square(),
        x.requires_grad_(),
        gradient.requires_grad_(),
        check_fwd_over_rev=True,
    )


@pytest.mark.parametrize("requires_grad", [False, True])
def test_the_tangent_is_resized_like_the_input(requires_grad, device):
    x = BILINEAR.input(device).requires_grad_(requires_grad)
    tangent = random_tensor(x.shape, x.dtype, device=device, seed=3)
    with forward_ad.dual_level():
        output = forward_ad.unpack_dual(resizer(BILINEAR)(forward_ad.make_dual(x, tangent)))
    assert_same_bits(output.primal, resizer(BILINEAR)(x))
    assert_same_bits(output.tangent, resizer(BILINEAR)(tangent))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_hessian_is_torchs(device):
    def hessian(function):
        return torch.func.hessian(lambda x: resizer(BILINEAR, function)(x).sin().sum())

    x = BILINEAR.input(device)
    torch.testing.assert_close(hessian(interpolate)(x), hessian(F.interpolate)(x))


def test_nearest_differentiates_complex_data(device):
    x = random_tensor((1, 2, 3, 4), torch.complex128, device=device).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: interpolate(x, size=(5, 3)), x)


@pytest.mark.parametrize("method", MAIN_METHODS)
def test_backward_saves_no_tensor(method, device):
    case = Case((1, 2, 3, 4), (5, 3), method)
    leaf = case.input(device).requires_grad_()
    activation = leaf + 1
    storage = weakref.ref(activation.untyped_storage())
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda packed: packed):
        output = resizer(case)(activation)
    del activation
    assert output.grad_fn is not None
    assert not saved
    assert storage() is None


def test_input_and_output_may_be_changed_in_place_before_backward(device):
    leaf = BILINEAR.input(device).requires_grad_()
    activation = leaf.clone()
    output = resizer(BILINEAR)(activation)
    activation.zero_()
    output.mul_(2).backward(BILINEAR.output_gradient(device))
    expected = input_gradient(resizer(BILINEAR), leaf, 2 * BILINEAR.output_gradient(device))
    assert_same_bits(leaf.grad, expected)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_no_graph_is_recorded_when_gradients_are_off(context, device):
    x = BILINEAR.input(device).requires_grad_()
    with context():
        output = resizer(BILINEAR)(x)
    assert not output.requires_grad
    assert_same_bits(output, resizer(BILINEAR)(x))
