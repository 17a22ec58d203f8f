"""The emulated device proves something: it reaches every variant, and it catches planted faults."""

import os
import re
import tempfile
from functools import partial
from pathlib import Path

import pytest
import torch
from support import emulation
from support.cuda_cases import VARIANT_CASES, check_case, check_fused_calls, check_preprocess_calls

from interp_ext import _native, interpolate
from interp_ext._cuda import variant_check

pytestmark = pytest.mark.skipif(not emulation.LIBRARY, reason="needs `make emulate`")

ROOT = Path(__file__).parents[2]
BARRIERS = [
    f"{path.relative_to(ROOT)}:{number}"
    for path in sorted(ROOT.glob("csrc/cuda/**/*.cu*"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if "__syncthreads" in line
]


def check_variant_cases():
    with emulation.on_every_route():
        for case in VARIANT_CASES:
            check_case(case, "cpu")


def test_the_self_check_reaches_every_variant_of_every_kernel():
    _native.use_instruction_set(_native.instruction_sets()[0])
    trials = variant_check.solve_on_cpu()
    emulation.use_route("fastest", emulation.DEVICES["T4"])  # The GPU must make no difference.
    outcome = variant_check.repeat_on(torch.device("cpu"), trials, emulation.controls())
    assert outcome.faults == []
    assert sorted(outcome.reached) == sorted(emulation.all_variants())


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (0, "^$"),
        (209, "no code for this GPU"),
        (500, "no code for this GPU"),
        (200, "too old to read"),
        (222, "driver is too old"),
        (223, "compiler is unavailable"),
        (700, "^throws"),
    ],
)
def test_the_reason_that_kernels_cannot_run_is_told(error, reason):
    emulation.plant_faults(loading_error=error)
    try:
        assert re.search(reason, emulation.library().refusal().decode())
    finally:
        emulation.plant_faults()


@pytest.mark.parametrize(
    ("values", "complaint"),
    [({"tiles": 1}, "no constant tiles"), ({"load_cycles": 0}, "from 1 to")],
)
def test_a_bad_constant_is_refused(values, complaint):
    with pytest.raises(ValueError, match=complaint), emulation.tuned(**values):
        pass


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


def complaint_with(check=check_variant_cases, **faults):
    return complaint_of(lambda: (emulation.plant_faults(**faults), check()))


@pytest.mark.parametrize("barrier", BARRIERS)
def test_a_missing_barrier_is_caught(barrier):
    own = {"fused": check_fused_calls, "preprocess": check_preprocess_calls}
    calls = own.get(Path(barrier).parent.name)
    check = partial(calls, "cpu", emulation.controls()) if calls else check_variant_cases
    complaint = complaint_with(check, skipped_barrier=barrier)
    assert re.search("are not (close|equal)|Sanitizer|runtime error", complaint)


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
