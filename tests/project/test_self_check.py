"""`python -m interp_ext` describes the build, and notices wrong results."""

import runpy
import sys

import pytest
import torch

import interp_ext
from interp_ext import _build_info, _native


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
