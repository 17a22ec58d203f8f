"""Runs a command with the CPU standing in for a GPU. It needs a build with the CUDA kernels.

Usage: python tests/cuda/stand_in/run.py COMMAND...

A few tests fail only here: those that need Inductor or cuDNN, torch's error for too large an
output, or an `out` that overlaps the input.

These variables change it:
  STAND_IN_DEVICES                 The number of GPUs, if not 1.
  STAND_IN_LOADING_ERROR_<device>  The cudaError with which our kernels fail to load there.
  STAND_IN_FAULTY_LAUNCH           The launch, from 1, that leaves a sticky error.
  STAND_IN_MAJOR                   The compute capability, if not 9.
"""

import os
import runpy
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
# torch opens the driver by this name, and finds that it is loaded already.
RUNTIME = ROOT / "build/stand_in/libcuda.so.1"


def build_runtime():
    source = HERE / "runtime.cpp"
    if RUNTIME.exists() and RUNTIME.stat().st_mtime > source.stat().st_mtime:
        return
    toolkit = runpy.run_path(f"{ROOT}/cuda_toolkit.py")["find_toolkit"]()
    flags = ["-std=c++20", "-shared", "-fPIC", f"-Wl,-soname,{RUNTIME.name}"]
    flags += [f"-I{folder}" for folder in toolkit.include_dirs]
    RUNTIME.parent.mkdir(parents=True, exist_ok=True)
    unfinished = RUNTIME.with_name(str(os.getpid()))  # Parallel tests may all be building it.
    subprocess.run(["c++", *flags, source, "-o", unfinished], check=True)
    unfinished.replace(RUNTIME)


if __name__ == "__main__":
    build_runtime()
    additions = {"LD_PRELOAD": RUNTIME, "PYTHONPATH": HERE, "PATH": HERE / "bin"}
    for name, first in additions.items():
        os.environ[name] = os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
    os.execvp(sys.argv[1], sys.argv[1:])
