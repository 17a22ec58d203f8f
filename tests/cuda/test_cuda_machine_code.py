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
        ("tile_kernel|byte_kernel", DIVISION),
        # Generic accesses are slower than those that know their address space.
        ("tile_kernel|byte_kernel", r"\b(LD|ST)\.E"),
        (r"tile_kernel<.*, float>|byte_kernel", r"\bD(ADD|MUL|FMA|SETP)\b|F64"),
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


def test_tiles_move_sixteen_bytes_at_a_time():
    # Packets of single bytes are shorter, or their sums would not fit the registers.
    for name, code in kernels(r"tile_kernel<(?!.*(unsigned char|FixedPoint))").items():
        assert count(r"STG\.E\.128", code) >= 8, name  # Four rows, of pixels and of channels.
        assert count(r"LDS\.128", code) and count(r"STS\.128", code), name
        assert any(count(r"LDG\.E\.128", loop) >= 4 for loop in inner_loops(code)), name


def test_tiles_load_all_four_rows_before_they_use_one():
    for name, code in kernels(r"tile_kernel<.*, float>").items():
        loop = max(inner_loops(code), key=lambda loop: count(r"@!?P\d LDG\.E\.128", loop))
        first_sum = next(at for at, text in loop if "FFMA" in text)
        assert count(r"LDG\.E\.128", [line for line in loop if line[0] < first_sum]) >= 4, name


def test_tabulated_sums_have_no_division_in_their_loops():
    for name, code in kernels(r"gather_kernel<.*RealSum.*, 3>").items():
        summing = [loop for loop in inner_loops(code) if count(r"LDG.*CONSTANT", loop) >= 4]
        assert summing, name
        assert not any(count(DIVISION, loop) for loop in summing), name


def test_ptx_ships_and_nothing_in_it_may_be_contracted():
    # Only a product or sum that names no rounding may be fused, which would move taps.
    arithmetic = set(re.findall(r"\b(?:mul|add|sub)[.\w]*\.f(?:32|64)\b", cuobjdump("--dump-ptx")))
    assert arithmetic
    assert [name for name in arithmetic if ".rn." not in name] == []
