"""The rewrites through all of Inductor: generated code, its caches, a user's passes, and AOT."""

import pytest
import torch
import torch.nn.functional as F
from support.compiling import assert_same_results
from support.models import Call
from support.profiling import ops_run_by, peak_memory_of
from support.tensors import random_tensor
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.utils import run_and_get_code
from torch.export import Dim

import interp_ext

pytestmark = pytest.mark.torch_internals


@pytest.fixture(autouse=True)
def patched(monkeypatch):
    monkeypatch.setenv("CI", "1")  # Inductor is then stricter about ops that it doesn't know.
    torch.compiler.reset()
    with interp_ext.patch(export=True):
        yield


def up(x, size):
    return F.interpolate(x, size, mode="bilinear")


def inputs(shape, size, device="cpu"):
    target = shape[1] * random_tensor((shape[0], *size), device=device)
    return 8 * random_tensor(shape, device=device) - 4, target.long()


def our_ops(function, *arguments):
    names = ops_run_by(function, *arguments)
    return sorted({name.removeprefix("interp_ext::") for name in names if "interp_ext::" in name})


def test_training_at_any_size_never_stores_the_large_tensor(device):
    def model(x, target):
        height, width = target.shape[1:]
        y = up(x, (height + 3, width + 5))[..., 1 : height + 1, :width]
        return F.cross_entropy(y, target, ignore_index=3), y.argmax(1)

    def step(x, target):
        compiled(x, target)[0].backward()

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    x, target = inputs((2, 60, 5, 7), (40, 50), device)
    assert_same_results(compiled, model, x.requires_grad_(), target)
    assert our_ops(step, x, target) == ["resize_argmax", "resize_cross_entropy"]
    assert peak_memory_of(step, x, target) < 60 * target.numel() * x.element_size() / 5
    with torch.compiler.set_stance("fail_on_recompile"):
        x, target = inputs((3, 60, 9, 9), (4, 17), device)
        assert_same_results(compiled, model, x.requires_grad_(), target)


def test_a_rewrite_leaves_no_copy_behind():
    def model(x):
        return up(x, 9).argmax(1, keepdim=True), up(x, 11).sigmoid() > 0.5

    x = random_tensor((2, 3, 4, 5), layout="cropped") - 0.5
    with config.patch(fx_graph_cache=False):
        results, (code,) = run_and_get_code(torch.compile(model, fullgraph=True), x)
    torch.testing.assert_close(results, model(x))
    assert code.count("= torch.ops.interp_ext.resize_") == 2
    assert "cpp_fused" not in code


def test_a_write_to_the_callers_tensor_is_not_missed(device):
    def model(x, target):
        y = up(x, target.shape[1:])
        x.mul_(-2)
        return F.cross_entropy(y, target, reduction="none"), y.argmax(1), x

    compiled = torch.compile(model, fullgraph=True)
    x, target = inputs((2, 4, 5, 7), (9, 8), device)
    torch.testing.assert_close(compiled(x.clone(), target), model(x.clone(), target))
    assert_same_results(
        lambda x, target: compiled(x * 1, target)[:2],
        lambda x, target: model(x * 1, target)[:2],
        x.requires_grad_(),
        target,
    )


def test_a_users_pass_still_runs_and_sees_the_graph_as_written():
    def amax_for_amin(graph):
        for node in graph.find_nodes(op="call_method", target="amin"):
            node.target = "amax"

    compiled = torch.compile(lambda x: up(x, 9).amin(1), fullgraph=True)
    x = random_tensor((2, 3, 4, 5))
    with config.patch(pre_grad_custom_pass=amax_for_amin, fx_graph_cache=False):
        torch.testing.assert_close(compiled(x), up(x, 9).amax(1))
        assert our_ops(compiled, x) == ["resize_max"]


def test_a_rewritten_graph_is_cached():
    x = random_tensor((2, 3, 4, 5))
    for _ in range(2):
        torch.compiler.reset()
        counters.clear()
        compiled = torch.compile(lambda x: up(x, 9).argmax(1), fullgraph=True)
        assert torch.equal(compiled(x), up(x, 9).argmax(1))
    assert counters["aot_autograd"]["autograd_cache_hit"] == 1
    assert our_ops(compiled, x) == ["resize_argmax"]


def test_aotinductor_packages_get_the_fused_ops(tmp_path):
    def model(x, target):
        y = up(x, target.shape[1:]).float()
        masks = up(up(x[:1], 16)[:, :, 2:, :12], target.shape[1:])[0].sigmoid() > 0.4
        loss = F.cross_entropy(y, target, label_smoothing=0.1)
        small = interp_ext.fused.argmax(x, 9, dtype=torch.uint8)
        labels = y.softmax(1).argmax(1), y.max(1).indices, small
        return loss, *labels, masks, up(x + 1, y.shape[2:]).sum(1)

    sizes = {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}, {1: Dim.DYNAMIC, 2: Dim.DYNAMIC}
    example = inputs((2, 4, 5, 7), (19, 28))
    program = torch.export.export(Call(model), example, dynamic_shapes={"inputs": sizes})
    path = torch._inductor.aoti_compile_and_package(program, package_path=f"{tmp_path}/model.pt2")
    packaged, other = torch._inductor.aoti_load_package(path), inputs((2, 4, 6, 3), (11, 20))
    torch.testing.assert_close(packaged(*other), model(*other))
    ops = set(our_ops(packaged, *other)) - {"resize_argmax"}  # Older torches get `max` for it.
    assert ops == {"resize_cross_entropy", "resize_max", "resize_threshold"}


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_channels_last_mask_is_interleaved_by_our_kernel(dynamic):
    def model(x):
        return up(x, (2 * x.shape[2], 31)) > 0.5

    x = random_tensor((2, 19, 5, 7)).contiguous(memory_format=torch.channels_last)
    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic)
    assert_same_results(compiled, model, x)
    assert our_ops(compiled, x) == ["resize", "resize_threshold"]
