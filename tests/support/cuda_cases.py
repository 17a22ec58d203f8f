"""The self-check's calls, which reach every variant of the CUDA kernels, as cases."""

from functools import partial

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


def _check_calls(kind, device, controls):
    """Runs the self-check's calls of that kind. Returns the variants that they reached."""
    _native.use_instruction_set(_native.instruction_sets()[0])
    trials = [x for x in variant_check.solve_on_cpu(calls=()) if isinstance(x.call, kind)]
    if emulation.LIBRARY:
        emulation.use_route("fastest")
    faults, reached = variant_check.repeat_on(torch.device(device), trials, controls)
    assert not faults, f"the results are not close: {faults}"
    return reached


check_fused_calls = partial(_check_calls, variant_check.FusedCall)
check_preprocess_calls = partial(_check_calls, variant_check.PreprocessCall)
