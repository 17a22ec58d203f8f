"""`patch(devices=...)`, and which patch's options apply."""

import pytest
import torch
import torch.nn.functional as F
from support.profiling import kernels_run_by
from torch._subclasses import FakeTensorMode

from interp_ext import _native, is_patched, patch, unpatch

pytestmark = pytest.mark.torch_internals

IMAGE = torch.ones(1, 3, 5, 6)


@pytest.fixture(autouse=True)
def leave_torch_unpatched():
    yield
    unpatch()


def shrink(x):
    return F.interpolate(x, 3, mode="bilinear", antialias=True)


@pytest.mark.parametrize(
    ("devices", "chosen"),
    [
        (None, {"cpu", "cuda:0", "cuda:1"}),
        ("cpu", {"cpu"}),
        (torch.device("cpu", 0), {"cpu"}),
        ("cuda", {"cuda:0", "cuda:1"}),
        (torch.device("cuda:1"), {"cuda:1"}),
        (["cpu", torch.device("cuda")], {"cpu", "cuda:0", "cuda:1"}),
        ({"mps", "cuda:0"}, {"cuda:0"}),
        ((), set()),
    ],
)
def test_other_devices_are_left_to_torch(devices, chosen, monkeypatch):
    monkeypatch.setattr(_native, "has_kernels", lambda _: True)  # Fake tensors need no GPU.
    with patch(devices=devices), FakeTensorMode():
        assert is_patched()
        for device in ("cpu", "cuda:0", "cuda:1"):
            kernels = kernels_run_by(shrink, torch.empty(IMAGE.shape, device=device))
            assert kernels == ("ours" if device in chosen else "torch")


@pytest.mark.parametrize(
    ("arguments", "options", "error"),
    [
        ((), {"devices": "gpu"}, ValueError),
        ((), {"devices": ["cpu", ""]}, ValueError),
        ((), {"devices": 0}, TypeError),
        ((), {"devices": [None]}, TypeError),
        ((), {"export": "no"}, TypeError),
        (("cpu",), {}, TypeError),
    ],
    ids=str,
)
def test_bad_options_are_refused_and_patch_nothing(arguments, options, error):
    with pytest.raises(error, match=next(iter(options), "devices")):
        patch(*arguments, **options)
    assert not is_patched()


def test_the_newest_patch_in_force_applies_in_whatever_order_they_end():
    first, second, third = patch(), patch(devices="cuda"), patch(devices="cpu")
    assert kernels_run_by(shrink, IMAGE) == "ours"
    for ending, kernels in [(third, "torch"), (first, "torch"), (second, "torch")]:
        assert is_patched()
        with ending:
            pass
        assert kernels_run_by(shrink, IMAGE) == kernels
    assert not is_patched()
    with patch():
        with patch(devices="cuda"):
            assert kernels_run_by(shrink, IMAGE) == "torch"
        assert kernels_run_by(shrink, IMAGE) == "ours"


def test_a_compiled_model_follows_the_options():
    torch.compiler.reset()
    compiled = torch.compile(shrink, backend="aot_eager", fullgraph=True)
    for stance in ("default", "fail_on_recompile"):
        for devices, kernels in [(None, "ours"), ("cuda", "torch"), (["cpu"], "ours")]:
            with patch(devices=devices), torch.compiler.set_stance(stance):
                compiled(IMAGE)  # Compiling runs the op too, on fake tensors.
                assert kernels_run_by(compiled, IMAGE) == kernels
