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
