"""Importing the package is quick, because each integration waits for what it integrates with."""

import importlib.util
import inspect
import pkgutil
import re
import sys

import pytest
from support.processes import call_in_new_process

pytestmark = pytest.mark.torch_internals


def modules_added_by_import_and_patch():
    import torch

    def train():
        x = torch.ones(1, 1, 2, requires_grad=True)
        torch.nn.functional.interpolate(x, 3).sum().backward()

    train()  # torch's first backward imports a few modules of its own.
    before = set(sys.modules)
    import interp_ext

    interp_ext.patch()
    train()
    return sorted(name for name in set(sys.modules) - before if not name.startswith("interp_ext"))


def test_nothing_more_of_torch_is_imported():
    added = call_in_new_process(modules_added_by_import_and_patch)
    assert not [name for name in added if name.startswith(("torch", "onnx", "sympy"))]


@pytest.mark.parametrize("order", ["early", "late"])
def test_a_follower_comes_after_its_leader(order, tmp_path, monkeypatch):
    from interp_ext._integrations.import_hook import call_after_import

    leader, follower = f"{order}_leader", f"{order}_follower"
    (tmp_path / f"{leader}.py").write_text("READY = True\n")
    (tmp_path / f"{follower}.py").write_text(f"from {leader} import READY\n")
    monkeypatch.syspath_prepend(tmp_path)
    if order == "early":
        importlib.import_module(leader)
    call_after_import(leader, lambda: importlib.import_module(follower))
    assert (follower in sys.modules) == (order == "early")
    module = importlib.import_module(leader)
    assert sys.modules[follower].READY
    assert module.__loader__.get_source(leader) == inspect.getsource(module)


def test_a_watched_package_still_gives_its_files(tmp_path, monkeypatch):
    from interp_ext._integrations.import_hook import call_after_import

    (tmp_path / "watched").mkdir()
    (tmp_path / "watched" / "__init__.py").write_bytes(b"READY = True")
    monkeypatch.syspath_prepend(tmp_path)
    calls = []
    call_after_import("watched", lambda: calls.append(sys.modules["watched"].READY))
    assert importlib.util.find_spec("watched").loader.get_source("watched") == "READY = True"
    assert pkgutil.get_data("watched", "__init__.py") == b"READY = True"
    assert calls == [True]


def test_the_version_is_a_release_number():
    import interp_ext

    assert re.fullmatch(r"\d+\.\d+\.\d+\S*", interp_ext.__version__)
