"""Inductor's disk cache follows the patch and our code, for graphs that resize and no others."""

import shutil
from pathlib import Path

import pytest
from support import cached_compiles
from support.processes import call_in_new_process

import interp_ext

pytestmark = pytest.mark.torch_internals


@pytest.fixture
def package(tmp_path):
    """A copy of the package, to upgrade."""
    return Path(shutil.copytree(Path(interp_ext.__file__).parent, tmp_path / "site" / "interp_ext"))


def test_only_a_patch_or_an_upgrade_recompiles(package, tmp_path, monkeypatch):
    monkeypatch.chdir(package.parent)  # New processes import from here first.
    failures = call_in_new_process(
        cached_compiles.run_in_turn,
        TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "cache"),
        TORCHINDUCTOR_COMPILE_THREADS="1",
        TORCHINDUCTOR_VEC_ISA_OK="1",  # Skips the slow probing of the C++ compiler.
    )
    assert failures == {"first": "", "again": "", "upgraded": ""}


def test_an_upgrade_of_the_native_code_changes_the_key(package, monkeypatch):
    from interp_ext._integrations import inductor_cache

    fingerprint = inductor_cache._fingerprint.__wrapped__
    installed = fingerprint()
    monkeypatch.setattr(inductor_cache, "_PACKAGE", package)
    assert fingerprint() == installed  # Machines may share a cache, wherever they install us.
    (package / Path(interp_ext._C.__file__).name).write_bytes(b"another build")
    assert fingerprint() != installed
