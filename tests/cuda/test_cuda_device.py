"""Streams, graphs and devices, and the calls that are too large to emulate. Needs a GPU,
or the stand-in for one.
"""

import math
import warnings
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from support.cases import Case
from support.checks import assert_matches, assert_same_bits, input_gradient, resizer
from support.processes import call_in_new_process

from interp_ext import _native, compat, interpolate, patch, resize

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# One launch, small and large; a survey and tables; a sum in parts; bytes; a plain copy.
CASES = [
    Case((1, 3, 8, 8), (16, 16), "linear"),
    Case((8, 32, 96, 96), (192, 192), "linear"),
    Case((4, 3, 900, 900), (100, 100), "cubic_aa"),
    Case((1, 3, 900, 900), (1, 1), "area"),
    Case((2, 3, 375, 500), (256, 341), "linear_aa", torch.uint8, "channels_last"),
    Case((2, 3, 16, 16), (16, 16), "nearest"),
]


def on_cpu(case):
    return resizer(case)(case.input())


def capture_first_calls():
    """A capture fails if anything in it waits for the device or uses another stream."""
    for case in CASES:
        x = torch.zeros_like(case.input(), device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = resizer(case)(x)
        x.copy_(case.input())
        graph.replay()
        assert_matches(output, on_cpu(case), label=str(case))
    return len(CASES)


def test_a_cold_call_can_be_captured_in_a_graph():
    assert call_in_new_process(capture_first_calls) == len(CASES)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_work_goes_to_the_current_stream(case):
    source = case.input("cuda")
    x = torch.zeros_like(source)
    resizer(case)(x)  # Loading a kernel may wait for the device.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # On any other stream the resize would now read zeros.
        output = resizer(case)(x.copy_(source))
    torch.cuda.synchronize()
    assert_matches(output, on_cpu(case))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("case", CASES, ids=str)
def test_work_goes_to_the_device_of_the_tensor(case):
    output = resizer(case)(case.input("cuda:1"))
    assert (output.device.index, torch.cuda.current_device()) == (1, 0)
    assert_matches(output, on_cpu(case))


def test_the_gpu_is_served():
    assert _native.has_kernels(torch.ones(1, device="cuda"))


class Enlarge(torch.nn.Module):
    def forward(self, x):
        return resize(x, (12, 20))


def enlarge_by_every_way_in(device="cuda"):
    """Checks values and gradients. Returns whether each way used our kernels, and our warnings."""

    def direct(x):
        return interpolate(x, (12, 20), mode="bilinear")

    def stock(x):
        return F.interpolate(x, (12, 20), mode="bilinear")

    def into(x):
        return resize(x.detach(), (12, 20), out=x.new_empty(2, 3, 12, 20))

    case = Case((2, 3, 6, 5), (12, 20), "linear")
    x, gradient = case.input(device), case.output_gradient(device)
    expected = stock(x.cpu()), input_gradient(stock, x.cpu(), gradient.cpu())
    ways = {
        "plain": direct,
        "general": lambda x: interpolate(x, (torch.tensor(12), 20), mode="bilinear"),
        "more than torch": lambda x: interpolate(x, torch.tensor([12, 20]), mode="bilinear"),
        "patched": patch(stock),
        "resize": Enlarge(),
        "out": into,
        "compat": lambda x: compat.paddle.interpolate(x, (12, 20), mode="bilinear"),
        "exported": torch.export.export(Enlarge(), (x,)).module(),
        "compiled": torch.compile(direct, backend="aot_eager", fullgraph=True),
        "compiled resize": torch.compile(Enlarge(), backend="aot_eager", fullgraph=True),
    }

    def check(way):
        assert_matches(way(x), expected[0])
        if way is not into:
            assert_matches(input_gradient(way, x, gradient), expected[1], magnitude=8)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        launches_of = _native.cuda_controls.launches_of
        ours = {name: bool(launches_of(partial(check, way))) for name, way in ways.items()}
    return ours, [str(w.message) for w in caught if "torch resizes" in str(w.message)]


def test_every_way_in_reaches_the_kernels():
    ours, told = enlarge_by_every_way_in()
    assert (ours, told) == (dict.fromkeys(ours, True), [])


def test_on_request_every_way_in_goes_to_torch_with_one_warning():
    ours, (warning,) = call_in_new_process(enlarge_by_every_way_in, INTERP_EXT_CUDA="0")
    assert ours == dict.fromkeys(ours, False)
    assert "INTERP_EXT_CUDA=0" in warning


def test_deterministic_mode_changes_nothing():
    case = Case((1, 384, 16, 16, 16), (32, 32, 32), "linear")
    x, gradient = case.input("cuda"), case.output_gradient("cuda")
    expected = input_gradient(resizer(case), x, gradient)
    torch.use_deterministic_algorithms(True)
    try:
        assert_same_bits(input_gradient(resizer(case), x, gradient), expected)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_memory_beyond_the_output_is_tables(case):
    x = case.input("cuda")
    torch.cuda.reset_peak_memory_stats()
    output = resizer(case)(x)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 2**17
    assert_matches(output, on_cpu(case))


@pytest.mark.parametrize(
    ("shape", "layout"),
    [((17, 256, 512, 512), torch.channels_last), ((2048, 256, 8, 8), torch.contiguous_format)],
    ids=["past 2^31 elements", "past the grid"],
)
def test_large_batches_forward_and_backward(shape, layout):
    if math.prod(shape) > 2**30 and torch.cuda.mem_get_info()[0] < 16 * 2**30:
        pytest.skip("needs 16 GiB of GPU memory")
    x = torch.empty(shape, dtype=torch.bfloat16, device="cuda", memory_format=layout).uniform_()
    output = interpolate(x.requires_grad_(), scale_factor=2)
    (gradient,) = torch.autograd.grad(output, x, output.detach())
    for sample in (0, len(x) // 2, -1):
        assert torch.equal(output[sample, :, 1::2, 1::2], x[sample])
        assert torch.equal(gradient[sample], 4 * x[sample])
