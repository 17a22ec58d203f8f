"""The benchmarks' own machinery. Nothing here depends on how long a call takes."""

import subprocess
import sys
from pathlib import Path

import pytest


def run_python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_report_gives_scaling_its_own_table(tmp_path):
    results, page = tmp_path / "results.json", tmp_path / "page.md"
    selection = ["scaling", "tiny", "-k", "^(to_1_area|nearest_channels_last_scale_factor)$"]
    run_python("-m", "benchmarks", *selection, "--seconds", 0.01, "--json", results)
    marker = "<!-- benchmark: {} --><!-- end benchmark -->\n"
    page.write_text(marker.format("summary") + marker.format("scaling"))
    run_python("-m", "benchmarks.report", results, "--page", page)

    summary, scaling, _ = page.read_text().split("<!-- end benchmark -->")
    assert "| tiny" in summary and "| scaling" not in summary
    assert scaling.count("| to_1_area") == 1 and "backward growth" in scaling


WASTEFUL_CALL = """
import torch
from benchmarks.memory import extra_bytes
from interp_ext import interpolate

def call():
    temporary = torch.ones(5 * 2**20)
    return interpolate(temporary[None, None, :1], 10 * 2**20)

call()  # Leaves a freed output for the next call to reuse.
print(extra_bytes(call) / 2**20)
"""


def test_a_kept_output_does_not_hide_extra_memory():
    assert float(run_python("-c", WASTEFUL_CALL)) == pytest.approx(20, abs=6)
