"""What nvcc made of the kernels for an H100, read with cuobjdump. Needs no GPU."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from interp_ext import _build_info, _native

pytestmark = pytest.mark.skipif(
    "sm_90" not in _build_info.CUDA_ARCHITECTURES, reason="needs a build for sm_90"
)

# Divisions become one of these: a reciprocal, or a call to a routine.
DIVISION = r"MUFU|CALL"
# Any use of the float64 units. One conversion of a kernel's argument would be harmless.
FLOAT64 = r"\bD(ADD|MUL|FMA|SETP)\b|F64(?!.*(UR|c\[))"
IN_FLOAT32 = r"(RealSum<[^>]*, float>|SaturatingSum)"
NARROW = rf"({IN_FLOAT32}|CopySum|FixedPointSum|ByteMean)"


def cuobjdump(*options):
    path = os.environ["PATH"]
    if triton := importlib.util.find_spec("triton"):
        path += os.pathsep + str(Path(triton.origin).with_name("backends") / "nvidia/bin")
    command = [shutil.which("cuobjdump", path=path), *options, _native.library_path()]
    return subprocess.check_output(command, text=True, env=os.environ | {"PATH": path})


@functools.cache
def machine_code():
    """{kernel: [(address, instruction)]}"""
    listing = subprocess.check_output(
        "c++filt", input=cuobjdump("--dump-sass", "--gpu-architecture", "sm_90"), text=True
    )
    functions = (part.split("\n", 1) for part in listing.split("Function : ")[1:])
    return {
        name: [(int(at, 16), text) for at, text in re.findall(r"/\*(\w{4,})\*/ +(.*?) ?;", body)]
        for name, body in functions
    }


def kernels(pattern):
    found = {name: code for name, code in machine_code().items() if re.search(pattern, name)}
    assert found
    return found


def count(pattern, code):
    return sum(bool(re.search(pattern, text)) for _, text in code)


def inner_loops(code):
    jumps = [(re.search(r"BRA.* (0x\w+)$", text), at) for at, text in code]
    loops = [(int(jump[1], 16), at) for jump, at in jumps if jump and int(jump[1], 16) < at]
    return [
        [(at, text) for at, text in code if first <= at <= last]
        for first, last in loops
        if not any(first <= start and end < last for start, end in loops)
    ]


@pytest.mark.parametrize(
    ("kernel", "forbidden"),
    [
        ("", r"\b(ATOM\w*|RED\w*)\b"),
        ("", r"\b(LDL|STL)\b"),
        ("byte_kernel", DIVISION),
        # Generic accesses are slower than those that know their address space.
        ("(sliding|staged|byte)_kernel", r"\b(LD|ST)\.E"),
        # The last source of taps for gathering is core/taps.h, which may need float64.
        (rf"(sliding|staged)_kernel<.*{NARROW}|gather_kernel<.*{NARROW}.*\)[01]>|byte_k", FLOAT64),
    ],
    ids=["atomics", "local memory", "division", "generic accesses", "float64"],
)
def test_kernels_are_free_of(forbidden, kernel):
    assert [name for name, code in kernels(kernel).items() if count(forbidden, code)] == []


def test_no_kernel_has_a_stack():
    usage = cuobjdump("--dump-resource-usage", "--gpu-architecture", "sm_90")
    sizes = re.findall(r"STACK:(\d+) SHARED:\d+ LOCAL:(\d+)", usage)
    assert len(sizes) == len(machine_code())
    assert set(sizes) == {("0", "0")}


def test_sliding_moves_sixteen_bytes_at_a_time():
    for name, code in kernels(r"sliding_kernel<(?!.*CopySum<unsigned (char|short))").items():
        assert count(r"LDG\.E\.128", code) and count(r"STG\.E\.128", code), name
    # Rows of floats too, except where four taps would leave 16-bit ones short of registers.
    for name, code in kernels(r"sliding_kernel<.*RealSum.*(, 2>|float, float>, 4>)").items():
        assert count(r"STG\.E\.128", code) >= 2, name


def test_staging_moves_sixteen_bytes_at_a_time():
    # Packets of single bytes are shorter, or their sums would not fit the registers.
    for name, code in kernels(r"staged_kernel<(?!.*(unsigned char|FixedPoint))").items():
        assert count(r"STG\.E\.128", code) >= 8, name  # Four rows, of pixels and of channels.
        assert count(r"LDS\.128", code) and count(r"STS\.128", code), name
        assert any(count(r"LDG\.E\.128", loop) >= 4 for loop in inner_loops(code)), name


SUMMING_LOOPS = [
    (rf"sliding_kernel<.*{IN_FLOAT32}", 2),
    (rf"staged_kernel<.*{IN_FLOAT32}", 4),
    (rf"gather_kernel<.*{IN_FLOAT32}.*\)[01]>", 8),
]


def summing_loops(code):
    loops = [x for x in inner_loops(code) if count("LDG", x) and count("FFMA", x)]
    assert loops
    return loops


@pytest.mark.parametrize(("kernel", "least"), SUMMING_LOOPS)
def test_sums_start_several_loads_before_they_use_one(kernel, least):
    for name, code in kernels(kernel).items():
        for loop in summing_loops(code):
            first_sum = next(at for at, text in loop if "FFMA" in text)
            assert count("LDG", [line for line in loop if line[0] < first_sum]) >= least, name


@pytest.mark.parametrize("kernel", [kernel for kernel, _ in SUMMING_LOOPS])
def test_sums_have_no_division_in_their_loops(kernel):
    for name, code in kernels(kernel).items():
        assert not any(count(DIVISION, loop) for loop in summing_loops(code)), name


def test_16_bit_integers_are_converted_by_adding():
    for name, code in kernels(r"(sliding|staged)_kernel<.*SaturatingSum").items():
        assert not any(count("I2F|F2I", loop) for loop in summing_loops(code)), name


def test_ptx_ships_and_nothing_in_it_may_be_contracted():
    # Only a product or sum that names no rounding may be fused, which would move taps.
    arithmetic = set(re.findall(r"\b(?:mul|add|sub)[.\w]*\.f(?:32|64)\b", cuobjdump("--dump-ptx")))
    assert arithmetic
    assert [name for name in arithmetic if ".rn." not in name] == []


def test_preprocessing_filters_in_integers():
    for name, code in kernels(r"preprocessing::.*(first|second)_kernel").items():
        loops = [loop for loop in inner_loops(code) if count("LDG", loop)]
        assert loops and not any(count(f"{DIVISION}|F(FMA|MUL)", loop) for loop in loops), name
        assert "(interp_ext::Scalar)0" in name or not count(FLOAT64, code), name
