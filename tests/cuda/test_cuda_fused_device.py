"""The fused ops with streams, graphs and a GPU that is not served. Needs a GPU or the stand-in."""

import warnings

import pytest
import torch
from support.fused_cases import FusedCase
from support.processes import call_in_new_process

from interp_ext import _native, fused

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CASE = FusedCase((2, 11, 5, 9), (20, 36))


def forward_results(x, target, boxes):
    return [
        fused.argmax(x, CASE.size),
        fused.threshold(x, CASE.size, boxes=boxes),
        fused.cross_entropy(x.detach().requires_grad_(), target).detach(),
        *fused.softmax_stats(x, target),
    ]


def operands(device):
    boxes = torch.tensor([2.0, 3, 30, 17], device=device).expand(2, 11, 4)
    return CASE.input(device), CASE.target(device), boxes


def assert_as_on_the_cpu(results):
    expected = forward_results(*operands("cpu"))
    torch.testing.assert_close(results, expected, check_device=False)


def test_a_call_can_be_captured_in_a_graph():
    source, *others = operands("cuda")
    x, graph = torch.zeros_like(source), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = forward_results(x, *others)
    x.copy_(source)
    graph.replay()
    assert_as_on_the_cpu(results)


def test_work_goes_to_the_current_stream():
    source, *others = operands("cuda")
    x = torch.zeros_like(source)
    forward_results(x, *others)  # Loading a kernel may wait for the device.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # On any other stream the kernels would now read zeros.
        results = forward_results(x.copy_(source), *others)
    torch.cuda.synchronize()
    assert_as_on_the_cpu(results)


class Forward(torch.nn.Module):
    def forward(self, x, target):
        return fused.argmax(x, CASE.size), fused.cross_entropy(x, target)


def kernels_of_each_way_in():
    """Checks the values. Returns how many kernels each way launched, and our warnings."""
    x, target, _ = operands("cuda")
    expected = Forward()(x.cpu(), target.cpu())
    exported = torch.export.export(Forward(), (x.cpu(), target.cpu())).module()

    def check(module):
        torch.testing.assert_close(module(x, target), expected, check_device=False)

    ways = {
        "eager": lambda: check(Forward()),
        "exported": lambda: check(exported),
        # This skips the kernel for autograd, which is the first to ask about the GPU.
        "inference": torch.inference_mode()(lambda: check(exported)),
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        counts = {name: len(_native.cuda_controls.launches_of(way)) for name, way in ways.items()}
    return counts, [str(w.message) for w in caught if "torch resizes" in str(w.message)]


def test_every_way_in_reaches_the_kernels():
    counts, told = kernels_of_each_way_in()
    assert (counts, told) == (dict.fromkeys(counts, 5), [])


def test_on_request_every_way_in_gets_the_plain_definition():
    counts, (warning,) = call_in_new_process(kernels_of_each_way_in, INTERP_EXT_CUDA="0")
    assert counts == dict.fromkeys(counts, 0)
    assert "INTERP_EXT_CUDA=0" in warning


def test_an_axis_too_long_for_a_table_is_refused():
    x = torch.zeros(1, 1, 1, device="cuda").expand(1, 2, 2**30)
    with pytest.raises((RuntimeError, ValueError), match=r"fewer than 2\^30 pixels"):
        fused.argmax(x, 4)
