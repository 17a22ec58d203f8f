"""The fused operators against their float64 reference, on listed and on seeded random calls."""

import math
import random

import pytest
import torch
from support import fused_checks as checks
from support.checks import assert_matches
from support.fused_cases import CASES, CROP_CASES, SPREAD, FusedCase, random_case
from support.oracles import fused as oracle
from support.tensors import VIEW_LAYOUTS, random_tensor, random_values

from interp_ext import fused, interpolate
from interp_ext.fused import _ops

SEEDS = range(60)
SMALL = FusedCase((2, 6, 4, 5), (9, 21))


def random_boxes(case, dtype=torch.float32):
    """Some are empty or inside out, and some reach past the image."""
    corners = random_values((*case.shape[:2], 4), seed=case.seed) + torch.tensor(
        [-0.3, -0.3, 0.3, 0.3]
    )
    return (corners * torch.tensor(case.size[::-1] * 2)).to(dtype)


@pytest.mark.parametrize("case", CASES + CROP_CASES, ids=str)
class TestPredictions:
    def test_argmax(self, case, device):
        checks.check_argmax(case, device)

    def test_max(self, case, device):
        checks.check_max(case, device)

    def test_threshold(self, case, device):
        checks.check_threshold(case, device, 0.5)


@pytest.mark.parametrize("case", CASES, ids=str)
class TestLosses:
    def test_cross_entropy(self, case, device):
        checks.check_cross_entropy(case, device)

    def test_softmax_stats(self, case, device):
        checks.check_softmax_stats(case, device)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_predictions(seed, device):
    case, chance = random_case(seed, crops=True), random.Random(-seed)
    dtypes = [torch.int64, torch.int32, torch.int16] + [torch.uint8] * (case.shape[1] <= 256)
    checks.check_argmax(case, device, chance.choice(dtypes))
    checks.check_max(case, device)
    boxes = random_boxes(case) if len(case.size) == 2 and chance.random() < 0.5 else None
    checks.check_threshold(case, device, chance.uniform(-2, 2), boxes)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_losses(seed, device):
    case, chance = random_case(1000 + seed), random.Random(-seed)
    target_dtype, ignore_index = chance.choice(
        [(torch.int64, -100), (torch.int32, -1), (torch.uint8, 255), (torch.int64, 1000)]
    )
    shared = {"target_dtype": target_dtype, "ignore_index": ignore_index}
    checks.check_softmax_stats(case, device, squared=chance.random() < 0.5, **shared)
    checks.check_cross_entropy(
        case,
        device,
        weighted=chance.random() < 0.5,
        reduction=chance.choice(["mean", "sum", "none"]),
        label_smoothing=chance.choice([0.0, chance.random()]),
        **shared,
    )


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("label_smoothing", [0.0, 0.2, 1.0])
@pytest.mark.parametrize("weighted", [False, True])
def test_options_of_cross_entropy(weighted, label_smoothing, reduction, device):
    options = {"reduction": reduction, "label_smoothing": label_smoothing}
    checks.check_cross_entropy(SMALL, device, weighted, **options)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8], ids=str)
@pytest.mark.parametrize("ignore_index", [0, 3, 255])
def test_targets(dtype, ignore_index, device):
    checks.check_cross_entropy(SMALL, device, True, dtype, ignore_index=ignore_index)
    checks.check_softmax_stats(SMALL, device, dtype, ignore_index, squared=True)


def test_a_byte_target_is_not_mistaken_for_a_wider_ignore_index(device):
    x = FusedCase((1, 200, 2, 2), (4, 4)).input(device)
    target = torch.full((1, 4, 4), 156, dtype=torch.uint8, device=device)  # -100 as a byte
    expected = oracle.cross_entropy(
        oracle.resized(x, oracle.steps_of(x, 4, mode="bilinear")), target
    )
    for name, loss in checks.on_each_backend(
        device, lambda: fused.cross_entropy(x, target)
    ).items():
        assert_matches(loss, expected, SPREAD, name)


@pytest.mark.parametrize(("dtype", "classes"), [(torch.uint8, 256), (torch.int8, 128)], ids=str)
def test_the_last_class_that_a_dtype_holds(dtype, classes, device):
    x = torch.arange(float(classes), device=device).view(1, -1, 1, 1).expand(1, -1, 2, 2)

    def both():
        return fused.argmax(x, 9, dtype=dtype), fused.max(x, 9, dtype=dtype).indices

    for results in checks.on_each_backend(device, both).values():
        for labels in results:
            assert labels.dtype == dtype and labels.eq(classes - 1).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_boxes(dtype, device):
    case = FusedCase((2, 4, 5, 9), (19, 300))
    checks.check_threshold(case, device, -1.0, random_boxes(case, dtype))
    edges = [
        [0, 0, 300, 19],
        [-math.inf, -math.inf, math.inf, math.inf],
        [3, 2, 258, 7],  # 257 is no bfloat16, but that column is inside.
        [2.5, 1.5, 3.5, 2.5],
        [4, 4, 4, 9],
        [9, 9, 2, 2],
        [1e30, 0, math.inf, 19],
        [-1e30, -5, -0.5, 19],
    ]
    checks.check_threshold(case, device, -9.0, torch.tensor(edges, dtype=dtype).view(2, 4, 4))


@pytest.mark.parametrize("comparison", ["gt", "ge", "lt", "le"])
def test_each_comparison_on_equal_values_and_nan(comparison, device):
    x = torch.tensor([0.0, 0.1, 0.2, math.nan], device=device).view(1, 4, 1).expand(1, 4, 3)
    resize = x, [19], None, None, None, None, "nearest_floor", "asymmetric", False, -0.75
    expected = getattr(x[..., :1], comparison)(0.1).expand(1, 4, 19)  # As float32, 0.1 is equal.
    results = checks.on_each_backend(
        device, lambda: _ops.THRESHOLD(*resize, "clamp", "torch", 0.1, comparison, None)
    )
    for name, mask in results.items():
        assert torch.equal(mask, expected), name


@pytest.mark.parametrize("layout", VIEW_LAYOUTS[:5])
def test_operands_with_any_strides(layout, device):
    x, target = SMALL.input(device).requires_grad_(), SMALL.target(device)
    strided = random_tensor(target.shape, target.dtype, layout, device).copy_(target)
    weight = random_values((12,)).to(device)[::2]
    grad_loss = random_tensor(target.shape, layout=layout, device=device)
    boxes = random_tensor((2, 6, 4), layout=layout, device=device).copy_(random_boxes(SMALL))

    def compute(target, weight, grad_loss, boxes):
        loss = fused.cross_entropy(x, target, weight, reduction="none")
        mask = fused.threshold(x, SMALL.size, boxes=boxes)
        return loss, torch.autograd.grad(loss, x, grad_loss)[0], mask

    operands = strided, weight, grad_loss, boxes
    dense = [operand.contiguous() for operand in operands]
    torch.testing.assert_close(compute(*operands), compute(*dense))


@pytest.mark.parametrize("filter", ["linear", "cubic"])
def test_scales_set_the_step_in_the_ops(filter, device):
    """Compiled graphs need them, and a crop under a loss. The functions have neither."""
    x = SMALL.input(device).requires_grad_()
    leaf = x.detach().cpu().double().requires_grad_()
    crop, first_scale, scale = [1, 2, 8, 6], [2.6, 1.7], [1.05, 3.3]
    steps = oracle.steps_of(
        x, None, None, crop, first_scale, scale_factor=scale, mode=f"bi{filter}"
    )
    target = FusedCase(SMALL.shape, (8, 19)).target(device)
    expected = oracle.cross_entropy(oracle.resized(leaf, steps), target, reduction="sum")
    (expected_gradient,) = torch.autograd.grad(expected, leaf)
    rules = filter, "half_pixel", False, -0.75, "clamp", "torch"

    def compute():
        resize = x, [8, 19], scale, [10, 8], first_scale, crop, *rules
        loss, _, _ = _ops.CROSS_ENTROPY(*resize, target, None, -100, "sum", 0.0, False)
        return loss, torch.autograd.grad(loss, x)[0]

    for name, (loss, gradient) in checks.on_each_backend(device, compute).items():
        assert_matches(loss, expected, expected.item(), name)
        assert_matches(gradient, expected_gradient, expected_gradient.abs().max().item(), name)


@pytest.mark.parametrize("size", [(9, 21), (3, 2), (2, 11)], ids=str)
def test_inter_area_is_that_of_interpolate(size, device):
    x = SMALL.input(device)
    expected = interpolate(x, size, mode="inter-area").amax(1).cpu()
    results = checks.on_each_backend(device, lambda: fused.max(x, size, mode="inter-area").values)
    for name, values in results.items():
        assert_matches(values, expected, SPREAD, name)
