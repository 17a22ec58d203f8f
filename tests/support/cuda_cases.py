"""The self-check's calls, which reach every variant of the CUDA kernels, as cases."""

from interp_ext._cuda.variant_calls import CALLS
from support.cases import Case
from support.checks import check_case_forward, check_case_gradient

VARIANT_CASES = [Case(*call) for call in CALLS]


def check_case(case, device):
    check_case_forward(case, device)
    if case.dtype.is_floating_point:
        check_case_gradient(case, device)
