"""What is particular to the CUDA kernels, on every route: on a GPU, or under `make emulate`."""

import pytest
import torch
from hypothesis import given
from support import emulation
from support.cases import Case
from support.checks import assert_same_bits, check_forward, input_gradient, resizer
from support.cuda_cases import VARIANT_CASES, check_case
from support.kernels import on_each_instruction_set
from support.oracles import reference
from support.strategies import cases
from support.tensors import random_tensor

from interp_ext import _native, interpolate

pytestmark = pytest.mark.skipif(
    not (emulation.LIBRARY or torch.cuda.is_available()), reason="needs a GPU or `make emulate`"
)
DEVICE = "cpu" if emulation.LIBRARY else "cuda"


@pytest.fixture(autouse=True, scope="module")
def _every_route():
    with emulation.on_every_route():
        yield


@pytest.mark.parametrize("case", VARIANT_CASES, ids=str)
def test_variant(case):
    check_case(case, DEVICE)


@given(case=cases())
def test_random_call(case):
    check_case(case, DEVICE)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8])
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("offset", [1, 2, 4])
def test_aligned_rows_at_a_misaligned_address(offset, mode, dtype):
    shape = (2, 3, 8, 16)
    x = random_tensor((offset + 768,), dtype, device=DEVICE)[offset:].view(shape)
    arguments = {"size": (12, 32), "mode": mode}
    check_forward(
        lambda x: interpolate(x, **arguments), x, reference.interpolate_axes(x, **arguments)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8, torch.complex128])
def test_more_dimensions_than_a_kernel_walks(dtype):
    x = random_tensor((2, 3, 2, 2, 3, 2, 5, 6), dtype, "reversed_dims")
    rules = ("nearest_floor",) if dtype.is_complex else ("cubic",)

    def call(x):
        return torch.ops.interp_ext.resize(x, [1, 7], [5, 4], None, *rules, arithmetic="torch")

    _native.use_instruction_set(_native.instruction_sets()[0])
    expected = call(x)
    for actual in on_each_instruction_set(DEVICE, lambda: call(x.to(DEVICE))).values():
        torch.testing.assert_close(actual.cpu(), expected)


@pytest.mark.parametrize(
    "case",
    [
        Case((1, 6, 8, 8, 8), (16, 16, 16), "linear"),
        Case((2, 8, 3, 3), (65, 65), "cubic", torch.bfloat16, "channels_last"),
        Case((1, 3, 1, 1), (128, 128), "linear", torch.float16),
    ],
    ids=str,
)
def test_the_gradient_has_the_same_bits_on_every_run(case):
    x, gradient = case.input(DEVICE), case.output_gradient(DEVICE)
    runs = on_each_instruction_set(
        DEVICE, lambda: [input_gradient(resizer(case), x, gradient) for _ in range(4)]
    )
    for first, *others in runs.values():
        for other in others:
            assert_same_bits(other, first)


@pytest.mark.parametrize(
    "case",
    [
        Case((70_000, 1, 2, 2), (4, 4), "nearest"),
        Case((1, 70_000, 2, 2), (3, 3), "linear", layout="channels_last"),
        Case((70_000, 1, 2, 2), (3, 3), "linear", torch.uint8),
    ],
    ids=str,
)
def test_more_planes_than_a_grid_has_rows(case):
    check_case(case, DEVICE)
