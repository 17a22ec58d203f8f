"""With --strict-skips, as in CI, a test that is skipped for an unexpected reason fails.

A missing package or a broken import would otherwise turn tests off without anyone noticing.
"""

import os
import platform
import re

import pytest

EXPECTED_REASONS = [
    r"needs (a GPU|two GPUs|16 GiB of GPU memory)",
    r"needs `make (emulate|sanitize)`",
    r"this torch has no (Lanczos|inter-area|TorchScript)",
]
if os.environ.get("INTERP_EXT_CUDA") != "1":
    EXPECTED_REASONS.append("needs a build for sm_90")
if platform.machine() != "x86_64":
    EXPECTED_REASONS += ["reads x86 code", "this build of torch rounds coordinates differently"]


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail on an unexpected skip")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _checked((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _checked((yield), collector.config)


def _checked(report, config):
    if report.skipped and config.getoption("--strict-skips") and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if not re.search("|".join(EXPECTED_REASONS), reason):
            report.outcome, report.longrepr = "failed", f"Unexpected skip. {reason}"
    return report
