"""What a user is told when the build can't go ahead, or no longer fits. Nothing is compiled."""

import importlib.util
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from setuptools import Distribution
from setuptools.errors import LinkError

from interp_ext import _build_check

ROOT = Path(__file__).parents[2]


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
        runpy.run_path(str(ROOT / "setup.py"))
        return options

    return run


def test_pip_is_asked_for_torch_if_the_user_has_none(run_setup):
    (required,) = run_setup("egg_info", has_torch=False, hidden="/site-packages")["setup_requires"]
    assert required.startswith("torch>=")


@pytest.mark.parametrize(
    "version", ["2.11.0", "2.11.0a0+eb65b36.nv26.2", "2.11.0.dev20260101+cpu", "2.17.0rc1", "3.0.0"]
)
def test_the_users_own_torch_is_left_in_place(version, run_setup, monkeypatch):
    monkeypatch.setattr(torch, "__version__", version)
    (required,) = run_setup("bdist_wheel")["install_requires"]
    # Installers reuse wheels in other environments, so it must not be a pin either.
    for installed in (version, "2.13.0"):
        assert Requirement(required).specifier.contains(installed, prereleases=True)


def test_a_build_that_cannot_see_the_environment_names_the_flag(run_setup):
    assert "setup_requires" not in run_setup("egg_info", has_torch=False)
    with pytest.raises(SystemExit, match="--no-build-isolation"):
        run_setup("bdist_wheel", has_torch=False)


@pytest.mark.parametrize("version", ["2.10.0+cpu", "2.9.1", "1.13.1"])
def test_a_torch_that_is_too_old_is_refused(version, run_setup, monkeypatch):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(SystemExit, match="needs torch>=2.11"):
        run_setup("bdist_wheel")


@pytest.fixture
def run_build(run_setup, monkeypatch, tmp_path):
    """Goes through the build, with `compile` for the compilers. Returns the facts it records."""
    monkeypatch.setenv("INTERP_EXT_CUDA", "0")

    def run(compile=lambda extension, path: None):
        options = run_setup("bdist_wheel")
        build = options["cmdclass"]["build_ext"](Distribution())
        base = type(build).__base__
        monkeypatch.setattr(base, "run", lambda _: [*map(build.build_extension, build.extensions)])
        monkeypatch.setattr(base, "build_extension", lambda _, e: compile(e, tmp_path / e.name))
        build.use_ninja, build.build_temp = True, str(tmp_path)
        build.extensions = options["ext_modules"][::-1]  # Their order must not matter.
        build.get_ext_fullpath = lambda name: tmp_path / name
        build.run()
        return runpy.run_path(str(tmp_path / "_build_info.py"))

    return run


@pytest.fixture
def build_with_toolkit(run_build, monkeypatch):
    """`fault` happens to the CUDA library. Returns the facts, and whether each build had CUDA."""
    monkeypatch.syspath_prepend(ROOT)
    toolkit = importlib.import_module("cuda_toolkit").Toolkit(Path("/toolkit"), 13, ("sm_90",))
    monkeypatch.setattr("cuda_toolkit.find_toolkit", lambda: toolkit)
    monkeypatch.setattr("torch.utils.cpp_extension.CUDA_HOME", None)
    monkeypatch.delenv("INTERP_EXT_CUDA")

    def build(fault):
        attempts = []

        def compile(extension, path):
            has_cuda = any("cuda" in source for source in extension.sources)
            assert has_cuda == ("-ltorch_cuda" in extension.extra_link_args)
            if has_cuda or extension.name == "interp_ext.libinterp_ext":
                attempts.append(has_cuda)
            if has_cuda and isinstance(fault, Exception):
                raise fault
            if has_cuda and not fault:
                path.symlink_to(Path(torch.__file__).with_name("lib") / "libc10.so")

        return run_build(compile), attempts

    return build


def test_the_kernels_go_into_the_library_of_ops(build_with_toolkit):
    facts, attempts = build_with_toolkit(None)
    assert (facts["CUDA_ARCHITECTURES"], facts["NO_CUDA_REASON"]) == (("sm_90",), "")
    assert attempts == [True]


@pytest.mark.parametrize(
    "fault",
    [RuntimeError("Error compiling"), LinkError("no libcudart"), "cannot open shared object"],
    ids=["compiling", "linking", "loading"],
)
def test_kernels_that_do_not_build_are_left_out(fault, build_with_toolkit, monkeypatch, capsys):
    facts, attempts = build_with_toolkit(fault)
    assert (facts["CUDA_ARCHITECTURES"], attempts) == ((), [True, False])
    assert str(fault) in facts["NO_CUDA_REASON"]
    assert f"for the CPU only: {facts['NO_CUDA_REASON']}" in capsys.readouterr().err
    monkeypatch.setenv("INTERP_EXT_CUDA", "1")
    with pytest.raises(SystemExit, match=f"INTERP_EXT_CUDA=1 .*{fault}"):
        build_with_toolkit(fault)


@pytest.mark.parametrize(
    ("version", "is_new"), [("2.12.1", False), ("2.99.0", True), ("3.0", True)]
)
def test_a_torch_newer_than_any_tested_builds_and_says_so(
    version, is_new, run_build, monkeypatch, capsys
):
    monkeypatch.setattr(torch, "__version__", version)
    assert ("newer than" in run_build()["TORCH_NOTE"]) == is_new
    assert (f"torch {version}, which is newer than" in capsys.readouterr().err) == is_new


@pytest.mark.parametrize(
    ("compiler", "reason"),
    [
        ("no-such-compiler", "does not run"),
        ("false", "does not run"),
        ("echo __GNUC__ 4 __clang_major__ 14", "Clang 14"),
        ("echo __GNUC__ 9", "GCC 9"),
    ],
)
def test_an_unusable_compiler_is_refused(compiler, reason, run_build, monkeypatch):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(SystemExit, match=f"{reason}.*CXX"):
        run_build()


@pytest.mark.parametrize("compiler", ["echo __GNUC__ 4 __clang_major__ 16", "echo __GNUC__ 11"])
def test_the_usual_compilers_are_accepted(compiler, run_build, monkeypatch):
    monkeypatch.setenv("CXX", compiler)
    assert run_build()["TORCH_VERSION"] == torch.__version__


def test_the_sdist_has_the_docs_the_changelog_and_the_tests(tmp_path):
    command = ["setup.py", "--quiet", "egg_info", "--egg-base", tmp_path]
    subprocess.run([sys.executable, *command], cwd=ROOT, check=True, capture_output=True)
    listed = (tmp_path / "interp_ext.egg-info/SOURCES.txt").read_text().splitlines()
    wanted = ["CHANGELOG.md", "Makefile", "docs/install.md", "tests/support/cases.py"]
    assert set(wanted) <= set(listed)


@pytest.mark.parametrize("status", [0, 3])
def test_make_shows_the_compilers_output_only_on_failure(status):
    build = f"echo '[1/2] c++ -O3'; echo 'a.cpp: oops' >&2; echo 'interp_ext: note'; exit {status}"
    command = [sys.executable, ROOT / "tools/show_progress.py", "Compiling", "sh", "-c", build]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    progress, *rest = result.stdout.splitlines()
    assert result.returncode == status
    assert progress.startswith("Compiling ... FAILED" if status else "Compiling ... done")
    assert rest == ["a.cpp: oops"] * bool(status) + ["interp_ext: note"]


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
