"""The code that Inductor generates around the op, and compiled autograd."""

import pytest
import torch
import torch.nn.functional as F
from support.checks import assert_same_bits
from support.profiling import OUR_OP, ops_run_by
from support.tensors import random_tensor
from torch._dynamo.utils import counters
from torch._inductor import metrics
from torch._inductor.utils import run_and_get_code

from interp_ext import interpolate, patch

pytestmark = pytest.mark.torch_internals


@pytest.fixture(autouse=True)
def compile_afresh(monkeypatch):
    monkeypatch.setenv(
        "CI", "1"
    )  # Inductor is stricter about ops it doesn't know when this is set.
    torch.compiler.reset()
    metrics.reset()
    counters.clear()
    # Its cache of graphs would hide a change to our lowering.
    with torch._inductor.config.patch(fx_graph_cache=False):
        yield


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "cropped", "reversed_dims"])
def test_any_strides_go_in_and_torchs_come_out_without_a_copy(layout, device):
    def model(x):
        return F.interpolate(F.interpolate(x, (9, 6), mode="bilinear"), 4, mode="area")

    x = random_tensor((2, 16, 5, 7), layout=layout, device=device)
    with patch():
        output, (code,) = run_and_get_code(torch.compile(model, fullgraph=True), x)
    torch.testing.assert_close(output, model(x), check_stride=True)
    assert code.count("= torch.ops.interp_ext.resize") == 2
    assert metrics.generated_kernel_count == 0


def test_no_copy_undoes_the_layout_that_inductor_picks_for_convolutions():
    def between_convolutions(resize):
        return lambda x, weight: F.conv2d(resize(F.conv2d(x, weight)), weight)

    def generated_kernels(resize):
        torch.compiler.reset()
        metrics.reset()
        model = between_convolutions(resize)
        torch.testing.assert_close(torch.compile(model, fullgraph=True)(*inputs), model(*inputs))
        return metrics.generated_kernel_count

    inputs = random_tensor((2, 16, 7, 7)), random_tensor((16, 16, 3, 3)) / 100
    # Those that convert the inputs to channels_last, and the output back.
    without_resize = generated_kernels(lambda x: x)
    assert generated_kernels(lambda x: interpolate(x, 9, mode="bicubic")) == without_resize > 0


def test_cheap_resizes_are_fused_with_their_readers_and_keep_our_rules(device):
    def model(x, skip, halves):
        return (
            interpolate(x, (5, 82)) + 1,  # Whole-number arithmetic would pick another pixel.
            interpolate(x, scale_factor=(1.1, 2.3), mode="nearest-exact") * 2,
            torch.cat([interpolate(x, skip.shape[2:], mode="bilinear"), skip], dim=1),
            interpolate(x, (4, 7), mode="bilinear", align_corners=True) * 2,
            interpolate(halves, scale_factor=2, mode="bilinear") * 2,
        )

    x = random_tensor((2, 16, 4, 2), layout="channels_last", device=device)
    x[0, 0, 0, 0] = torch.inf  # Must reach no output that it doesn't in eager mode.
    inputs = x, random_tensor((2, 16, 9, 5), layout="channels_last", device=device), x.bfloat16()
    compiled = torch.compile(model, fullgraph=True)
    actual, expected = compiled(*inputs), model(*inputs)
    assert OUR_OP not in ops_run_by(compiled, *inputs)
    assert_same_bits(actual[0], expected[0])
    torch.testing.assert_close(actual[1:3], expected[1:3], check_stride=True)
    for fused, eager in zip(actual[3:], expected[3:], strict=True):
        assert torch.equal(fused.isfinite(), eager.isfinite())
        torch.testing.assert_close(fused[eager.isfinite()], eager[eager.isfinite()])


def test_fused_nearest_serves_every_size(device):
    def top_down(coarse, fine):
        return interpolate(coarse, fine.shape[2:]) + fine

    def check(*sizes):
        inputs = [torch.rand(2, 16, *size, device=device) for size in sizes]
        inputs = [x.to(memory_format=torch.channels_last) for x in inputs]
        for x in inputs:
            torch._dynamo.mark_static(x, 1)
        assert_same_bits(compiled(*inputs), top_down(*inputs))

    compiled = torch.compile(top_down, fullgraph=True, dynamic=True)
    check((5, 7), (9, 13))
    with torch.compiler.set_stance("fail_on_recompile"):
        check((2, 4), (82, 8))
        check((11, 6), (3, 6))


def test_a_fused_resize_keeps_our_gradient(device):
    def model(x):
        return F.interpolate(x, scale_factor=2, mode="bilinear") + 1

    x = random_tensor((2, 16, 4, 5), layout="channels_last", device=device).requires_grad_()
    gradient = random_tensor((2, 16, 8, 10), layout="channels_last", device=device)
    with patch():
        output = torch.compile(model, fullgraph=True)(x)
    output.backward(gradient, retain_graph=True)  # Compiles the backward, with the patch undone.
    torch.testing.assert_close(x.grad, torch.autograd.grad(model(x), x, gradient)[0])
    assert ops_run_by(output.backward, gradient).count(OUR_OP) == 1


def test_a_size_held_in_a_tensor_needs_no_graph_break(device):
    def model(resize):
        return lambda x, size: resize(x, (size[0], size[1]), mode="bilinear")

    inputs = random_tensor((2, 3, 4, 5), device=device), torch.tensor([7, 3])
    compiled = torch.compile(model(interpolate), backend="aot_eager", fullgraph=True)
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        torch.testing.assert_close(compiled(*inputs), model(F.interpolate)(*inputs))


def test_compiled_autograd_shares_a_graph_between_sizes_but_not_between_rules(device):
    def check(length, **options):
        x = random_tensor((2, 3, length, length + 1), device=device).requires_grad_()
        loss = interpolate(x, (2 * length, 3 * length), **options).sin().sum()
        compiler = torch.compile(backend="aot_eager", fullgraph=True)
        with torch._dynamo.compiled_autograd._enable(compiler):
            loss.backward()
        stock = F.interpolate(x, (2 * length, 3 * length), **options).sin().sum()
        torch.testing.assert_close(x.grad, torch.autograd.grad(stock, x)[0])

    for length in (5, 7, 9):
        check(length, mode="bilinear")
    assert counters["compiled_autograd"]["captures"] == 1
    check(5, mode="bilinear", align_corners=True)
    assert counters["compiled_autograd"]["captures"] == 2
