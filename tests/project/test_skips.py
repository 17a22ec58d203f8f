"""An unexpected skip fails CI."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        ("def test_a(): pytest.skip('needs a GPU')", True),
        ("def test_a(): pytest.skip('no time')", False),
        ("@pytest.mark.skipif(True, reason='no time')\ndef test_a(): pass", False),
        ("pytest.importorskip('no_such_package')", False),
    ],
)
def test_only_an_expected_skip_passes(source, passes, tmp_path):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{source}\n")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "support.skips", "--strict-skips"],
        cwd=tmp_path,
        env=os.environ
        | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode == 0, "Unexpected skip" in result.stdout) == (passes, not passes)
