"""Every line of the CPU engine has run under the sanitizers.

`make sanitize` builds the engines with gcov's counters, runs the other tests, and then this one.
"""

import collections
import functools
import json
import linecache
import os
import re
import subprocess
from pathlib import Path

import pytest
import torch

from interp_ext import _native

BUILD = os.environ.get("INTERP_EXT_COVERAGE")
CSRC = Path(__file__).parents[2] / "csrc"

pytestmark = pytest.mark.skipif(not BUILD, reason="needs `make sanitize`")


# gcov also counts the code that runs destructors after an exception, and puts it on such lines.
# "Unused" marks a stand-in for a kernel that the instruction set lacks.
NO_STATEMENT = re.compile(r"\s*(\}\)?;?|(class|struct) .*|.*= default;|.*// Unused\.)")
# A function that is always inlined counts its body, but not its first line.
SIGNATURE = re.compile(r"\s*(INTERP_INLINE )?\w+ \w+\(.*\) \{")
# These run whenever their neighbours do. gcov gives them only the count of a sanitizer's failure
# or of an inlined copy that is never taken.
MISCOUNTED = {
    ".spreads = problem.adjoint == pools,",
    "if (pool.input_stride == 0 && span.size() > 0) return double(*window.line) * span.size();",
    "Sum* data() const { return ring_.data<Sum>(); }",
    "expected_.pop_back();",
    "const auto [channels, rows, sum, order, may_permute] = format;",
    "granule_bits_(__builtin_ctz(granule)),",
}


@functools.cache
def line_counts(engine):
    """{(file, line): how often it ran}, summed over a template's instances."""
    (folder,) = Path(BUILD).glob(f"*/interp_ext.libinterp_ext_cpu_{engine}-{torch.__version__}")
    sources = [*CSRC.glob("core/*.cpp"), *CSRC.glob("cpu/**/*.cpp")]
    objects = [folder / source.relative_to(CSRC.parent).with_suffix(".o") for source in sources]
    reports = subprocess.check_output(["gcov", "--json-format", "--stdout", *objects], text=True)
    counts = collections.defaultdict(int)
    for report in map(json.loads, reports.splitlines()):
        for file in report["files"]:
            path = os.path.join(report["current_working_directory"], file["file"])
            name = os.path.relpath(path, CSRC)
            for line in file["lines"] if name.startswith(("cpu/", "core/table")) else ():
                text = linecache.getline(path, line["line_number"]).rstrip()
                is_statement = not (NO_STATEMENT.fullmatch(text) or SIGNATURE.fullmatch(text))
                if is_statement and text.strip() not in MISCOUNTED:
                    counts[name, line["line_number"]] += line["count"]
    return counts


def test_every_line_has_run():
    # AVX-512 counts only for lines of its own, so that the result is the same without such a CPU.
    counts = {}
    for engine in reversed(_native.instruction_sets()):
        for line, count in line_counts(engine).items():
            if engine != "avx512" or line not in counts:
                counts[line] = counts.get(line, 0) + count
    assert len(counts) > 1000
    missed = [f"{name}:{number}" for (name, number), count in sorted(counts.items()) if not count]
    assert not missed, ", ".join(missed)


@pytest.mark.parametrize("engine", _native.instruction_sets())
def test_every_engine_has_run_nearly_all_of_each_file(engine):
    # An engine's costs can rule out a few lines that the others take, but never a whole kernel.
    files = collections.defaultdict(list)
    for (name, _), count in line_counts(engine).items():
        files[name].append(count > 0)
    shares = {name: sum(lines) / len(lines) for name, lines in files.items() if len(lines) > 10}
    assert len(shares) > 15
    assert {name: share for name, share in shares.items() if share < 0.85} == {}
