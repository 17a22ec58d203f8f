"""Ties, NaN, infinities, huge logits, 16-bit precision, and calls with nothing to add up."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import fused_checks as checks
from support.checks import assert_matches
from support.fused_cases import SPREAD, FusedCase
from support.oracles import fused as oracle
from support.tensors import DENSE_LAYOUTS, random_values

from interp_ext import fused


def each_argmax(x, size, **options):
    """(name, labels) from the three functions that find one, on each backend."""
    target = torch.zeros(len(x), *size, dtype=torch.int64, device=x.device)

    def compute():
        labels = [fused.argmax(x, size, **options), fused.max(x, size, **options).indices]
        if "first_size" not in options:
            labels.append(fused.softmax_stats(x, target, **options).argmax)
        return labels

    results = checks.on_each_backend(x.device, compute)
    return [(name, labels.cpu()) for name, three in results.items() for labels in three]


def loss_and_gradient(x, target, **options):
    x = x.detach().requires_grad_()
    loss = fused.cross_entropy(x, target, **options)
    return loss, torch.autograd.grad(loss.sum(), x)[0]


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
@pytest.mark.parametrize("method", ["linear", "cubic"])
@pytest.mark.parametrize("period", [1, 3, 8, 33])
def test_a_tie_goes_to_the_first_class(period, method, layout, device):
    case = FusedCase((1, 70, 4, 5), (17, 35), method, layout=layout)
    x = case.input(device)
    x.copy_(x[:, torch.arange(70) % period])
    for name, labels in each_argmax(x, case.size, **case.options):
        assert labels.max() < period, name
        checks.assert_labels(labels, checks.reference_of(case, x)[1], checks.rounding(x), name)


@pytest.mark.parametrize("value", [-math.inf, math.inf, math.nan, -3e38])
def test_the_first_class_wins_when_all_are_the_same_extreme(value, device):
    x = torch.full((1, 40, 3, 3), value, device=device)
    for name, labels in each_argmax(x, (6, 18), mode="nearest"):
        assert not labels.any(), name


def test_the_two_zeros_tie(device):
    x = torch.tensor([-0.0, 0.0], device=device).view(1, 2, 1, 1).expand(1, 2, 3, 3)
    for name, labels in each_argmax(x, (6, 18)):
        assert not labels.any(), name


SPECKLED_CASES = [
    FusedCase((2, 9, 8, 11), (19, 37)),
    FusedCase((2, 9, 8, 11), (32, 44), layout="channels_last"),
    FusedCase((2, 9, 8, 11), (8, 11), dtype=torch.float64),
    FusedCase((2, 9, 8, 11), (19, 37), "nearest", torch.bfloat16),
    FusedCase((2, 9, 8, 11), (19, 37), "cubic"),
    FusedCase((2, 5, 20, 50), (9, 21), "linear_aa"),
    FusedCase((2, 5, 20, 50), (9, 21), "area"),
    FusedCase((2, 9, 40), (150,), dtype=torch.float16),
    FusedCase((1, 9, 4, 5, 6), (9, 11, 13)),
    FusedCase((2, 9, 8, 11), (19, 37), first_size=(16, 22), crop=(1, 2, 13, 18)),
    # The last resize skips inputs, so some inside a window of the two together have no weight.
    FusedCase((2, 9, 8, 70), (19, 6), first_size=(16, 24), crop=(1, 2, 13, 20)),
]


def speckled(case, device, values):
    """The case's input, where about one logit in 70 has each of `values`."""
    x = case.input(device)
    draws = (random_values(case.shape, seed=5) * 70).long().to(device)
    for draw, value in enumerate(values):
        x[draws == draw] = value
    logits, is_certain = oracle.resized_non_finite(x, oracle.steps_of(x, case.size, **case.options))
    assert is_certain.all(1).float().mean() > 0.5 and not logits[is_certain].isfinite().all()
    return x, logits, is_certain


@pytest.mark.parametrize("case", SPECKLED_CASES, ids=str)
def test_nan_wins_an_argmax_and_passes_no_threshold(case, device):
    x, logits, is_certain = speckled(case, device, [math.nan, math.inf, -math.inf])
    pixels, (largest, first) = is_certain.all(1), logits.max(1)
    for name, labels in each_argmax(x, case.size, **case.options):
        is_close = logits.gather(1, labels[:, None])[:, 0] >= largest - checks.rounding(x)
        assert torch.where(largest.isfinite(), is_close, labels == first)[pixels].all(), name

    def compute():
        return [f(x, case.size, **case.options) for f in (fused.max, fused.threshold)]

    for name, ((values, _), mask) in checks.on_each_backend(device, compute).items():
        assert torch.equal(values.isnan().cpu()[pixels], largest.isnan()[pixels]), name
        numbers = pixels & ~largest.isnan()
        assert_matches(values.cpu()[numbers], largest[numbers], SPREAD, name)
        certain = logits[is_certain]
        checks.assert_mask(
            mask.cpu()[is_certain], certain > 0, certain, 0, checks.rounding(x), name
        )


@pytest.mark.parametrize("case", [c for c in SPECKLED_CASES if not c.first_size], ids=str)
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_non_finite_logit_spoils_the_loss_of_its_own_pixels_only(value, case, device):
    x, logits, is_certain = speckled(case, device, [value])
    target, pixels = case.target(device), is_certain.all(1)
    expected = oracle.cross_entropy(logits, target, reduction="none")[pixels]

    def compute():
        losses = fused.cross_entropy(x, target, reduction="none", **case.options)
        return losses, fused.softmax_stats(x, target, **case.options).nll

    for name, results in checks.on_each_backend(device, compute).items():
        for losses in (result.cpu()[pixels] for result in results):
            assert torch.equal(losses.isnan(), expected.isnan()), name
            assert_matches(losses[~losses.isnan()], expected[~losses.isnan()], SPREAD, name)


def test_nan_in_ignored_pixels_is_in_no_sum(device):
    case = FusedCase((1, 5, 6, 6), (24, 24))
    x, target = case.input(device), case.target(device)
    target[:, :12] = -100
    _, logits = checks.reference_of(case, x)
    x[:, 2, 0] = math.nan

    def compute():
        with_gradient, _ = loss_and_gradient(x, target)
        return fused.cross_entropy(x, target), with_gradient, fused.softmax_stats(x, target)

    for name, (*losses, stats) in checks.on_each_backend(device, compute).items():
        for loss in losses:
            assert_matches(loss, oracle.cross_entropy(logits, target), SPREAD, name)
        assert_matches(stats.prob_sum, oracle.prob_sum(logits, target), 100, name)


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
@pytest.mark.parametrize(
    ("size", "method"), [((16, 20), "linear"), ((4, 5), "linear"), ((9, 21), "nearest")]
)
@pytest.mark.parametrize("mask", [-math.inf, torch.finfo(torch.float32).min / 2])
def test_masked_classes_spoil_nothing(mask, size, method, layout, device):
    """No pixel here falls on an input's centre, where a weight of 0 could meet the mask."""
    few = FusedCase((2, 4, 4, 5), size, method)
    kept = torch.tensor([9, 10, 17, 35], device=device)
    x = FusedCase((2, 40, 4, 5), size, layout=layout).input(device).fill_(mask)
    x[:, kept] = few.input(device)
    labels = few.target(device)
    target = kept[labels.clamp(min=0)].where(labels >= 0, -100)

    leaf, logits = checks.reference_of(few, x[:, kept])
    total = oracle.cross_entropy(logits, labels, reduction="sum")
    prob_sum = oracle.prob_sum(logits, labels, squared=True)
    expected = [total, total + prob_sum.sum()]
    gradients = [torch.autograd.grad(loss, leaf, retain_graph=True)[0] for loss in expected]

    def compute():
        stats = fused.softmax_stats(x.requires_grad_(), target, squared=True, **few.options)
        loss = stats.nll.sum() + stats.prob_sum.sum()
        by_stats = loss, torch.autograd.grad(loss, x)[0]
        return loss_and_gradient(x, target, reduction="sum", **few.options), by_stats

    for name, results in checks.on_each_backend(device, compute).items():
        for (loss, gradient), wanted, of_kept in zip(results, expected, gradients, strict=True):
            assert_matches(loss, wanted, wanted.item(), name)
            assert_matches(gradient[:, kept], of_kept, 16, name)
            assert not gradient.index_fill(1, kept, 0).any(), name


@pytest.mark.parametrize(("offset", "gain"), [(1e4, 1), (-1e4, 1), (0, 2500), (0, 25)])
def test_huge_logits_do_not_overflow(offset, gain, device):
    """Multiples of 1/4 are resized exactly here, so the tolerance can be that of small logits."""
    case = FusedCase((2, 19, 4, 5), (8, 20))
    x, target = (case.input(device) * 4 * gain).round() / 4 + offset, case.target(device)
    leaf, logits = checks.reference_of(case, x)
    losses = oracle.cross_entropy(logits, target, reduction="none")
    (expected_gradient,) = torch.autograd.grad(losses.sum(), leaf)

    def compute():
        both = [loss_and_gradient(x, target, reduction=name) for name in ("none", "sum")]
        return both, fused.softmax_stats(x, target)

    for name, (both, stats) in checks.on_each_backend(device, compute).items():
        for (loss, gradient), wanted in zip(both, (losses, losses.sum()), strict=True):
            assert_matches(loss, wanted, wanted.max().item(), name)
            assert_matches(gradient, expected_gradient, 8, name)
        assert_matches(stats.prob_sum, oracle.prob_sum(logits, target), 16, name)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_resized_values_are_not_rounded_to_16_bits(dtype, device):
    step = torch.finfo(dtype).eps
    x = torch.tensor([[[1, 1], [1, 1 + step]]], dtype=dtype, device=device)
    # Pixel 1 lies a quarter of a step above 1, and would round to it.
    for name, labels in each_argmax(x, (4,)):
        assert labels.tolist() == [[0, 1, 1, 1]], name
    masks = checks.on_each_backend(device, lambda: fused.threshold(x, 4, 1 + step / 2))
    for name, mask in masks.items():
        assert mask[0, 1].tolist() == [False, False, True, True], name


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("label_smoothing", [0.0, 0.1])
@pytest.mark.parametrize("situation", ["all ignored", "empty batch", "weights of 0"])
def test_with_nothing_to_add_up_the_result_is_torchs(situation, label_smoothing, reduction, device):
    case = FusedCase((0 if situation == "empty batch" else 2, 3, 2, 3), (5, 9))
    x = random_values(case.shape).to(device).requires_grad_()
    target = torch.full(case.pixels, -100 if situation == "all ignored" else 1, device=device)
    weight = torch.tensor([1.0, situation != "weights of 0", 2.0], device=device)
    options = {"weight": weight, "reduction": reduction, "label_smoothing": label_smoothing}
    loss = F.cross_entropy(F.interpolate(x, case.size, mode="bilinear"), target, **options)
    (gradient,) = torch.autograd.grad(loss.sum(), x)
    results = checks.on_each_backend(device, lambda: loss_and_gradient(x, target, **options))
    for name, actual in results.items():
        for pair in zip(actual, (loss, gradient), strict=True):
            if situation == "weights of 0":  # Dividing by them gives NaN or infinity, by chance.
                pair = [result.nan_to_num(math.inf, math.inf, math.inf) for result in pair]
            torch.testing.assert_close(*pair, equal_nan=True, msg=name)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_an_empty_batch(axes, device):
    x = torch.empty(0, 3, *[2] * axes, device=device)
    target = torch.empty(0, *[5] * axes, dtype=torch.int64, device=device)
    for results in checks.on_each_backend(device, lambda: checks.all_results(x, target)).values():
        assert results.pop("mean").isnan()
        assert results.pop("mask").shape == (0, 3, *target.shape[1:])
        assert results.pop("prob_sum").shape == (0, 3)
        for name, result in results.items():
            assert result.shape == (x if name.startswith("gradient") else target).shape
