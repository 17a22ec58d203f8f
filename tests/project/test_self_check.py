"""`python -m interp_ext` describes the build, and notices wrong results."""

import runpy
import sys
from unittest import mock

import pytest
import torch

import interp_ext
from interp_ext import _build_info, _native
from interp_ext._cuda import variant_check
from interp_ext._cuda.controls import Launch
from interp_ext._cuda.variant_calls import Call


@pytest.fixture
def run_command(monkeypatch, capsys):
    def run():
        monkeypatch.setattr(sys, "argv", ["interp_ext"])
        with pytest.raises(SystemExit) as status:
            runpy.run_module("interp_ext", run_name="__main__")
        return status.value.code, capsys.readouterr().out

    return run


def test_a_good_build_is_described_and_passes(run_command):
    status, report = run_command()
    assert status == 0
    cuda = _build_info.CUDA_ARCHITECTURES or [_build_info.NO_CUDA_REASON]
    for fact in (torch.__version__, _native.instruction_sets()[0], *cuda, "backward", " ms"):
        assert fact in report
    assert "WRONG" not in report


def test_a_wrong_result_fails(run_command, monkeypatch):
    right = interp_ext.interpolate
    monkeypatch.setattr(interp_ext, "interpolate", lambda *a, **k: right(*a, **k) + 1)
    status, report = run_command()
    assert status == 1
    assert "WRONG" in report


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8], ids=str)
def test_a_faulty_variant_is_named(dtype, monkeypatch):
    call = Call((1, 2, 4, 5), (6, 7), "linear", dtype, "channel_slice")
    monkeypatch.setattr(variant_check, "FUSED_CALLS", [])
    monkeypatch.setattr(variant_check, "PREPROCESS_CALLS", [])
    launch = Launch("kernel", 1, 32, 0, 1, ["kernel from packets"])
    controls = mock.Mock(launches_of=lambda function: (function(), [launch])[1])
    trials = variant_check.solve_on_cpu([call])
    *_, last_result = trials[1].expected.values()
    last_result[0, 1, 2, 3] += 1 if dtype == torch.uint8 else 0.1
    (fault,) = variant_check.repeat_on(torch.device("cpu"), trials, controls).faults
    wrong = "gradient" if dtype.is_floating_point else "output"
    assert fault.startswith(f"WRONG {wrong}: {call}") and fault.endswith("kernel from packets")

    controls.launches_of = mock.Mock(side_effect=RuntimeError("an illegal address"))
    (fault,) = variant_check.repeat_on(torch.device("cpu"), trials, controls).faults
    assert fault.startswith(f"FAILED: {call}") and fault.endswith("an illegal address")
