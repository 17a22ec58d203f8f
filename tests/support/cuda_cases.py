"""The self-check's calls, which reach every variant of the CUDA kernels, as cases."""

import torch

from interp_ext import _native
from interp_ext._cuda import variant_check
from interp_ext._cuda.variant_calls import CALLS
from support import emulation
from support.cases import Case
from support.checks import check_case_forward, check_case_gradient

VARIANT_CASES = [Case(*call) for call in CALLS]


def check_case(case, device):
    check_case_forward(case, device)
    if case.dtype.is_floating_point:
        check_case_gradient(case, device)


def check_fused_calls(device, controls):
    """Runs the fused part of the self-check. Returns the variants that it reached."""
    _native.use_instruction_set(_native.instruction_sets()[0])
    trials = variant_check.solve_on_cpu(calls=())
    if emulation.LIBRARY:
        emulation.use_route("fastest")
    faults, reached = variant_check.repeat_on(torch.device(device), trials, controls)
    assert not faults, f"the results are not close: {faults}"
    return reached
