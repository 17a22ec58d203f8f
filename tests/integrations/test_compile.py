"""`torch.compile` traces whole graphs, once for every size, with the results of eager mode."""

import pytest
import torch
from support.cases import METHODS, Case, method_arguments
from support.checks import assert_same_bits, input_gradient, resizer
from support.compiling import assert_one_graph_serves, trace
from support.tensors import random_tensor

from interp_ext import interpolate

pytestmark = pytest.mark.torch_internals


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


@pytest.mark.parametrize("rank", [3, 4, 5])
def test_every_method_traces_without_a_graph_break(rank, device):
    def every_method(x):
        outputs = [interpolate(x, scale_factor=1.3, **method_arguments(m, rank)) for m in METHODS]
        return torch.stack(outputs)

    x = random_tensor((2, 3, 3, 7, 9)[:rank], device=device)
    assert_same_bits(trace(every_method)(x), every_method(x))


@pytest.mark.parametrize("method", ["nearest", "area", "cubic_aa"])
def test_one_graph_serves_every_input_and_target_size(method, device):
    def resize_like(x, target):
        return interpolate(x, size=target.shape[2:], **method_arguments(method, 4))

    # Up, down, unchanged, doubled, and past the length at which precision changes.
    sizes = [(5, 7, 11, 13), (20, 30, 6, 4), (8, 9, 8, 9), (6, 6, 12, 12), (4, 20_000, 5, 9)]
    inputs = [random_tensor((2, 3, *s[:2]), layout="channels_last", device=device) for s in sizes]
    calls = [(x, torch.empty(1, 1, *s[2:])) for x, s in zip(inputs, sizes, strict=True)]
    assert_one_graph_serves(resize_like, *calls)


@pytest.mark.parametrize("recompute", [None, True])
def test_one_graph_serves_every_input_size_with_a_scale_factor(recompute, device):
    def enlarge(x):
        return interpolate(x, scale_factor=1.2, mode="bicubic", recompute_scale_factor=recompute)

    sizes = [(5, 7), (4, 4), (20, 31), (10, 9)]
    calls = [(random_tensor((2, 3, *size), device=device),) for size in sizes]
    assert_one_graph_serves(enlarge, *calls)


def test_one_graph_serves_every_lone_size(device):
    x = random_tensor((2, 3, 5, 7), device=device)
    assert_one_graph_serves(lambda x, n: interpolate(x, size=n), (x, 13), (x, 17), (x, 4))


def test_a_bad_call_raises_what_it_does_in_eager_mode():
    with pytest.raises(ValueError, match="one value for each"):
        torch.compile(lambda x: interpolate(x, (5,)), backend="eager")(torch.ones(1, 1, 2, 2))


def test_inductor_trains_a_block(device):
    case = Case((2, 4, 9, 11), (20, 7), "cubic_aa", layout="channels_last")

    def block(x):
        return resizer(case)(x * 2) + 1

    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    x, gradient = case.input(device), case.output_gradient(device)
    torch.testing.assert_close(
        input_gradient(compiled, x, gradient), input_gradient(block, x, gradient)
    )
    torch.testing.assert_close(compiled(x.requires_grad_()), block(x))
