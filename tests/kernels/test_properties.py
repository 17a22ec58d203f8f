"""Properties over random shapes, ratios, dtypes and layouts."""

import dataclasses

import torch
from hypothesis import given
from support.cases import FLOAT_DTYPES
from support.checks import (
    assert_matches,
    assert_same_bits,
    check_case_forward,
    check_case_gradient,
    input_gradient,
    resizer,
)
from support.strategies import cases


@given(case=cases())
def test_forward_matches_the_reference(case, device):
    check_case_forward(case, device)


@given(case=cases(FLOAT_DTYPES))
def test_gradient_matches_the_reference(case, device):
    check_case_gradient(case, device)


@given(case=cases([torch.float64]))
def test_adjoint_identity(case, device):
    """<W x, y> = <x, W^T y>, which needs no reference."""
    x, y = case.input(device), case.output_gradient(device)
    left = (resizer(case)(x) * y).sum()
    right = (x * input_gradient(resizer(case), x, y)).sum()
    torch.testing.assert_close(left, right, rtol=1e-12, atol=1e-12)


@given(case=cases(FLOAT_DTYPES))
def test_a_constant_stays_constant(case, device):
    x = torch.full(case.shape, 0.75, dtype=case.dtype, device=device)
    assert_matches(resizer(case)(x), torch.full(case.output_shape, 0.75))


@given(case=cases())
def test_the_same_size_is_a_copy(case, device):
    x = case.input(device)
    output = resizer(dataclasses.replace(case, target=case.shape[2:]))(x)
    assert_same_bits(output, x)
    assert output.untyped_storage().data_ptr() != x.untyped_storage().data_ptr()


@given(case=cases())
def test_the_input_is_left_alone(case, device):
    x = case.input(device)
    resizer(case)(x)
    assert_same_bits(x, case.input(device))
