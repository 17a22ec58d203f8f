"""The shared library works by itself: from C++ without Python, and by `load_library`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import pages

from interp_ext import library_path

pytestmark = pytest.mark.torch_internals


def test_the_documented_program_runs_an_aotinductor_package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    exported = pages.run_examples("cpp.md")
    assert "interp_ext.resize" in str(exported["program"].graph)
    Path("run_model.cpp").write_text(*pages.code_blocks("cpp.md", "cpp"))
    printed = subprocess.check_output(["sh", "-ec", *pages.code_blocks("cpp.md", "sh")], text=True)

    expected = exported["model"](torch.arange(60.0).view(1, 3, 4, 5))
    assert json.loads(printed) == pytest.approx(expected.flatten().tolist(), abs=1e-3)


LOAD_AND_RESIZE = """
import sys, torch
torch.ops.load_library(sys.argv[1])
x = torch.tensor([0.0, 4.0], requires_grad=True)
y = torch.ops.interp_ext.resize(x, [0], [4])
y.sum().backward()
print(y.tolist(), x.grad.tolist(), "interp_ext" in sys.modules)
"""


def load_and_resize(library):
    command = [sys.executable, "-c", LOAD_AND_RESIZE, library]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_copy_loads_anywhere_and_says_when_its_kernels_are_missing(tmp_path):
    library = shutil.copy(library_path(), tmp_path)
    assert (
        "RuntimeError: interp_ext could not load its CPU kernels" in load_and_resize(library).stderr
    )
    for engine in Path(library_path()).parent.glob("libinterp_ext_cpu_*.so"):
        shutil.copy(engine, tmp_path)
    assert load_and_resize(library).stdout == "[0.0, 1.0, 3.0, 4.0] [2.0, 2.0] False\n"
