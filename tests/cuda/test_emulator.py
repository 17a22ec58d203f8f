"""The emulated device proves something: it reaches every variant, and it catches planted faults."""

import os
import re
import tempfile
from pathlib import Path

import pytest
import torch
from support import emulation
from support.cuda_cases import VARIANT_CASES, check_case

from interp_ext import interpolate

pytestmark = pytest.mark.skipif(not emulation.LIBRARY, reason="needs `make emulate`")

ROOT = Path(__file__).parents[2]
BARRIERS = [
    f"{path.relative_to(ROOT)}:{number}"
    for path in sorted(ROOT.glob("csrc/cuda/**/*.cu*"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if "__syncthreads" in line
]


def expected_variants(kernel):
    """Those that emulator/engine.cpp tells apart, as far as the planner can choose them."""
    if "tile_kernel" in kernel:
        return {"from scattered", "from packets", "to scattered", "to pixels", "to channels"}
    if "byte_kernel" in kernel:
        return {"from bytes", "from words", "to bytes", "to words"}
    if "gather_kernel" not in kernel:
        return {"launched"}
    long_sum = re.search(r"(float|short), double>", kernel)
    # Fixed point needs a survey first, and a long sum's weights don't fit in shared memory.
    may_fill = ", 3>" in kernel and "FixedPoint" not in kernel and not long_sum
    fillings = {"fills none", "fills tables"} if may_fill else {"fills none"}
    if "CopySum" in kernel:
        return fillings | {"no team"}
    return fillings | ({"block team"} if long_sum else {"no team", "warp team", "block team"})


def check_variant_cases():
    with emulation.on_every_route():
        for case in VARIANT_CASES:
            check_case(case, "cpu")


def test_every_variant_of_every_kernel_is_reached():
    emulation.take_reached_variants()
    check_variant_cases()
    reached, kernels = emulation.take_reached_variants(), emulation.kernels()
    assert reached.keys() <= kernels.keys()
    missed = {name: expected_variants(name) - reached[at] for at, name in kernels.items()}
    assert {name: variants for name, variants in missed.items() if variants} == {}


def complaint_of(check):
    """What `check` fails with in a process of its own, which a sanitizer may end. "" if nothing."""
    with tempfile.TemporaryFile("w+") as log:
        if (child := os.fork()) == 0:
            try:
                torch.set_num_threads(1)  # The parent's OpenMP threads did not come along.
                os.dup2(log.fileno(), 2)
                check()
            except (AssertionError, RuntimeError) as error:
                os.write(2, repr(error).encode())
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        log.seek(0)
        return log.read()


def complaint_with(**faults):
    return complaint_of(lambda: (emulation.plant_faults(**faults), check_variant_cases()))


@pytest.mark.parametrize("barrier", BARRIERS)
def test_a_missing_barrier_is_caught(barrier):
    assert re.search(
        "are not (close|equal)|Sanitizer|runtime error", complaint_with(skipped_barrier=barrier)
    )


def test_an_overrun_of_shared_memory_is_caught():
    assert "AddressSanitizer: use-after-poison" in complaint_with(extra_shared_bytes=-16)


def test_too_much_shared_memory_is_refused():
    assert "beyond the device's limits" in complaint_with(extra_shared_bytes=48 << 10)


def test_a_misaligned_packet_is_caught():
    assert "misaligned address" in complaint_with(workspace_shift=8)


@pytest.mark.parametrize("route", emulation.routes)
@pytest.mark.parametrize("missing_bytes", [0, 4])
def test_an_overrun_of_the_input_is_caught(missing_bytes, route):
    x = torch.zeros(1, 2, 8, 16)
    x.untyped_storage().resize_(x.nbytes - missing_bytes)
    emulation.use_route(route)
    complaint = complaint_of(lambda: interpolate(x, size=(12, 32), mode="bilinear"))
    assert "AddressSanitizer" in complaint if missing_bytes else complaint == ""
