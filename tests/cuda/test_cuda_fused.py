"""What is particular to the fused CUDA kernels: on a GPU, or under `make emulate`.

tests/fused has the tests of values that every backend passes.
"""

import random

import pytest
import torch
from support import emulation
from support import fused_checks as checks
from support.checks import assert_same_bits
from support.cuda_cases import check_fused_calls
from support.fused_cases import FusedCase
from support.kernels import on_each_instruction_set
from support.tensors import LAYOUTS

from interp_ext import _native, fused

pytestmark = pytest.mark.skipif(
    not (emulation.LIBRARY or torch.cuda.is_available()), reason="needs a GPU or `make emulate`"
)
DEVICE = "cpu" if emulation.LIBRARY else "cuda"


def controls():
    return emulation.controls() if emulation.LIBRARY else _native.cuda_controls


def test_every_variant_is_reached_and_agrees_with_the_cpu():
    reached = check_fused_calls(DEVICE, controls())
    assert reached == {name for name in controls().all_variants() if name.startswith("fused")}


def several_tiles(seed):
    """Mostly enlargements of uneven ratios, whose tiles end at every kind of place."""
    chance = random.Random(seed)
    axes = chance.choice([1, 2, 2, 2, 3])
    longest = {1: [600], 2: chance.choice([[50, 80], [300, 9]]), 3: [5, 20, 40]}[axes]
    size = tuple(chance.randint(length // 2, length) for length in longest)
    ratios = [chance.choice([1, 2, chance.uniform(1, 1.2), 20 ** chance.random()]) for _ in size]
    inputs = [max(1, round(length / ratio)) for length, ratio in zip(size, ratios, strict=True)]
    method = chance.choice(["linear", "linear", "linear_corners", "nearest", "cubic"])
    shape = (chance.randint(1, 2), chance.choice([2, 4, 5, 9]), *inputs)
    return FusedCase(shape, size, method, layout=chance.choice(LAYOUTS), seed=seed)


@pytest.mark.parametrize("seed", range(12))
def test_several_tiles_with_any_constants(seed):
    case, chance = several_tiles(seed), random.Random(seed)
    constants = {
        name: chance.choice([default, least, most])
        for name, (default, least, most) in controls().constants().items()
        if name.startswith(("fused", "shared"))
    }
    with controls().tuned(**constants):
        checks.check_max(case, DEVICE)
        checks.check_threshold(case, DEVICE)
        checks.check_softmax_stats(case, DEVICE, squared=seed % 2 == 0)


def any_resize(chance, lengths):
    """The ops' arguments after `input`, with rules and scales that no public function passes."""

    def size_and_scale(inputs):
        size = [chance.choice([chance.randint(1, 40), n * chance.randint(1, 3)]) for n in inputs]
        scale = [
            out / n * 1.5 ** chance.uniform(-1, 1) for out, n in zip(size, inputs, strict=True)
        ]
        return size, chance.choice([None, scale])

    first_size, first_scale = size_and_scale(lengths) if chance.random() < 0.3 else (None, None)
    lengths, crop = first_size or lengths, None
    if chance.random() < 0.3:
        starts = [chance.randrange(n) for n in lengths]
        lengths = [chance.randint(1, n - at) for n, at in zip(lengths, starts, strict=True)]
        crop = starts + lengths
    filters = [
        "nearest_ceil",
        "nearest_half_down",
        "cubic",
        "lanczos",
        "pool",
        "area",
        "inter_area",
    ]
    filter = chance.choice(["linear", chance.choice(filters)])
    coordinates = ["half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric"]
    return [
        *size_and_scale(lengths),
        *(first_size, first_scale, crop, filter),
        "half_pixel" if filter in filters[-3:] else chance.choice(coordinates),
        filter in ("linear", "cubic", "lanczos") and chance.random() < 0.2,
        -0.75,
        chance.choice(["clamp", "clamp", "drop"]),
        chance.choice(["exact", "torch", "float32_product", "float32_step", "float32_quotient"]),
    ]


@pytest.mark.parametrize("seed", range(40))
def test_any_rules_give_what_the_cpu_gives(seed):
    chance = random.Random(seed)
    lengths = [chance.randint(1, 30) for _ in range(chance.randint(1, 2))]
    resize, ops = any_resize(chance, lengths), torch.ops.interp_ext
    case = FusedCase((1, chance.choice([2, 5]), *lengths), tuple(resize[0]), seed=seed)

    def results(device):
        x, target = case.input(device), case.target(device)
        return [
            ops.resize_max(x, *resize)[0],
            *ops.resize_cross_entropy(x, *resize, target, None, -100, "mean", 0.0, True),
        ]

    _native.use_instruction_set(_native.instruction_sets()[0])
    expected = results("cpu")
    for actual in on_each_instruction_set(DEVICE, lambda: results(DEVICE)).values():
        torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-4, check_device=False)


def test_the_order_of_blocks_and_threads_changes_no_bit():
    """The emulator takes another order for each launch, and a GPU may."""
    case = FusedCase((1, 5, 7, 9), (21, 40))
    x, target = case.input(DEVICE), case.target(DEVICE)
    runs = on_each_instruction_set(
        DEVICE, lambda: [checks.all_results(x, target) for _ in range(2)]
    )
    for first, second in runs.values():
        for name in first:
            assert_same_bits(second[name], first[name])


def test_more_parts_than_one_stretch_of_a_sum():
    """Each image is one tile."""
    x = torch.zeros(1, 2, 1, device=DEVICE).expand(4100, -1, -1)
    target = torch.zeros(4100, 1, dtype=torch.uint8, device=DEVICE)
    weight = torch.ones(2, device=DEVICE)
    loss = fused.cross_entropy(x, target, weight, reduction="sum")
    torch.testing.assert_close(loss.cpu(), 4100 * torch.tensor(2.0).log())


@pytest.mark.parametrize("lengths", [(300_000,), (30_000, 1)], ids=str)
def test_a_mean_over_a_long_window_does_not_drift(lengths):
    x = torch.full((1, 1, *lengths), 0.1, device=DEVICE)
    assert fused.max(x, 1, mode="area").values.item() == pytest.approx(0.1, rel=1e-5)
