"""The code that Inductor generates around the op, and compiled autograd."""

import pytest
import torch
import torch.nn.functional as F
from support.checks import assert_same_bits
from support.compiling import assert_same_results
from support.profiling import OUR_OP, ops_run_by, peak_memory_of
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
        larger = F.interpolate(x, (9, 6), mode="bilinear")
        return larger, F.interpolate(larger, 4, mode="area")

    x = random_tensor((2, 16, 5, 7), layout=layout, device=device)
    with patch():
        output, (code,) = run_and_get_code(torch.compile(model, fullgraph=True), x)
    torch.testing.assert_close(output, model(x), check_stride=True)
    assert code.count("= torch.ops.interp_ext.resize") == 2
    assert metrics.generated_kernel_count == 0


def test_no_copy_undoes_the_layout_that_inductor_picks_for_convolutions():
    def between_convolutions(between):
        return lambda x, weight: F.conv2d(between(F.conv2d(x, weight)), weight)

    def generated_kernels(between):
        torch.compiler.reset()
        metrics.reset()
        model = between_convolutions(between)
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


def test_filtered_integers_are_rounded_before_their_reader(device):
    def model(x):
        return interpolate(x, scale_factor=2, mode="bilinear").float()

    x = random_tensor((2, 16, 4, 2), torch.uint16, "channels_last", device)
    assert_same_bits(torch.compile(model, fullgraph=True)(x), model(x))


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


def enlarge(x, mode="bilinear"):
    return interpolate(x, (40, 64), mode=mode)


def test_the_large_tensor_is_not_stored_where_torch_would_not_store_it():
    def model(x, target):
        chained = interpolate(enlarge(x + 1)[..., 3:], 7, mode="bilinear")
        sums = F.mse_loss(enlarge(x), target), enlarge(x, "bicubic").mean(1)
        shrunk = interpolate(target * 2, (9, 16), mode="area")
        return chained, *sums, enlarge(x, "nearest")[:, 3] * 2, shrunk

    inputs = random_tensor((2, 32, 5, 7)), random_tensor((2, 32, 40, 64))
    compiled = torch.compile(model, fullgraph=True)
    torch.testing.assert_close(compiled(*inputs), model(*inputs))
    assert peak_memory_of(compiled, *inputs) < inputs[1].nbytes / 4


def test_the_kernel_runs_where_it_takes_no_more_memory():
    def check(model, kernels, large_tensors):
        compiled = torch.compile(model, fullgraph=True)
        torch.testing.assert_close(compiled(x), model(x), check_stride=True)
        assert sum(name.startswith(OUR_OP) for name in ops_run_by(compiled, x)) == kernels
        assert peak_memory_of(compiled, x) < (large_tensors + 0.25) * enlarge(x).nbytes

    x, weight = random_tensor((2, 32, 5, 7)), random_tensor((32, 32, 1, 1))
    skip = enlarge(x)
    check(lambda x: enlarge(x) + enlarge(x, "nearest"), kernels=1, large_tensors=1)
    check(lambda x: torch.cat([enlarge(x), enlarge(x, "bicubic")], 1), kernels=2, large_tensors=2)
    # Inductor makes the convolution channels-last, but must return eager mode's layout.
    check(lambda x: enlarge(F.conv2d(x, weight)), kernels=1, large_tensors=1)
    # So the sum can't overwrite the convolution's result, but can overwrite the kernel's.
    check(lambda x: F.conv2d(skip, weight) + enlarge(x), kernels=1, large_tensors=2)


def test_arithmetic_works_before_a_write_to_its_input_and_in_a_branch():
    def model(x):
        y = enlarge(x)
        x.neg_()
        branches = (lambda x: enlarge(x).sum(1)), (lambda x: enlarge(x, "nearest").sum(1))
        return y.mean(1), torch.cond(x.sum() < 0, *branches, (x,))

    x = random_tensor((2, 32, 5, 7))
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(model, fullgraph=True)(x.clone()), model(x))


def test_the_large_gradient_is_not_stored_either():
    def model(x):
        return enlarge(x).sigmoid(), interpolate(x, scale_factor=4).tanh()

    def backward(outputs):
        return torch.autograd.grad(outputs, x, gradients)

    x = random_tensor((2, 32, 5, 7)).requires_grad_()
    compiled = torch.compile(model, fullgraph=True)
    gradients = [random_tensor(y.shape) - 0.5 for y in model(x)]
    gradients[0][0, 0, 9, 9] = torch.nan
    torch.testing.assert_close(backward(compiled(x)), backward(model(x)), equal_nan=True)
    assert peak_memory_of(backward, compiled(x)) < gradients[1].nbytes / 2


def test_the_gradient_of_a_cubic_whose_samples_fall_on_pixel_centres():
    def model(x):
        # Every third row does, and every fourth column.
        rows = interpolate(x, (15, 7), mode="bicubic")
        return rows.sigmoid(), interpolate(x, (5, 25), mode="bicubic", align_corners=True).tanh()

    x = random_tensor((2, 32, 5, 7)).requires_grad_()
    compiled = torch.compile(model, fullgraph=True)
    assert_same_results(compiled, model, x)
    outputs = compiled(x)
    assert OUR_OP not in ops_run_by(torch.autograd.grad, outputs, x, [y * 1 for y in outputs])


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "linear"},
        {"mode": "cubic", "align_corners": True},
        {"mode": "cubic", "scale_factor": 7.3},
        {"mode": "nearest-exact"},
    ],
    ids=str,
)
def test_arithmetic_has_the_kernels_taps_at_every_size(options, device):
    def model(x, factors):
        size = None if "scale_factor" in options else factors.size(2)
        return (interpolate(x, size, **options) * factors).sum(1)

    def check(length, size):
        x = random_tensor((2, 16, length), device=device)
        if size == length:
            x[0, 0, 5] = torch.nan  # Must not spread.
        size = int(length * options["scale_factor"]) if "scale_factor" in options else size
        factors = random_tensor((2, 16, size), device=device)
        assert_same_results(compiled, model, x.requires_grad_(), factors, rtol=1e-5, atol=2e-5)
        return x, factors

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    inputs = check(9, 200)
    assert peak_memory_of(compiled, *inputs) < inputs[1].nbytes
    with torch.compiler.set_stance("fail_on_recompile"):
        # Down, unchanged, and on both sides of the length at which precision changes.
        for sizes in [(2, 82), (50, 7), (13, 13), (3000, 3999), (20_000, 301)]:
            check(*sizes)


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
