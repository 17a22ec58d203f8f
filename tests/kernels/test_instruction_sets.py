"""The kernels follow torch's choice of instruction set, and the others stay unloaded."""

import contextlib
import ctypes
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support.processes import call_in_new_process

from interp_ext import _native, interpolate, library_path

CAPABILITY = {"avx512": "avx512", "avx2": "avx2", "portable": "default"}


def engine_path(name):
    return Path(library_path()).with_name(f"libinterp_ext_cpu_{name}.so")


def resize_and_list_loaded_engines():
    output = interpolate(torch.tensor([[[0.0, 4.0]]]), size=4, mode="linear")
    loaded = []
    for name in CAPABILITY:
        with contextlib.suppress(OSError):
            ctypes.CDLL(engine_path(name), os.RTLD_NOLOAD)
            loaded.append(name)
    return output.flatten().tolist(), loaded


@pytest.mark.parametrize("name", _native.instruction_sets())
def test_aten_cpu_capability_selects_one_engine(name):
    # An inline function merged in from another engine could crash an older CPU.
    output, engines = call_in_new_process(
        resize_and_list_loaded_engines, ATEN_CPU_CAPABILITY=CAPABILITY[name]
    )
    assert engines == [name]
    assert output == [0, 1, 3, 4]


def test_the_portable_kernels_are_always_the_last_resort():
    assert _native.instruction_sets()[-1] == "portable"


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match="mmx"):
        _native.use_instruction_set("mmx")


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="reads x86 code with objdump"
)
@pytest.mark.parametrize("name", CAPABILITY)
def test_no_engine_needs_an_extension_that_torch_does_not_check_for(name):
    library = engine_path(name)
    code = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", library], text=True)
    used = set(re.findall(r":\t(\w+)", code))
    assert "mov" in used
    assert not used & {"andn", "bextr", "blsi", "blsmsk", "blsr", "lzcnt", "movbe"}
    assert not used & {"bzhi", "mulx", "pdep", "pext", "rorx", "sarx", "shlx", "shrx"}
