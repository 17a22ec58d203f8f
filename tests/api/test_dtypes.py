"""What each dtype adds to the contract: copied bits, the rounding of integers, and long sums."""

from functools import partial
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from support.backends import on_each_backend
from support.cases import METHODS, SATURATING_DTYPES, Case, method_arguments
from support.checks import (
    assert_matches,
    assert_same_bits,
    check_case_forward,
    check_forward,
    input_gradient,
    resizer,
)
from support.kernels import on_each_instruction_set
from support.oracles import reference
from support.tensors import LAYOUTS, random_tensor

from interp_ext import compat, fused, interpolate, patch, resize

EVERY_DTYPE = (
    *(torch.bool, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64),
    *(torch.float8_e5m2, torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "every_other"])
@pytest.mark.parametrize("size", [(9, 74), (7, 51), (3, 16), (2, 3)], ids=str)
@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_nearest_copies_bits(dtype, size, layout, device):
    x = random_tensor((2, 3, 5, 37), dtype, layout, device)
    if dtype != torch.bool:
        # Random bytes hold subnormals and NaNs with payloads, which arithmetic would change.
        noise = random_tensor((*x.shape, dtype.itemsize), torch.uint8, device=device)
        x.unsqueeze(-1).view(torch.uint8).copy_(noise)
    axes = reference.interpolate_axes(x, size=size)
    expected = reference.forward(x.contiguous().unsqueeze(-1).view(torch.uint8), axes)
    for actual in on_each_instruction_set(device, lambda: interpolate(x, size=size)).values():
        assert_same_bits(actual, expected.contiguous().view(dtype).squeeze(-1))


def test_nearest_respects_lazy_conjugation_and_negation(device):
    x = random_tensor((1, 2, 3, 4), torch.complex64, device=device)
    expected = interpolate(x, size=5).conj().resolve_conj()
    assert torch.equal(interpolate(x.conj(), size=5), expected)
    assert torch.equal(interpolate(x.conj().imag, size=5), expected.imag)


@pytest.mark.parametrize(("values", "mean"), [([0, 1], 1), ([254, 255], 255), ([0, 0, 1], 0)])
def test_uint8_area_rounds_half_up(values, mean, device):
    x = torch.tensor([[values]], dtype=torch.uint8, device=device)
    assert interpolate(x, size=1, mode="area").item() == mean


def test_uint8_area_rounds_once_for_all_axes(device):
    # Rounding each row first would give 1.
    x = torch.tensor([[[[0, 1], [0, 0]]]], dtype=torch.uint8, device=device)
    assert interpolate(x, size=1, mode="area").item() == 0


@pytest.mark.parametrize(("excess", "mean"), [(-1, 254), (0, 255)])
def test_uint8_area_is_exact_past_32_bit_sums(excess, mean, device):
    x = torch.full((1, 1, 4200, 4200), 254, dtype=torch.uint8, device=device)
    x.view(-1)[: x.numel() // 2 + excess] = 255
    assert interpolate(x, size=1, mode="area").item() == mean


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("size", [(75, 90), (20, 31)], ids=str)
@pytest.mark.parametrize("method", ["cubic", "lanczos"])
def test_uint8_overshoot_is_clipped_after_each_axis(method, size, layout, device):
    case = Case((1, 3, 33, 47), size, method, torch.uint8, layout)
    x = (case.input(device) > 127).to(torch.uint8) * 255
    check_forward(resizer(case), x, reference.interpolate_axes(x, **case.arguments))


@pytest.mark.parametrize("height", [63, 64, 65, 129])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_uint8_heights_around_a_block_of_rows(height, layout, device):
    for size in ((height, 37), (40, 37)):
        check_case_forward(Case((2, 3, height, 90), size, "cubic_aa", torch.uint8, layout), device)


@pytest.mark.parametrize("method", ["linear_aa", "cubic_aa", "lanczos"])
def test_uint8_past_the_fixed_point_range_is_summed_in_floating_point(method, device):
    arguments = {"size": 2, **method_arguments(method, 3)}
    x = random_tensor((1, 2, 2**18 + 5), torch.uint8, device=device)
    x[..., : 2**17] //= 4
    expected = reference.forward(x.double(), reference.interpolate_axes(x, **arguments))
    for actual in on_each_instruction_set(device, lambda: interpolate(x, **arguments)).values():
        assert_matches(actual, expected.round().to(torch.uint8))


each_sign = pytest.mark.parametrize("dtype", SATURATING_DTYPES, ids=str)
FILTERS = [method for method in METHODS if "nearest" not in method]

# Each is (shape, target). Between them they reach every kernel that loads or stores 16 bits.
SATURATING_GEOMETRIES = (
    ((1, 2, 37), (50,)),
    ((3, 4, 301), (23,)),
    ((1, 3, 9, 21), (20, 45)),
    ((1, 2, 41, 150), (5, 19)),
    ((1, 67, 8, 10), (4, 5)),
    ((1, 2, 4, 8), (1.2, 1.1)),
    ((1, 3, 4, 6, 17), (7, 3, 34)),
)
# Every geometry with every filter, while signs and layouts take turns.
SATURATING_CASES = [
    *(
        Case(*geometry, method, SATURATING_DTYPES[(i // 2) % 2], LAYOUTS[i % 2])
        for i, (method, geometry) in enumerate(product(FILTERS, SATURATING_GEOMETRIES))
    ),
    *(
        Case((2, 3, 7, 19), (11, 14), "cubic", SATURATING_DTYPES[i % 2], layout)
        for i, layout in enumerate(LAYOUTS[2:])
    ),
]


def check_on_each_backend(function, x, expected):
    for name, actual in on_each_backend(x.device, lambda: function(x)).items():
        assert actual.dtype == x.dtype
        assert_matches(actual, expected, label=name)


def extremes(shape, dtype, device):
    """Noise of only the least and the greatest value."""
    info = torch.iinfo(dtype)
    return torch.where(random_tensor(shape, torch.bool), info.max, info.min).to(device, dtype)


@pytest.mark.parametrize("case", SATURATING_CASES, ids=str)
def test_16_bit_integers_are_the_floating_result_rounded_once(case, device):
    x = case.input(device)
    expected = reference.forward(x, reference.interpolate_axes(x, **case.arguments))
    check_on_each_backend(resizer(case), x, expected)


@each_sign
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    ("size", "mode"), [((8, 68), "bilinear"), ((2, 17), "area"), ((2, 17), "inter-area")], ids=str
)
def test_16_bit_ties_go_to_even(size, mode, layout, dtype, device):
    # The weights are multiples of 1/16, so every sum is exact.
    x = random_tensor((1, 67, 4, 34), dtype, layout, device)
    exact = F.interpolate(x.cpu().double(), size, mode=mode.removeprefix("inter-"))
    assert (exact.frac().abs() == 0.5).any()
    check_on_each_backend(lambda x: interpolate(x, size, mode=mode), x, exact.round().to(dtype))


@each_sign
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("method", ["cubic", "lanczos"])
def test_16_bit_overshoot_saturates_once_at_both_ends(method, layout, dtype, device):
    case, info = Case((1, 8, 9, 21), (20, 45), method), torch.iinfo(dtype)
    x = extremes(case.shape, dtype, device).contiguous(memory_format=layout)
    expected = reference.forward(x, reference.interpolate_axes(x, **case.arguments))
    assert expected.min() < info.min - 1000 and expected.max() > info.max + 1000
    check_on_each_backend(resizer(case), x, expected)


@pytest.mark.parametrize(
    ("value", "dtype"), [(65535, torch.uint16), (-32768, torch.int16), (32767, torch.int16)]
)
@pytest.mark.parametrize("method", ["area", "linear", "cubic", "linear_aa", "lanczos"])
def test_16_bit_constants_stay_constant(method, value, dtype, device):
    for shape, size in (((9, 11), (23, 7)), ((1500,), (3,)), ((23, 22, 9), (1, 1, 4))):
        case = Case((1, 2, *shape), size, method)
        x = torch.full(case.shape, value, dtype=dtype, device=device)
        check_on_each_backend(resizer(case), x, torch.full(case.output_shape, value, dtype=dtype))


@pytest.mark.parametrize("rows", [250, 340, 440, 500])
def test_16_bit_means_of_equal_terms_do_not_drift(rows, device):
    # Equal terms round the same way at every step, and each column has a value of its own.
    values = torch.arange(65535 - 255, 65536).to(device, torch.uint16).view(1, 1, 1, -1)
    x = values.expand(1, 1, 2 * rows, -1).contiguous()
    expected = values.expand(1, 1, 2, -1)
    check_on_each_backend(lambda x: interpolate(x, (2, 256), mode="area"), x, expected)


@each_sign
@pytest.mark.parametrize("shape", [(1, 2, 300, 400), (1, 1, 3, 40_001), (1, 1, 9001, 6)], ids=str)
def test_16_bit_long_means(shape, dtype, device):
    x = random_tensor(shape, dtype, device=device)
    for size in ((1, 1), (2, 3)):
        expected = F.interpolate(x.cpu().double(), size, mode="area")
        check_on_each_backend(partial(interpolate, size=size, mode="area"), x, expected)


@each_sign
@pytest.mark.parametrize(
    "options",
    [
        {"size": (7, 20), "region": [(-0.3, 1), (1.2, 0.1)]},
        {"size": (5, 2, 7, 20), "filter": "cubic"},
        {"size": (3, 4), "filter": "area"},
    ],
    ids=["a mirrored region", "four axes", "area"],
)
def test_resize_takes_16_bit_integers(options, dtype, device):
    x = random_tensor((3, 4, 5, 9), dtype, device=device)
    for fill in (torch.iinfo(dtype).min, torch.iinfo(dtype).max):
        call = partial(resize, fill=fill, **options)
        check_on_each_backend(call, x, call(x.double()))


@each_sign
def test_the_other_ways_in_take_16_bit_integers_or_refuse_them(dtype, device):
    x = random_tensor((1, 2, 4, 6), dtype, device=device)
    expected = interpolate(x, (8, 12), mode="bilinear")
    assert_same_bits(patch(F.interpolate)(x, (8, 12), mode="bilinear"), expected)
    assert_same_bits(interpolate(x, torch.tensor([8, 12]), mode="bilinear"), expected)
    assert_same_bits(resize(x, out=torch.empty_like(expected)), expected)
    assert_same_bits(compat.paddle.interpolate(x, (8, 12), mode="bilinear"), expected)
    # ONNX Runtime truncates every integer.
    truncated = interpolate(x.double(), (8, 12), mode="bilinear").trunc().to(dtype)
    assert_same_bits(compat.onnx.resize(x, sizes=[1, 2, 8, 12], mode="linear"), truncated)
    with pytest.raises(NotImplementedError, match="no gradient"):
        compat.paddle.bilinear_interp_grad(x, output_grad=expected, out_h=8, out_w=12)
    with pytest.raises(NotImplementedError, match="must be float64"):
        fused.argmax(x, (8, 12))


@pytest.mark.parametrize("shape", [(1, 1, 3_000_001), (1, 1, 300_001, 2), (1, 1, 1200, 1300)])
def test_float32_sums_of_many_terms_do_not_drift(shape, device):
    # Equal terms round the same way at every step, which is a running sum's worst case.
    x = torch.full(shape, 0.7, device=device)
    pixel = torch.full((1,) * len(shape), 0.7, device=device)

    def sums():
        total = input_gradient(lambda pixel: interpolate(pixel, size=shape[2:]), pixel, x)
        return interpolate(x, size=1, mode="area"), total / x.numel()

    for name, (mean, mean_by_gradient) in on_each_instruction_set(device, sums).items():
        assert_matches(mean, pixel, label=name)
        assert_matches(mean_by_gradient, pixel, label=name)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_cpu_autocast_leaves_the_dtype_alone(dtype):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        output = interpolate(random_tensor((1, 2, 4, 4), dtype), size=7, mode="bilinear")
    assert output.dtype == dtype
