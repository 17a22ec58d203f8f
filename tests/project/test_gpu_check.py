"""How tools/gpu_check.py runs its steps. tests/cuda/test_stand_in.py rehearses the real ones."""

import importlib
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture
def gpu_check(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    monkeypatch.setattr(sys, "argv", ["gpu_check", "--results", str(tmp_path)])
    module = importlib.import_module("gpu_check")
    monkeypatch.setattr(module, "BUILD", module.BUILD._replace(command="true"))
    return module


def outcomes_in(folder):
    *_, table = (folder / "summary.txt").read_text().split("\n\n")
    return {line[:16].strip(): line[16:30].strip() for line in table.splitlines()[:-1]}


def test_a_step_that_fails_or_hangs_costs_only_itself(gpu_check, monkeypatch, tmp_path):
    steps = [
        gpu_check.Step(1, 10**6, "fails", "python -c 'exit(\"no luck\")'"),
        gpu_check.Step(2, 1, "hangs", "sleep 600"),
        gpu_check.Step(3, 10**6, "last", "sh -c 'echo 7 >$JSON'"),
    ]
    monkeypatch.setattr(gpu_check, "RUNS", {"only": steps})
    assert gpu_check.main() == 1
    expected = {"build": "ok", "fails": "FAILED (1)", "hangs": "OUT OF TIME", "last": "ok"}
    assert outcomes_in(tmp_path) == expected
    assert "no luck" in (tmp_path / "summary.txt").read_text()
    with tarfile.open(tmp_path / "details.tar.gz") as archive:
        assert archive.extractfile("details/last.json").read() == b"7\n"


def test_nothing_follows_a_failed_build(gpu_check, monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_check, "BUILD", gpu_check.BUILD._replace(command="false"))
    assert gpu_check.main() == 1
    assert outcomes_in(tmp_path) == {"build": "FAILED (1)"}


@pytest.mark.parametrize("name", ["correctness", "timing"])
def test_a_run_ends_within_nine_minutes_even_if_every_step_hangs(name, gpu_check, monkeypatch):
    limits = []

    def run_stage(steps, seconds, report, brief):
        limits.append(180 if steps == [gpu_check.BUILD] else seconds)
        report.outcomes.append("")

    monkeypatch.setattr(gpu_check, "run_stage", run_stage)
    monkeypatch.setattr(gpu_check, "time", SimpleNamespace(monotonic=lambda: sum(limits)))
    sys.argv.append(name)
    gpu_check.main()
    assert sum(limits) < 9 * 60 and min(limits) > 2 * gpu_check.GRACE_SECONDS
