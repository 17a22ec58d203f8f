"""What each dtype adds to the contract: copied bits, uint8's rounding, and long sums."""

import pytest
import torch
from support.cases import Case, method_arguments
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
from support.tensors import random_tensor

from interp_ext import interpolate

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
