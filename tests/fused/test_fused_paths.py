"""Inputs that are made for the CPU kernels' shortcuts: left-out classes, tiles and kept plans."""

import dataclasses
import math
import operator

import pytest
import torch
import torch.nn.functional as F
from support import fused_checks as checks
from support.fused_cases import FusedCase
from support.kernels import on_each_instruction_set
from support.tensors import random_values

import interp_ext
from interp_ext import fused
from interp_ext.fused import _ops

LINEAR = "linear", "half_pixel", False, -0.75, "clamp", "torch"


class FewWinners(FusedCase):
    """As in a real image: a few classes contend, and single logits of the others stand out."""

    def input(self, device="cpu"):
        x = super().input(device)
        low = random_values(self.shape, seed=self.seed + 5) > 3 / math.prod(self.shape[1:]) * 8
        low[:, 3::7] = False
        return x.copy_(torch.where(low.to(device), x / 8 - 3.4, x.abs()))


@pytest.mark.parametrize(
    "case",
    [
        FewWinners((1, 60, 50, 21), (130, 70)),
        FewWinners((2, 40, 9, 70), (36, 150), layout="channels_last"),
        FewWinners((1, 40, 30, 9), (61, 40), dtype=torch.float64, layout="every_other"),
        FewWinners((1, 70, 3, 9, 10), (7, 20, 33), dtype=torch.bfloat16),
        FewWinners((1, 60, 20, 20), (50, 60), "nearest", torch.float16),
        FewWinners((1, 60, 20, 20), (50, 60), "cubic"),
        FewWinners((1, 60, 20, 20), (70, 90), first_size=(80, 80), crop=(2, 0, 60, 80)),
        FewWinners((1, 30, 1, 9), (4, 40)),
    ],
    ids=str,
)
def test_classes_that_cannot_win_are_left_out(case):
    checks.check_max(case, "cpu")


def test_a_class_may_win_only_between_the_source_pixels():
    x = torch.full((1, 40, 30, 12), -9.0)
    checkers = (torch.arange(30)[:, None] + torch.arange(12)) % 2
    x[0, 1], x[0, 2], x[0, 33] = checkers, 1 - checkers, 0.7
    expected = F.interpolate(x, (120, 48), mode="bilinear").argmax(1)
    assert expected.unique().tolist() == [1, 2, 33]
    for labels in on_each_instruction_set("cpu", lambda: fused.argmax(x, (120, 48))).values():
        assert torch.equal(labels, expected)


@pytest.mark.parametrize("value", [1.0, math.inf, math.nan])
def test_a_lone_logit_wins_wherever_it_is(value):
    places = [(row, column) for row in range(40) for column in (0, 7, 8, 17)]
    x = torch.full((len(places), 16, 40, 18), -1e-3)
    x[:, 4] = 0
    for image, place in enumerate(places):
        x[image, 9][place] = value
    expected = interp_ext.interpolate(x, (80, 36), mode="bilinear").argmax(1)
    for labels in on_each_instruction_set("cpu", lambda: fused.argmax(x, (80, 36))).values():
        assert torch.equal(labels, expected)


@pytest.mark.parametrize(
    "case",
    [
        FusedCase((1, 1500, 2, 40), (3, 150)),
        FusedCase((1, 1500, 2, 2), (3, 200), layout="channels_last"),  # Every tile shares a logit.
        FusedCase((1, 20, 3, 40), (400, 45), "cubic"),
        FusedCase((1, 2, 70_000), (9,), dtype=torch.float16),  # Too long for its plan to be kept.
        FusedCase((1, 3, 40, 300), (4, 30), "linear_aa", torch.bfloat16),
    ],
    ids=str,
)
def test_tiles_that_share_logits(case):
    checks.check_max(case, "cpu")
    checks.check_cross_entropy(case, "cpu")
    checks.check_softmax_stats(case, "cpu")


def test_a_kept_plan_serves_other_data_and_strides():
    case = FusedCase((2, 9, 6, 7), (20, 30))
    for seed, layout in enumerate(["contiguous", "every_other", "channels_last"] * 2):
        other = dataclasses.replace(case, seed=seed, layout=layout)
        checks.check_argmax(other, "cpu")
        checks.check_threshold(other, "cpu")
        checks.check_cross_entropy(other, "cpu")
    interp_ext.empty_cache()
    checks.check_argmax(case, "cpu")


@pytest.mark.parametrize("comparison", ["gt", "ge", "lt", "le"])
@pytest.mark.parametrize("value", [0.0, -0.0, 0.5, 1e30, 1e300, -math.inf, math.nan])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_comparing_by_the_sign_of_a_difference(comparison, value, dtype):
    # These numbers and a ratio of 4 make every resized value exact, so many equal `value`.
    numbers = torch.tensor([-0.0, 0.0, 0.0, 0.5, 0.5, -0.5], dtype=dtype)
    x = numbers[(random_values((1, 3, 9, 20)) * len(numbers)).long()]
    resized = F.interpolate(x, (36, 80), mode="bilinear")
    expected = getattr(operator, comparison)(resized, torch.tensor(value, dtype=torch.float64))

    def compute():
        return _ops.THRESHOLD(x, [36, 80], None, None, None, None, *LINEAR, value, comparison, None)

    for mask in on_each_instruction_set("cpu", compute).values():
        assert torch.equal(mask, expected)


def test_rows_that_a_scale_leaves_without_taps_are_zero():
    x = random_values((1, 20, 9, 9)) + 1
    rules = "lanczos", "half_pixel", False, -0.5, "drop", "exact"
    for size, scale in [([8, 20], [0.25, 2.0]), ([40, 40], [2.0, 2.0])]:
        resized = torch.ops.interp_ext.resize(x, [2, 3], size, scale, *rules)

        def compute(size=size, scale=scale):
            return _ops.MAX(x, size, scale, None, None, None, *rules)[0]

        for values in on_each_instruction_set("cpu", compute).values():
            torch.testing.assert_close(values, resized.amax(1))


@pytest.mark.parametrize("method", ["linear", "linear_aa", "area"])
def test_training_through_strong_shrinking(method, device):
    case = FusedCase((2, 5, 40, 50), (9, 11), method)
    checks.check_max(case, device)
    checks.check_cross_entropy(case, device)
    checks.check_softmax_stats(case, device)


def test_a_row_too_wide_to_stage_is_an_error():
    x = torch.ones(1, 1, 1, 1).expand(1, 1, 1, 2**62 + 2**61)
    with pytest.raises(torch.OutOfMemoryError):
        fused.threshold(x, (1, 3), mode="nearest")


def test_the_gradient_of_max_does_not_drift_at_a_large_ratio():
    x = torch.tensor([1.0, 0.0]).view(1, 2, 1, 1).requires_grad_()
    (fused.max(x, 1000).values * 0.1).sum().backward()
    torch.testing.assert_close(x.grad.flatten(), torch.tensor([1e5, 0]), rtol=2e-5, atol=0)
