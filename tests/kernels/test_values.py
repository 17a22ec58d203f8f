"""Every case against the float64 reference, on every instruction set."""

import pytest
from support.cases import CASES, differentiable
from support.checks import check_case_forward, check_case_gradient


@pytest.mark.parametrize("case", CASES, ids=str)
def test_forward(case, device):
    check_case_forward(case, device)


@pytest.mark.parametrize("case", differentiable(CASES), ids=str)
def test_gradient(case, device):
    check_case_gradient(case, device)
