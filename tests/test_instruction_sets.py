"""The kernels follow torch's choice of instruction set, and the others stay unloaded."""

import importlib.util
import platform
import re
import subprocess
import sys

import pytest
import torch
from support.processes import call_in_new_process

from interp_ext import _native, interpolate

CAPABILITY = {"avx512": "avx512", "avx2": "avx2", "portable": "default"}


def resize_and_list_kernel_modules():
    output = interpolate(torch.tensor([[[0.0, 4.0]]]), size=4, mode="linear")
    modules = [name for name in sys.modules if name.startswith("interp_ext._cpu_")]
    return output.flatten().tolist(), modules


@pytest.mark.parametrize("name", _native.instruction_sets())
def test_aten_cpu_capability_selects_one_module(name):
    # An inline function merged in from another module could crash an older CPU.
    output, modules = call_in_new_process(
        resize_and_list_kernel_modules, ATEN_CPU_CAPABILITY=CAPABILITY[name]
    )
    assert modules == [f"interp_ext._cpu_{name}"]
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
    library = importlib.util.find_spec(f"interp_ext._cpu_{name}").origin
    code = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", library], text=True)
    used = set(re.findall(r":\t(\w+)", code))
    assert "mov" in used
    assert not used & {"andn", "bextr", "blsi", "blsmsk", "blsr", "lzcnt", "movbe"}
    assert not used & {"bzhi", "mulx", "pdep", "pext", "rorx", "sarx", "shlx", "shrx"}
