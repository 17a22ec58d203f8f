"""Comparisons of the fused operators with their reference, on every backend."""

import contextlib
import math
from unittest import mock

import torch

from interp_ext import fused
from interp_ext.fused import _ops
from support import emulation
from support.checks import FLOAT32_TOLERANCE, FLOAT64_TOLERANCE, assert_matches
from support.fused_cases import SPREAD
from support.kernels import on_each_instruction_set
from support.oracles import fused as oracle
from support.tensors import random_values


@contextlib.contextmanager
def as_a_device_without_kernels():
    below_autograd, keys = _ops.call_below_autograd, torch.DispatchKeySet(torch.DispatchKey.CPU)

    def call(op, *args):
        return below_autograd(torch.library.get_kernel(op, "XPU").call_boxed, keys, *args)

    with mock.patch.object(_ops, "call_below_autograd", call):
        yield


def on_each_backend(device, compute):
    """{name: compute()} for each variant of the kernels, and for the plain definitions."""
    results = {}
    if torch.device(device).type == "cpu" and not emulation.LIBRARY:
        with as_a_device_without_kernels():
            results["plain"] = compute()
    return results | on_each_instruction_set(device, compute)


def sum_dtype(x):
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def rounding(x, magnitude=SPREAD):
    """How far a resized logit may lie from the reference's."""
    return magnitude * (FLOAT64_TOLERANCE if x.dtype == torch.float64 else FLOAT32_TOLERANCE)


def assert_labels(labels, logits, margin, label=None):
    """Each label's logit is the largest, unless rounding decides."""
    assert labels.shape == logits[:, 0].shape and labels.is_contiguous(), label
    chosen = logits.gather(1, labels.cpu().long().unsqueeze(1)).squeeze(1)
    assert (chosen >= logits.amax(1) - margin).all(), label


def assert_mask(mask, expected, logits, value, margin, label=None):
    assert (mask.shape, mask.dtype) == (logits.shape, torch.bool) and mask.is_contiguous(), label
    assert mask.view(torch.uint8).le(1).all(), label
    assert ((mask.cpu() == expected) | ((logits - value).abs() <= margin)).all(), label


def reference_of(case, x):
    """A float64 leaf with the values of `x`, and its resized logits."""
    leaf = x.detach().cpu().double().requires_grad_()
    return leaf, oracle.resized(leaf, oracle.steps_of(x, case.size, **case.options))


def check_argmax(case, device, dtype=torch.int64):
    x = case.input(device)
    _, logits = reference_of(case, x)
    results = on_each_backend(
        device, lambda: fused.argmax(x, case.size, dtype=dtype, **case.options)
    )
    for name, labels in results.items():
        assert (labels.dtype, labels.device) == (dtype, x.device)
        assert_labels(labels, logits, rounding(x), name)


def check_max(case, device):
    x = case.input(device).requires_grad_()
    leaf, logits = reference_of(case, x)
    grad_values = _signed(case.pixels, x.dtype)

    def compute():
        values, indices = fused.max(x, case.size, **case.options)
        return values, indices, _gradient([values], x, [grad_values])

    for name, (values, indices, gradient) in on_each_backend(device, compute).items():
        assert (values.dtype, indices.dtype) == (x.dtype, torch.int64)
        assert_labels(indices, logits, rounding(x), name)
        assert_matches(values, logits.amax(1), SPREAD, name)
        chosen = logits.gather(1, indices.cpu().unsqueeze(1)).squeeze(1)
        _assert_gradient(gradient, _gradient([chosen], leaf, [grad_values]), case, 1, name)


def check_threshold(case, device, value=0.0, boxes=None):
    x = case.input(device)
    _, logits = reference_of(case, x)
    allowed = torch.tensor(True) if boxes is None else oracle.inside(boxes, *case.size)
    options = case.options | {"boxes": None if boxes is None else boxes.to(device)}
    results = on_each_backend(device, lambda: fused.threshold(x, case.size, value, **options))
    for name, mask in results.items():
        assert_mask(mask, (logits > value) & allowed, logits, value, rounding(x), name)
        assert not (mask.cpu() & ~allowed).any(), name


def check_cross_entropy(case, device, weighted=False, target_dtype=torch.int64, **options):
    x = case.input(device).requires_grad_()
    leaf, logits = reference_of(case, x)
    target = case.target(device, target_dtype, options.get("ignore_index", -100))
    weight = random_values(case.shape[1:2], seed=3).add(0.25).to(device) if weighted else None
    expected = oracle.cross_entropy(logits, target, weight, **options)
    grad_loss = _signed(expected.shape, sum_dtype(x))
    expected_gradient = _gradient([expected], leaf, [grad_loss])

    def compute():
        loss = fused.cross_entropy(x, target, weight, **options, **case.options)
        alone = fused.cross_entropy(x.detach(), target, weight, **options, **case.options)
        return loss, alone, _gradient([loss], x, [grad_loss])

    reduction, pixels = options.get("reduction", "mean"), target.numel()
    for name, (*losses, gradient) in on_each_backend(device, compute).items():
        for loss in losses:
            assert (loss.dtype, loss.device) == (sum_dtype(x), x.device)
            assert_matches(loss, expected, SPREAD * (pixels if reduction == "sum" else 1), name)
        share = 1 / pixels if reduction == "mean" else 1
        _assert_gradient(gradient, expected_gradient, case, share, name)


def check_softmax_stats(case, device, target_dtype=torch.int64, ignore_index=-100, squared=False):
    x = case.input(device).requires_grad_()
    leaf, logits = reference_of(case, x)
    target = case.target(device, target_dtype, ignore_index)
    nll = oracle.cross_entropy(logits, target, None, ignore_index, "none")
    prob_sum = oracle.prob_sum(logits, target, ignore_index, squared)
    grads = [_signed(result.shape, sum_dtype(x)) for result in (nll, prob_sum)]
    expected_gradient = _gradient([nll, prob_sum], leaf, grads)

    def compute():
        options = {"ignore_index": ignore_index, "squared": squared, **case.options}
        stats = fused.softmax_stats(x, target, **options)
        return stats, _gradient(stats[:2], x, grads)

    for name, (stats, gradient) in on_each_backend(device, compute).items():
        assert [result.dtype for result in stats] == [sum_dtype(x), sum_dtype(x), torch.int64]
        assert_matches(stats.nll, nll, SPREAD, name)
        assert_matches(stats.prob_sum, prob_sum, SPREAD * max(1, prob_sum.max().item()), name)
        assert_labels(stats.argmax, logits, rounding(x), name)
        _assert_gradient(gradient, expected_gradient, case, 1, name)


def all_results(x, target, **options):
    """{name: tensor} for every result and gradient of the five functions."""
    x, size = x.detach().requires_grad_(), target.shape[1:]
    largest = fused.max(x, size, **options)
    stats = fused.softmax_stats(x, target, **options)
    differentiable = {
        "values": largest.values,
        "mean": fused.cross_entropy(x, target, **options),
        "none": fused.cross_entropy(x, target, reduction="none", label_smoothing=0.1, **options),
        "nll": stats.nll,
        "prob_sum": stats.prob_sum,
    }
    gradients = {
        f"gradient of {name}": _gradient([result], x, [_signed(result.shape, result.dtype)])
        for name, result in differentiable.items()
    }
    return (differentiable | gradients) | {
        "argmax": fused.argmax(x, size, **options),
        "indices": largest.indices,
        "stats.argmax": stats.argmax,
        "mask": fused.threshold(x, size, **options),
    }


def _signed(shape, dtype):
    """Gradients between 0.5 and 1 in size, of either sign."""
    values = random_values(shape, seed=4) - 0.5
    return (values + values.sign() / 2).to(dtype)


def _gradient(outputs, x, grads):
    grads = [grad.to(output) for grad, output in zip(grads, outputs, strict=True)]
    return torch.autograd.grad(outputs, x, grads, retain_graph=True)[0]


def _assert_gradient(actual, expected, case, share, label):
    """A logit's gradient adds up terms of about `share`, one from each pixel that reads it."""
    assert actual.dtype == case.dtype, label
    terms = max(1, math.prod(case.size) / math.prod(case.shape[2:]))
    assert_matches(actual, expected, max(expected.abs().max().item(), share * terms), label)
