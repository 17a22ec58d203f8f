"""Memory beyond the output is tables and a few rows, never an image."""

import ctypes
import os
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
from support.cases import Case
from support.checks import resizer
from support.processes import call_in_new_process

from interp_ext import _native, empty_cache, interpolate, resize

memory = pytest.importorskip("benchmarks.memory", reason="run python -m pytest in the checkout")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

MEGABYTE = 2**20
ALLOWANCE = 8 * MEGABYTE
# Freed temporaries go straight back to the system. In malloc's heap they would leave holes, whose
# total differs from run to run.
WITHOUT_HOLES = {"MALLOC_MMAP_THRESHOLD_": "131072"}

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
    line = torch.zeros(1, 9, 999)  # With fewer lines, a size gets no plan the first time.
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


def test_smaller_outputs_share_the_kept_block_and_leave_it_whole():
    def filled(value, megabytes):
        return interpolate(torch.full((1, 1, 1, 1), value), size=(megabytes, 2**18))

    empty_cache()
    start = filled(0.0, 120).data_ptr()
    first, second, third = filled(1.0, 40), filled(2.0, 34), filled(3.0, 46)
    assert [x.data_ptr() - start for x in (first, second, third)] == [0, 40 << 20, 74 << 20]
    del second
    again = filled(4.0, 32)
    assert [x.aminmax() for x in (first, again, third)] == [(1, 1), (4, 4), (3, 3)]
    del again, third, first
    assert filled(5.0, 120).data_ptr() == start
    empty_cache()


def resident_bytes():
    ctypes.CDLL(None).malloc_trim(0)
    return memory.status_bytes("VmRSS")


def fork():
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)


def release_a_large_output_in_each_way():
    x = torch.ones(1, 1, 8, 8)
    interpolate(x, size=300)
    before, kept = resident_bytes(), {}
    for release in (empty_cache, fork):
        interpolate(x, size=8000)
        assert resident_bytes() - before > 60 * MEGABYTE
        release()
        kept[release.__name__] = resident_bytes() - before
    output = interpolate(x, size=8000)
    fork()
    del output
    kept["freed after a fork"] = resident_bytes() - before
    return kept


def test_the_kept_output_is_released_by_empty_cache_and_by_a_fork():
    kept = call_in_new_process(release_a_large_output_in_each_way)
    assert {name: size for name, size in kept.items() if size > ALLOWANCE} == {}


def fill_the_cache_of_plans():
    """What stays resident after each kind of call at several sizes, and after `empty_cache`."""
    torch.set_num_threads(1)
    warm_up = torch.ones(1, 1, 8, 8, requires_grad=True)
    _gradient(interpolate(warm_up, 9), warm_up, torch.ones(1, 1, 9, 9))
    kept = {}
    for case in [
        Case((1, 7, 2, 30_000), (2, 340_000), "linear", layout="channels_last"),
        Case((1, 7, 2, 30_000), (2, 90_000), "linear", layout="channels_last"),
        Case((1, 15, 1, 70_000), (1, 130_000), "nearest", torch.uint8, "channels_last"),
        Case((1, 3, 2, 30_000), (2, 300_000), "cubic", torch.uint8, "channels_last"),
        Case((1, 9, 1, 480_000), (1, 1_500), "linear"),
    ]:
        x = case.input().requires_grad_(case.dtype.is_floating_point)
        before = resident_bytes()
        for size in range(case.target[1], case.target[1] + 8):
            output = resizer(replace(case, target=(case.target[0], size)))(x)
            if x.requires_grad:
                _gradient(output, x, output.detach())
        del output
        interpolate(x[:, :1, :1, :1], (1, 2**27 // x.itemsize * 3))  # Too large to be kept.
        kept[str(case)] = [resident_bytes() - before]
        empty_cache()
        kept[str(case)].append(resident_bytes() - before)
    return kept


def test_plans_stay_within_the_documented_bound_whatever_the_channels():
    for name, (full, emptied) in call_in_new_process(fill_the_cache_of_plans).items():
        assert full < 32 * MEGABYTE + ALLOWANCE, name
        assert emptied < ALLOWANCE, name


def resize_four_axes():
    extra = {}
    for dtype in (torch.uint8, torch.bfloat16):
        for shape, size in [
            ((80, 80, 80, 80), (10, 10, 10, 10)),
            ((10, 10, 10, 10), (80, 80, 80, 80)),
            ((2, 250, 250, 250), (3, 10, 10, 10)),
        ]:
            call = partial(resize, torch.ones(shape, dtype=dtype), size)
            extra[f"{dtype} {shape}"] = memory.peak_beyond_result(call)
    return extra


def test_four_axes_make_no_float_copy_of_the_input_or_the_output():
    # A copy would be 120 MiB or more. What remains is a piece of it, and the sums half way.
    extra = call_in_new_process(resize_four_axes, **WITHOUT_HOLES)
    assert {name: size for name, size in extra.items() if size > ALLOWANCE} == {}


def differentiate_one_sample_by_torchs_ops():
    _native.use_cpu_engine(None)

    def gradient(length):
        x = torch.ones(length, requires_grad=True)
        return _gradient(resize(x, length, region=[(0.5, 0.5)]), x, torch.ones(length))

    gradient(10)
    assert gradient(100_000)[49_998:50_002].tolist() == [0, 50_000, 50_000, 0]
    return memory.peak_beyond_result(partial(gradient, 100_000))


def test_the_path_for_other_devices_needs_no_dense_matrix():
    extra = call_in_new_process(differentiate_one_sample_by_torchs_ops, **WITHOUT_HOLES)
    assert extra < 4 * ALLOWANCE
