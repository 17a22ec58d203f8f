"""What a user is told when the build can't go ahead, or no longer fits. Nothing is compiled."""

import importlib.util
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from setuptools import Distribution

from interp_ext import _build_check


@pytest.fixture
def run_setup(monkeypatch):
    """Returns the arguments that setup.py passes to setuptools."""

    def run(command, has_torch=True, hidden=""):
        options = {}
        monkeypatch.setattr("setuptools.setup", options.update)
        monkeypatch.setattr(sys, "argv", ["setup.py", command])
        monkeypatch.setattr(sys, "path", [*sys.path])
        monkeypatch.setattr(subprocess, "check_output", lambda *a, **k: hidden)
        monkeypatch.setattr(importlib.util, "find_spec", lambda name: has_torch or None)
        runpy.run_path(str(Path(__file__).parents[1] / "setup.py"))
        return options

    return run


def test_pip_is_asked_for_torch_if_the_user_has_none(run_setup):
    (required,) = run_setup("egg_info", has_torch=False, hidden="/site-packages")["setup_requires"]
    assert required.startswith("torch>=")


def test_a_wheel_for_the_users_own_torch_does_not_pin_it(run_setup):
    (required,) = run_setup("bdist_wheel")["install_requires"]
    assert required.startswith("torch>=")


def test_a_build_that_cannot_see_the_environment_names_the_flag(run_setup):
    assert "setup_requires" not in run_setup("egg_info", has_torch=False)
    with pytest.raises(SystemExit, match="--no-build-isolation"):
        run_setup("bdist_wheel", has_torch=False)


@pytest.mark.parametrize("version", ["2.10.0+cpu", "2.15.0.dev20270101", "3.12.0"])
def test_an_unsupported_torch_is_refused(version, run_setup, monkeypatch):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(SystemExit, match="supports torch 2.11 to 2.14"):
        run_setup("bdist_wheel")


@pytest.mark.parametrize(
    ("compiler", "reason"),
    [("no-such-compiler", "does not run"), ("false", "does not run"), ("echo __clang__", "Clang")],
)
def test_an_unusable_compiler_is_refused(compiler, reason, run_setup, monkeypatch):
    build = run_setup("bdist_wheel")["cmdclass"]["build_ext"](Distribution())
    build.use_ninja = True
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(SystemExit, match=f"{reason}.*CXX"):
        build.run()


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "file:///src", "dir_info": {}}, "file:///src"),
        ({"url": "file:///r", "vcs_info": {"vcs": "git", "commit_id": "1a"}}, "git+file:///r@1a"),
        ({"url": "file:///old.whl", "archive_info": {}}, "<source folder or URL>"),
    ],
)
def test_another_torch_gives_the_commands_to_rebuild(origin, source, monkeypatch, tmp_path):
    record = tmp_path / "interp_ext-0.dist-info/direct_url.json"
    record.parent.mkdir()
    record.write_text(json.dumps(origin))
    monkeypatch.setattr(_build_check, "_ROOT", tmp_path)
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    with pytest.raises(ImportError, match="torch 2.99.0 is installed") as error:
        _build_check.check_build()
    _, pip, uv = str(error.value).splitlines()
    assert pip.endswith(f"--no-cache-dir {source}")
    assert uv.endswith(f"--no-build-isolation {source}")
