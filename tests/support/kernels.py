"""Runs one computation on every variant of a device's kernels."""

import contextlib

import torch

from interp_ext import _native
from support import emulation

# Two levels of cache, and cores for as many threads as any test asks for.
TYPICAL_MACHINE = 1 << 20, 24 << 20, 1024


def on_each_instruction_set(device, compute):
    """{name: compute()} for each instruction set of this CPU, or each route of a CUDA device."""
    if torch.device(device).type == "cuda":
        names, use = _native.CUDA_ROUTES, _native.use_cuda_route
    elif emulation.LIBRARY:
        names, use = emulation.routes, emulation.use_route
    else:
        names, use = _native.instruction_sets(), _native.use_instruction_set
    results = {}
    try:
        for name in names:
            use(name)
            results[name] = compute()
    finally:
        use(names[0])
    return results


@contextlib.contextmanager
def thread_count(count):
    original = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(original)
