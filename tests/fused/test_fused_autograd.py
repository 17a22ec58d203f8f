"""Derivatives of every order and direction, and when the loss's gradient is computed."""

import pytest
import torch
from support.fused_cases import FusedCase
from support.profiling import ops_run_by
from support.tensors import random_values
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

from interp_ext import fused
from interp_ext.fused import _ops

pytestmark = pytest.mark.torch_internals

CASE = FusedCase((2, 3, 3, 4), (7, 5), dtype=torch.float64)
RESIZE = [7, 5], None, None, None, None, "linear", "half_pixel", False, -0.75, "clamp", "torch"


def weight_for(x):
    return torch.tensor([0.5, 2.0, 1.0], device=x.device)


FUNCTIONS = {
    "max": lambda x, t: fused.max(x, t.shape[1:], first_size=9, crop=(1, 2, 6, 5)).values,
    "mean": lambda x, t: fused.cross_entropy(x, t, weight_for(x), label_smoothing=0.2),
    "sum": lambda x, t: fused.cross_entropy(x, t, reduction="sum", mode="bicubic"),
    "none": lambda x, t: fused.cross_entropy(x, t, reduction="none", label_smoothing=0.1),
    "nll": lambda x, t: fused.softmax_stats(x, t).nll,
    "prob_sum": lambda x, t: fused.softmax_stats(x, t).prob_sum,
    "both": lambda x, t: torch.cat(
        [r.flatten() for r in fused.softmax_stats(x, t, squared=True)[:2]]
    ),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def operands(device="cpu"):
    return CASE.input(device).requires_grad_(), CASE.target(device)


@each_function
def test_first_and_second_derivatives(function, device):
    torch.manual_seed(0)
    forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
    shared = {"fast_mode": True, "check_batched_grad": True}
    assert gradcheck(function, operands(device), **shared, **forward)
    assert gradgradcheck(function, operands(device), **shared, check_fwd_over_rev=True)


@each_function
@pytest.mark.parametrize("create_graph", [False, True])
def test_backward_twice(function, create_graph, device):
    x, target = operands(device)
    loss = function(x, target).sum()
    (first,) = torch.autograd.grad(loss, x, retain_graph=True)
    kept = first.clone()
    first.zero_()  # What was handed out is the caller's to change.
    (second,) = torch.autograd.grad(3 * loss, x, create_graph=create_graph)
    torch.testing.assert_close(second, 3 * kept)


@each_function
def test_a_first_derivative_never_resizes(function):
    x, target = operands()
    names = ops_run_by(lambda: function(x, target).sum().backward())
    assert "interp_ext::resize" not in names and x.grad.any()


@each_function
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing(function, use_reentrant):
    x, target = operands()
    checkpoint(function, x, target, use_reentrant=use_reentrant).sum().backward()
    assert torch.equal(x.grad, torch.autograd.grad(function(x, target).sum(), x)[0])


@each_function
def test_a_result_may_be_changed_in_place(function):
    x, target = operands()
    function(x, target).mul_(2).sum().backward()
    assert torch.equal(x.grad, torch.autograd.grad(2 * function(x, target).sum(), x)[0])


def test_changing_the_target_before_the_backward_is_noticed():
    x, target = operands()
    loss = fused.cross_entropy(x, target, reduction="none").sum()
    target.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_sweep_finds_the_gradient_only_if_it_can_be_wanted():
    def sweeps(x, reduction="mean"):
        """`with_gradient` in each call of the loss's op, and None for each other op of ours."""
        with torch.profiler.profile(record_shapes=True) as profile:
            loss = fused.cross_entropy(x, target, reduction=reduction).sum()
            if loss.requires_grad:
                loss.backward()
        events = [event for event in profile.events() if event.name.startswith("interp_ext::")]
        return {e.concrete_inputs[-1] if "cross_entropy" in e.name else None for e in events}

    x, target = operands()
    assert sweeps(x) == sweeps(x, "sum") == {True}
    assert sweeps(x, "none") == {False, None}
    assert sweeps(x.detach()) == {False}
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert sweeps(x) == {False}


@pytest.mark.parametrize("with_gradient", [False, True])
def test_the_bare_op_has_a_gradient_whatever_it_is_told(with_gradient, device):
    x, target = operands(device)
    own = target, None, -100, "mean", 0.0, with_gradient
    loss, gradient, factor = _ops.CROSS_ENTROPY(x, *RESIZE, *own)
    (expected,) = torch.autograd.grad(fused.cross_entropy(x, target), x)
    assert torch.equal(torch.autograd.grad(loss, x)[0], expected)
    assert torch.equal(gradient * factor, expected) if with_gradient else gradient.shape == (0,)


def test_the_bare_ops_carry_tangents():
    x, target = operands()
    tangent = random_values(x.shape, x.dtype, seed=7)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.detach(), tangent)
        loss, _, _ = _ops.CROSS_ENTROPY(dual, *RESIZE, target, None, -100, "mean", 0.0, False)
        slope = forward_ad.unpack_dual(loss).tangent
    (gradient,) = torch.autograd.grad(fused.cross_entropy(x, target), x)
    torch.testing.assert_close(slope, (gradient * tangent).sum())


def test_class_weights_have_no_gradient_as_in_torch():
    x, target = operands()
    with pytest.raises(RuntimeError, match="not differentiable with respect to argument 'weight'"):
        fused.cross_entropy(x, target, weight_for(x).requires_grad_())


def test_labels_and_masks_have_no_history():
    x, target = operands()
    boxes = torch.zeros(2, 3, 4, requires_grad=True)
    results = [fused.argmax(x, 5), fused.max(x, 5).indices, fused.softmax_stats(x, target).argmax]
    assert not any(r.requires_grad for r in [*results, fused.threshold(x, 5, boxes=boxes)])


@pytest.mark.parametrize("function", [fused.argmax, fused.threshold])
def test_labels_and_masks_never_resize_first(function):
    x, _ = operands()
    assert "interp_ext::resize" not in ops_run_by(function, x, 1)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_opcheck(dtype, layout, device):
    case = FusedCase(CASE.shape, CASE.size, dtype=dtype, layout=layout)
    x, target = case.input(device).requires_grad_(), case.target(device)
    grad_pixels, grad_classes = (random_values(s).to(device) for s in (target.shape, (2, 3)))
    calls = [
        (_ops.ARGMAX, x, torch.uint8),
        (_ops.MAX, x),
        (_ops.THRESHOLD, x, 0.5, "le", random_values((2, 3, 4)).to(device) * 7),
        (_ops.CROSS_ENTROPY, x, target, weight_for(x), -100, "mean", 0.1, False),
        (_ops.CROSS_ENTROPY, x, target, None, -100, "sum", 0.0, True),
        (_ops.CROSS_ENTROPY, x, target, None, -100, "none", 0.0, False),
        (_ops.SOFTMAX_STATS, x, target, -100, True),
        (_ops.MAX_BACKWARD, x.detach(), grad_pixels.to(dtype), target.clamp(min=0)),
        (
            _ops.SOFTMAX_BACKWARD,
            x.detach(),
            target,
            None,
            -100,
            0.0,
            grad_pixels,
            grad_classes,
            True,
        ),
    ]
    # Tracing takes most of the time, and looks at neither dtype nor layout.
    quick = {"test_utils": ["test_schema", "test_autograd_registration", "test_faketensor"]}
    options = {} if (dtype, layout) == (torch.float32, "contiguous") else quick
    for op, input, *own in calls:
        torch.library.opcheck(op, (input, *RESIZE, *own), **options)
