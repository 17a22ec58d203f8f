"""Nothing of the size of the resized tensor is stored, so that size may pass 2^31 elements."""

import math
import sys
from functools import partial

import pytest
import torch
from support import fused_checks as checks
from support.checks import assert_matches, assert_same_bits
from support.fused_cases import SPREAD, FusedCase
from support.processes import call_in_new_process

from interp_ext import fused

memory = pytest.importorskip("benchmarks.memory", reason="run python -m pytest in the checkout")

MEGABYTE = 2**20
# The resized tensors would take 150 MB or more.
MEMORY_CASES = [
    FusedCase((1, 150, 64, 64), (512, 512)),
    FusedCase((2, 150, 40, 50), (333, 444), "cubic", torch.bfloat16, "channels_last"),
    FusedCase((1, 200, 16, 16, 16), (60, 60, 60)),
    FusedCase((1, 200, 2000), (200_000,)),
    FusedCase((1, 200, 2, 2), (450, 450), "lanczos"),
    FusedCase((1, 200, 300, 4), (100, 2000), "linear_aa"),
]


def gradient_of(loss_of, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(loss_of(x), x)[0]


def calls_of(case, device):
    x, target, size, options = case.input(device), case.target(device), case.size, case.options
    losses = {
        "max": lambda x: fused.max(x, size, **options).values.sum(),
        "mean": lambda x: fused.cross_entropy(x, target, label_smoothing=0.1, **options),
        "stats": lambda x: sum(r.sum() for r in fused.softmax_stats(x, target, **options)[:2]),
    }
    return {name: partial(gradient_of, loss, x) for name, loss in losses.items()} | {
        "argmax": partial(fused.argmax, x, size, first_size=size, **options),
        "threshold": partial(fused.threshold, x, size, first_size=size, **options),
    }


def excesses(device, peak_beyond_result):
    """The calls that take more than 32 bytes a pixel, two float32 gradients and some rows."""
    for call in calls_of(FusedCase((1, 3, 50, 50), (300, 300)), device).values():
        call()
    found = {}
    for case in MEMORY_CASES:
        allowance = 32 * math.prod(case.pixels) + 8 * math.prod(case.shape) + 8 * MEGABYTE
        for name, call in calls_of(case, device).items():
            if (peak := peak_beyond_result(call)) > allowance:
                found[f"{case} {name}"] = peak // MEGABYTE, allowance // MEGABYTE
    return found


def excesses_on_the_cpu():
    torch.set_num_threads(2)
    return excesses("cpu", memory.peak_beyond_result)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_extra_memory_is_small():
    # Freed temporaries then go straight back to the system, and leave no holes in malloc's heap.
    assert call_in_new_process(excesses_on_the_cpu, MALLOC_MMAP_THRESHOLD_="131072") == {}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_extra_memory_is_small_on_cuda():
    def peak_beyond_result(call):
        torch.cuda.reset_peak_memory_stats()
        before, result = torch.cuda.memory_allocated(), call()
        return torch.cuda.max_memory_allocated() - before - result.nbytes

    assert excesses("cuda", peak_beyond_result) == {}


def test_more_than_two_billion_resized_logits(device):
    """Every image is the same, so the last must give what the first gives alone."""
    case = FusedCase((1, 256, 4, 4), (512, 512))
    x, target, images = case.input(device), case.target(device, torch.uint8, 255), 33
    batch, targets = x.expand(images, -1, -1, -1), target.expand(images, -1, -1)
    assert targets.numel() * 256 > 2**31
    labels = fused.argmax(batch, 512, dtype=torch.uint8)
    assert_same_bits(labels[-1:], fused.argmax(x, 512, dtype=torch.uint8))

    x.requires_grad_(), batch.requires_grad_()
    alone = fused.cross_entropy(x, target, ignore_index=255)
    together = fused.cross_entropy(batch, targets, ignore_index=255)
    assert_matches(together, alone, SPREAD)
    (expected,), (gradient,) = torch.autograd.grad(alone, x), torch.autograd.grad(together, batch)
    assert_matches(gradient[-1:] * images, expected, expected.abs().max().item())


def test_a_mask_of_more_than_two_billion_elements(device):
    x = FusedCase((1, 2050, 2, 2), (1024, 1024)).input(device)
    chosen = [0, 2047, 2048, 2049]  # Both ends, and either side of the 2^31st element.
    assert_same_bits(fused.threshold(x, 1024)[:, chosen], fused.threshold(x[:, chosen], 1024))


@pytest.mark.parametrize("far_dim", range(4))
def test_an_input_with_far_apart_elements(far_dim, device):
    """Only the few pages that are read are ever touched."""
    case = FusedCase((3, 3, 3, 3), (7, 19), dtype=torch.float16)
    small, target = case.input(device), case.target(device)
    strides = list(small.stride())
    strides[far_dim] = 2**30 + 2**20
    spread = torch.empty_strided(small.shape, strides, dtype=small.dtype, device=device)
    expected = checks.all_results(small, target)
    torch.testing.assert_close(checks.all_results(spread.copy_(small), target), expected)


def test_a_mean_over_many_pixels_loses_nothing(device):
    """A running sum in float32 would stall long before 2^25 terms."""
    x = torch.zeros(1, 2, 3, 3, device=device, requires_grad=True)
    target = torch.zeros(1, 6000, 6000, dtype=torch.uint8, device=device)
    loss = fused.cross_entropy(x, target, mode="nearest")
    assert_matches(loss, torch.tensor(math.log(2)))
    expected = torch.tensor([-0.5, 0.5]).view(1, 2, 1, 1).expand(x.shape)
    assert_matches(torch.autograd.grad(loss, x)[0] * 9, expected, 10)
    stats = fused.softmax_stats(x.detach(), target[:, :1000])
    assert_matches(stats.prob_sum / 6e6, torch.full((1, 2), 0.5))
