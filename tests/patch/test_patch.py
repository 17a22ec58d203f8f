"""`patch()` reaches every caller of `F.interpolate`, and changes nothing else."""

import copy
import functools
import inspect
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from support.cases import METHODS, Case
from support.checks import assert_same_bits, input_gradient, resizer
from support.profiling import kernels_run_by
from support.tensors import random_tensor
from torch import nn
from torch.nn.functional import interpolate as imported_earlier
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from interp_ext import interpolate, is_patched, patch, unpatch
from interp_ext._patch import swap

pytestmark = pytest.mark.torch_internals

IMAGE = random_tensor((2, 3, 5, 6))


@pytest.fixture(autouse=True)
def leave_torch_unpatched():
    yield
    unpatch()


def enlarge(x=IMAGE):
    return F.interpolate(x, scale_factor=2, mode="bilinear")


class Doubling(nn.Upsample):
    def __init__(self):
        super().__init__(scale_factor=2)


CALLERS = {
    "attribute": enlarge,
    "imported_earlier": lambda x: imported_earlier(x, 7),
    "partial": functools.partial(F.interpolate, size=3, mode="area"),
    "deprecated_upsample": lambda x: F.upsample(x, size=7),
    "module": nn.Upsample(size=7, mode="bicubic"),
    "torchs_subclass": nn.UpsamplingBilinear2d(size=7),
    "users_subclass": Doubling(),
}


@pytest.mark.filterwarnings("ignore:.*upsample.* is deprecated")
@pytest.mark.parametrize("name", CALLERS)
def test_every_caller_is_switched_over_and_back(name, device):
    call, x = CALLERS[name], IMAGE.to(device)
    expected = call(x)
    patch()
    assert kernels_run_by(call, x) == "ours"
    torch.testing.assert_close(call(x), expected)
    unpatch()
    assert kernels_run_by(call, x) == "torch"


@pytest.mark.parametrize("method", METHODS)
def test_every_argument_arrives(method, device):
    case = Case((1, 2, 4, 5, 6), (1.7, 0.6, 2.0), method)
    x, options = case.input(device), {"recompute_scale_factor": True, **case.arguments}
    with patch():
        assert_same_bits(F.interpolate(input=x, **options), interpolate(x, **options))


def test_other_threads_are_reached():
    with ThreadPoolExecutor(1) as older_thread:
        assert older_thread.submit(kernels_run_by, enlarge).result() == "torch"
        patch()
        assert older_thread.submit(kernels_run_by, enlarge).result() == "ours"


def test_patching_while_another_thread_calls_is_safe():
    expected = enlarge()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(1) as pool:
            calls = pool.submit(lambda: [enlarge() for _ in range(2000)])
            while not calls.done():
                patch()
                unpatch()
    finally:
        sys.setswitchinterval(interval)
    torch.testing.assert_close(torch.stack(calls.result()), expected.expand(2000, -1, -1, -1, -1))


def enlarge_mask(masks):
    return F.interpolate(torch.stack(masks), scale_factor=2)  # torch refuses bool.


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("start", "initialise"), [("fork", None), ("spawn", patch)])
def test_data_loader_workers_are_reached(start, initialise):
    if start not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {start}")
    masks = list(IMAGE > 0.5)
    patch()
    workers = {"num_workers": 1, "multiprocessing_context": start, "worker_init_fn": initialise}
    (batch,) = DataLoader(masks, batch_size=2, collate_fn=enlarge_mask, **workers)
    assert torch.equal(batch, interpolate(torch.stack(masks), scale_factor=2))


def exit_unless_patching_works():
    assert not is_patched() and kernels_run_by(enlarge) == "torch"
    with patch():
        assert kernels_run_by(enlarge) == "ours"


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_child_forked_halfway_through_another_threads_patch_can_patch(monkeypatch):
    halfway, forked, install = threading.Event(), threading.Event(), swap.install

    def install_and_pause(options):
        install(options)
        if not halfway.is_set():
            halfway.set()
            forked.wait()

    monkeypatch.setattr(swap, "install", install_and_pause)
    child = multiprocessing.get_context("fork").Process(target=exit_unless_patching_works)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(patch)
        halfway.wait()
        child.start()
        forked.set()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_one_unpatch_undoes_any_number_of_patches():
    unpatch()
    assert not is_patched()
    patch()
    patch()
    assert is_patched() and kernels_run_by(enlarge) == "ours"
    unpatch()
    assert not is_patched()
    assert kernels_run_by(enlarge) == "torch"


def test_a_block_undoes_only_its_own_patch():
    with patch():
        with patch():
            pass
        assert kernels_run_by(enlarge) == "ours"
    assert kernels_run_by(enlarge) == "torch"


def test_one_patch_serves_any_number_of_blocks():
    again = patch()
    for _ in range(2):
        with again:
            with again:
                pass
            assert is_patched()
        assert not is_patched()


def test_a_block_is_undone_by_an_exception_and_may_unpatch_itself():
    with pytest.raises(KeyError), patch():
        raise KeyError
    assert kernels_run_by(enlarge) == "torch"
    with patch():
        unpatch()
        assert kernels_run_by(enlarge) == "torch"


@pytest.mark.parametrize(("forward", "backward"), [(patch, unpatch), (unpatch, patch)])
def test_a_backward_uses_the_kernels_of_its_forward(forward, backward, device):
    case = Case((2, 3, 5, 6), (9, 4), "area")
    x, gradient = case.input(device).requires_grad_(), case.output_gradient(device)
    expected = input_gradient(resizer(case, F.interpolate), x, gradient)
    forward()
    output = resizer(case, F.interpolate)(x)
    backward()
    assert kernels_run_by(output.backward, gradient) == ("ours" if forward is patch else "torch")
    torch.testing.assert_close(x.grad, expected)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize(("forward", "backward"), [(patch, unpatch), (unpatch, patch)])
def test_a_checkpoint_repeats_the_kernels_of_its_forward(forward, backward, reentrant):
    def loss(x):
        return F.interpolate(x, 3, mode="area").sin().sum()  # Only torch's saves its input.

    x = IMAGE.clone().requires_grad_()
    (expected,) = torch.autograd.grad(loss(x), x)
    forward()
    output = checkpoint(loss, x, use_reentrant=reentrant)
    backward()
    assert kernels_run_by(output.backward) == ("ours" if forward is patch else "torch")
    torch.testing.assert_close(x.grad, expected)
    assert is_patched() == (backward is patch)


def test_nothing_else_changes_and_nothing_is_printed(capfd, recwarn):
    def appearance():
        function = F.interpolate
        described = (function.__name__, function.__doc__, inspect.signature(function))
        return function, described, inspect.getsource(function), set(vars(F))

    before, code = appearance(), F.interpolate.__code__
    with patch():
        enlarge()
        assert appearance() == before
        assert pickle.loads(pickle.dumps(F.interpolate)) is copy.deepcopy(F.interpolate)
        assert not torch.overrides.has_torch_function((IMAGE,))  # A mode would tax every op.
    assert (appearance(), F.interpolate.__code__) == (before, code)
    assert capfd.readouterr() == ("", "")
    assert not recwarn


@pytest.mark.filterwarnings("ignore:.*quantize")
@pytest.mark.parametrize("rebind", [False, True])
def test_what_is_handed_to_torch_does_not_loop_back(rebind, monkeypatch):
    x = torch.quantize_per_tensor(IMAGE, 1 / 255, 0, torch.quint8)
    expected = enlarge(x)
    patch()
    if rebind:
        monkeypatch.setattr(F, "interpolate", interpolate)
    assert torch.equal(enlarge(x), expected)


@pytest.mark.filterwarnings("ignore:.*upsample.* is deprecated")
@pytest.mark.parametrize(
    "name", ["attribute", "imported_earlier", "deprecated_upsample", "users_subclass"]
)
def test_a_model_that_is_already_compiled_follows_the_patch(name):
    torch.compiler.reset()
    compiled = torch.compile(CALLERS[name], backend="aot_eager", fullgraph=True)

    def runs_ours():
        compiled(IMAGE)  # Compiling runs the op too, on fake tensors.
        return kernels_run_by(compiled, IMAGE) == "ours"

    assert not runs_ours()
    with patch():
        assert runs_ours()
    with torch.compiler.set_stance("fail_on_recompile"):
        assert not runs_ours()
        with patch():
            assert runs_ours()


@pytest.mark.parametrize(("dtype", "mode"), [(torch.complex64, "area"), (torch.int64, "bilinear")])
def test_a_dtype_that_only_torch_filters_compiles_as_before(dtype, mode):
    def pool(x):
        return F.interpolate(x, size=1, mode=mode)

    x = torch.arange(0, 64, 4).view(1, 1, 4, 4).to(dtype)
    compiled = torch.compile(pool, backend="aot_eager", fullgraph=True)
    expected = compiled(x)
    with patch():
        assert torch.equal(compiled(x), expected)
    direct = torch.compile(interpolate, backend="aot_eager", fullgraph=True)
    assert torch.equal(direct(x, size=1, mode=mode), expected)
