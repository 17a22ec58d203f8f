"""Every case against the float64 reference, on every instruction set."""

import math

import pytest
from support import emulation
from support.cases import CASES, differentiable
from support.checks import check_case_forward, check_case_gradient

# The large cases are sized for the CPU's tiles and segments. The emulated device is slow, and has
# several tiles in the small ones too, so it takes every fifth: some of each method and dtype.
if emulation.LIBRARY:
    large = [x for x in CASES if max(math.prod(x.shape), math.prod(x.output_shape)) > 100_000]
    left_out = set(large) - set(large[::5])
    CASES = [case for case in CASES if case not in left_out]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_forward(case, device):
    check_case_forward(case, device)


@pytest.mark.parametrize("case", differentiable(CASES), ids=str)
def test_gradient(case, device):
    check_case_gradient(case, device)
