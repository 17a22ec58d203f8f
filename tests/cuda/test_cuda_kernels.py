"""What is particular to the CUDA kernels, on every route: on a GPU, or under `make emulate`."""

import random

import pytest
import torch
from hypothesis import given
from support import emulation
from support.cases import DTYPES, SATURATING_DTYPES, Case
from support.checks import assert_matches, assert_same_bits, check_forward, input_gradient, resizer
from support.cuda_cases import VARIANT_CASES, check_case
from support.kernels import on_each_instruction_set
from support.oracles import reference
from support.strategies import cases
from support.tensors import random_tensor

from interp_ext import _native, interpolate, resize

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


@given(case=cases((*DTYPES, *SATURATING_DTYPES)))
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


def test_narrow_channels_of_which_only_some_slices_are_aligned():
    shape = (2, 2, 2, 2, 2, 3, 16)
    strides = (1601, 784, 368, 160, 64, 16, 1)
    x = random_tensor((3300,), torch.uint8, device=DEVICE).as_strided(shape, strides)

    def call():
        return resize(x, (6,), dims=(5,), filter="nearest")

    for actual in on_each_instruction_set(DEVICE, call).values():
        assert torch.equal(actual, x.repeat_interleave(2, 5))


@pytest.mark.parametrize("method", ["area", "linear_aa"])
@pytest.mark.parametrize("shape", [(1, 1, 300_000), (1, 2, 500, 300), (1, 1, 90, 90, 8)])
def test_a_long_float32_sum_of_equal_terms_does_not_drift(shape, method):
    case = Case(shape, (1,) * (len(shape) - 2), method)
    x = torch.full(shape, 0.7, device=DEVICE)
    for actual in on_each_instruction_set(DEVICE, lambda: resizer(case)(x)).values():
        assert_matches(actual, torch.full(case.output_shape, 0.7))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_a_large_mean_of_bytes_rounds_exactly(layout):
    x = random_tensor((1, 2, 300, 400), torch.uint8, layout, DEVICE).fill_(254)
    x[:, :, :150] = 255
    x[0, 1, 0, 0] = 254  # Just short of the tie.
    for actual in on_each_instruction_set(DEVICE, lambda: interpolate(x, 1, mode="area")).values():
        assert actual.flatten().tolist() == [255, 254]


@pytest.mark.parametrize(
    "case",
    [
        Case((1, 1, 20_000), (6_667,), "linear"),
        Case((1, 1, 16_385), (49_153,), "linear_corners"),
        Case((1, 2, 17_001), (1.37,), "cubic", torch.bfloat16),
        Case((1, 1, 30_000), (10_000,), "linear_aa"),
        Case((1, 1, 17_000), (0.61,), "lanczos"),
        Case((1, 1, 20_011), (7_001,), "area"),
    ],
    ids=str,
)
def test_coordinates_in_fixed_point(case):
    check_case(case, DEVICE)


@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("outputs", [49, 147, 1029, 3 * 343 - 2])
def test_exact_coordinates_that_are_whole_numbers_read_one_pixel(outputs, coordinates):
    x = random_tensor((343,), torch.float32)
    x[::2] = torch.nan

    def calls(x):
        options = {"dims": (0,), "coordinates": coordinates}
        return [resize(x, (outputs,), filter=name, **options) for name in ("nearest", "linear")]

    _native.use_instruction_set(_native.instruction_sets()[0])
    nearest, linear = calls(x)
    for actual in on_each_instruction_set(DEVICE, lambda: calls(x.to(DEVICE))).values():
        assert_same_bits(actual[0], nearest)
        finite = linear.isfinite()
        assert_matches(actual[1].cpu()[finite], linear[finite])


@pytest.mark.parametrize("seed", range(8))
def test_any_constants_give_right_results(seed):
    generator = random.Random(seed)
    controls = emulation.controls() if emulation.LIBRARY else _native.cuda_controls
    values = {name: generator.choice(each) for name, each in controls.constants().items()}
    with controls.tuned(**values):
        for case in generator.sample(VARIANT_CASES, 8):
            check_case(case, DEVICE)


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
