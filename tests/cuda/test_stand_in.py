"""Runs what needs a GPU on the stand-in for one: the binding, the GPU's tests, and gpu-check."""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from interp_ext import _build_info

pytestmark = pytest.mark.skipif(
    "sm_90" not in _build_info.CUDA_ARCHITECTURES, reason="needs a build for sm_90"
)

ROOT = Path(__file__).parents[2]
PYTEST = ("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider")
DEVICE_TESTS = "tests/cuda/test_cuda_device.py"
FUSED_TESTS = "tests/cuda/test_cuda_fused_device.py"
OTHER_TESTS = ("tests/cuda/test_cuda_preprocess.py", "tests/cuda/stand_in/glue_checks.py")


def run_python(*arguments, **settings):
    """Its exit status and its output."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_XDIST")}
    environment["OMP_NUM_THREADS"] = "1"  # Idle threads would spin on other tests' cores.
    result = subprocess.run(
        [sys.executable, "tests/cuda/stand_in/run.py", sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=environment | {f"STAND_IN_{name}": str(n) for name, n in settings.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return result.returncode, result.stdout


def test_the_binding_passes_its_checks_and_the_tests_for_a_gpu():
    status, output = run_python(*PYTEST, DEVICE_TESTS, FUSED_TESTS, *OTHER_TESTS, DEVICES=8)
    assert status == 0, output
    assert re.search(r"\d+ passed, 1 skipped", output)  # It needs 16 GiB.


def test_tests_go_on_after_a_sticky_error():
    chosen = "current_stream and 1x3x8x8 or is_served"
    _, output = run_python(*PYTEST, "-n", 1, DEVICE_TESTS, "-k", chosen, FAULTY_LAUNCH=1)
    assert "illegal memory access" in output
    assert re.search(r"failed, 1 passed", output), output


def test_a_benchmark_goes_on_after_a_sticky_error(tmp_path):
    saved = tmp_path / "run.json"
    options = ["--device", "cuda", "--json", saved, "--seconds", 0.001, "-k", "small_[nl]"]
    status, output = run_python("-m", "benchmarks", "gpu_corners", *options, FAULTY_LAUNCH=1)
    run = json.loads(saved.read_text())
    assert (status, run["failures"]) == (1, run["tried"][:1]), output
    assert {row["name"] for row in run["rows"]} == {"small_linear"}


def test_gpu_check_is_rehearsed_to_its_last_line(tmp_path):
    # One step of each kind. `make gpu-rehearsal` takes them all.
    steps = "self_check|workloads|memcheck|plans|large"
    options = ["--brief", "--steps", steps, "--results", tmp_path]
    status, output = run_python("tools/gpu_check.py", *options)
    assert status == 0, output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["details.tar.gz", "summary.txt"]
    summary = (tmp_path / "summary.txt").read_text()
    assert re.search(r"reached (\d+) of the kernels' \1 variants", summary)
    assert "Geometric means against torch" in summary and summary.endswith("All steps passed.\n")
    with tarfile.open(tmp_path / "details.tar.gz") as archive:
        rows = json.load(archive.extractfile("details/plans.json"))["rows"]
    assert any(len(set(row["plans"].values())) > 1 for row in rows)
