"""Every line of the CPU engine has run under the sanitizers.

`make sanitize` builds the engines with gcov's counters, runs the other tests, and then this one.
"""

import collections
import functools
import json
import os
import subprocess
from pathlib import Path

import pytest

from interp_ext import _native

BUILD = os.environ.get("INTERP_EXT_COVERAGE")
CSRC = Path(__file__).parents[2] / "csrc"

pytestmark = pytest.mark.skipif(not BUILD, reason="needs `make sanitize`")


@functools.cache
def line_counts(engine):
    """{(file, line): how often it ran}, summed over a template's instances."""
    objects = sorted(Path(BUILD).glob(f"**/interp_ext.libinterp_ext_cpu_{engine}-*/**/*.gcno"))
    sources = [
        path
        for path in objects
        if (CSRC / str(path).rpartition("/csrc/")[2]).with_suffix(".cpp").exists()
    ]
    reports = subprocess.check_output(["gcov", "--json-format", "--stdout", *sources], text=True)
    counts = collections.Counter()
    for report in map(json.loads, reports.splitlines()):
        for file in report["files"]:
            folder, _, name = file["file"].rpartition("/csrc/")
            if folder == str(CSRC.parent) and name.startswith(("cpu/", "core/table")):
                counts.update({(name, line["line_number"]): 0 for line in file["lines"]})
                for line in file["lines"]:
                    counts[name, line["line_number"]] += line["count"]
    return counts


def test_every_line_has_run():
    # Not AVX-512 alone, where there is another: the result must not depend on having that CPU.
    counts = {}
    for engine in reversed(_native.instruction_sets()):
        for line, count in line_counts(engine).items():
            if engine != "avx512" or line not in counts:
                counts[line] = counts.get(line, 0) + count
    assert len(counts) > 1000
    assert [
        f"{name}:{number}" for (name, number), count in sorted(counts.items()) if not count
    ] == []


@pytest.mark.parametrize("engine", _native.instruction_sets())
def test_every_engine_has_run_nearly_all_of_each_file(engine):
    # An engine's costs can rule out a few lines that the others take, but never a whole kernel.
    files = collections.defaultdict(list)
    for (name, _), count in line_counts(engine).items():
        files[name].append(count > 0)
    shares = {name: sum(lines) / len(lines) for name, lines in files.items() if len(lines) > 10}
    assert len(shares) > 15
    assert {name: share for name, share in shares.items() if share < 0.85} == {}
