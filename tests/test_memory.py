"""Memory beyond the output is tables and a few rows, never an image."""

import ctypes
import sys
from functools import partial

import pytest
import torch
from support.cases import Case
from support.checks import resizer
from support.processes import call_in_new_process

from interp_ext import interpolate

memory = pytest.importorskip("benchmarks.memory", reason="run python -m pytest in the checkout")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

MEGABYTE = 2**20
ALLOWANCE = 8 * MEGABYTE

# A dense copy, a float32 copy or a half-resized image would be over the allowance.
CASES = [
    Case((1, 1, 2000, 2000), (3000, 3000), "cubic"),
    Case((1, 3, 3000, 3000), (2000, 2500), "lanczos", torch.uint8, "channels_last"),
    Case((1, 3, 3000, 3000), (1000, 2500), "area", torch.uint8),
    Case((1, 64, 400, 400), (300, 500), "linear", torch.bfloat16, "channels_last"),
    Case((1, 1, 3000, 3000), (2000, 2500), "linear_aa", layout="every_other"),
    Case((1, 8, 1000, 1000), (1100, 1100), "linear", layout="expanded_channels"),
    Case((1, 1, 200, 150, 150), (250, 200, 200), "linear"),
    Case((1, 1, 18_000_000), (1_500_000,), "nearest"),
    Case((1, 1, 500, 2, 2), (2, 300, 300), "linear_aa", torch.uint8),
]


def _gradient(output, x, output_gradient):
    return torch.autograd.grad(output, x, output_gradient)[0]


def _resize_to_each(x, sizes):
    for size in sizes:
        output = interpolate(x, size=size, mode="cubic")
    return output


def measure():
    torch.set_num_threads(2)
    warm_up = torch.zeros(1, 3, 300, 300, requires_grad=True)
    _gradient(interpolate(warm_up, size=500, mode="bicubic"), warm_up, torch.ones(1, 3, 500, 500))

    extra = {}
    for case in CASES:
        x = case.input().requires_grad_(case.dtype.is_floating_point)
        extra[f"{case} forward"] = memory.peak_beyond_result(partial(resizer(case), x))
        if x.requires_grad:
            backward = partial(_gradient, resizer(case)(x), x, case.output_gradient())
            extra[f"{case} backward"] = memory.peak_beyond_result(backward)

    # Once a cache of tables is full, new sizes must not grow it.
    line = torch.zeros(1, 1, 999)
    _resize_to_each(line, range(3000, 4000, 2))
    extra["new sizes"] = memory.peak_beyond_result(
        partial(_resize_to_each, line, range(3001, 4000, 2))
    )
    return extra


def test_extra_memory_is_small():
    extra = call_in_new_process(measure)
    assert {name: size // MEGABYTE for name, size in extra.items() if size > ALLOWANCE} == {}


def hold_and_free_large_outputs():
    x = torch.ones(1, 1, 8, 8)
    interpolate(x, size=8)
    before = memory.status_bytes("VmRSS")
    held = [interpolate(x * value, size=3000) for value in range(4)]
    del held[1]
    held.append(interpolate(x * 4, size=3000))
    values = [[output.min().item(), output.max().item()] for output in held]
    del held
    ctypes.CDLL(None).malloc_trim(0)
    return values, memory.status_bytes("VmRSS") - before


def test_only_one_freed_output_is_kept_and_never_a_live_one():
    values, kept = call_in_new_process(hold_and_free_large_outputs)
    assert values == [[0, 0], [2, 2], [3, 3], [4, 4]]
    assert kept < 3000 * 3000 * 4 + ALLOWANCE
