"""The first derivatives of the fused ops, by their backward ops.

A backward op has no formula here. Where it is itself differentiated, its plain definition runs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from interp_ext.fused import _ops

_COUNT = _ops.RESIZE_ARGUMENTS

# The op's arguments after `input`. They travel as one, as `apply` takes time over each.
Arguments = tuple[Any, ...]


class ResizeMax(Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, resize: Arguments) -> tuple[Tensor, Tensor]:
        values, indices = _ops.call_below_autograd(_ops.MAX, input, *resize)
        ctx.save_for_backward(input, indices)
        ctx.resize = resize
        ctx.set_materialize_grads(False)
        return values, indices

    @staticmethod
    def backward(ctx: Any, grad_values: Tensor | None, _: None) -> tuple[Tensor | None, None]:
        if grad_values is None:
            return None, None
        input, indices = ctx.saved_tensors
        return _ops.MAX_BACKWARD(input.detach(), *ctx.resize, grad_values, indices), None


class ResizeCrossEntropy(Function):
    """A mean or a sum finds its gradient in the forward sweep, whatever the caller asked for.

    So a program that was exported for inference still trains at full speed.
    """

    @staticmethod
    def forward(ctx: Any, input: Tensor, arguments: Arguments) -> tuple[Tensor, Tensor, Tensor]:
        *leading, is_asked_for = arguments
        target, weight, ignore_index, reduction, label_smoothing = leading[_COUNT:]
        ctx.resize, ctx.options = leading[:_COUNT], (ignore_index, label_smoothing)
        ctx.is_reduced = reduction != "none"
        loss, gradient, factor = _ops.call_below_autograd(
            _ops.CROSS_ENTROPY, input, *leading, is_asked_for or ctx.is_reduced
        )
        ctx.save_for_backward(input, target, weight, gradient, factor)
        if not is_asked_for:
            gradient = gradient.new_empty(0)
        ctx.mark_non_differentiable(gradient, factor)
        ctx.set_materialize_grads(False)
        return loss, gradient, factor

    @staticmethod
    def backward(ctx: Any, grad_loss: Tensor | None, *_: None) -> tuple[Tensor | None, None]:
        if grad_loss is None:
            return None, None
        input, target, weight, gradient, factor = ctx.saved_tensors
        if ctx.is_reduced:
            grad_loss = grad_loss * factor
            # The saved gradient has no history, so it can't serve a second derivative.
            if not torch.is_grad_enabled():
                return (gradient * grad_loss).to(input.dtype), None
            grad_loss = grad_loss.expand(target.shape)
        own = target, weight, *ctx.options, grad_loss, None, False
        return _ops.SOFTMAX_BACKWARD(input, *ctx.resize, *own), None


class ResizeSoftmaxStats(Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, arguments: Arguments) -> tuple[Tensor, Tensor, Tensor]:
        nll, prob_sum, labels = _ops.call_below_autograd(_ops.SOFTMAX_STATS, input, *arguments)
        *ctx.resize, target, ctx.ignore_index, ctx.squared = arguments
        ctx.save_for_backward(input, target)
        ctx.set_materialize_grads(False)
        return nll, prob_sum, labels

    @staticmethod
    def backward(
        ctx: Any, grad_nll: Tensor | None, grad_prob_sum: Tensor | None, _: None
    ) -> tuple[Tensor | None, None]:
        input, target = ctx.saved_tensors
        if grad_nll is None:
            if grad_prob_sum is None:
                return None, None
            grad_nll = grad_prob_sum.new_zeros(()).expand(target.shape)
        own = target, None, ctx.ignore_index, 0.0, grad_nll, grad_prob_sum, ctx.squared
        return _ops.SOFTMAX_BACKWARD(input, *ctx.resize, *own), None


# Each gives the gradient of `input` alone.
FUNCTIONS: dict[Any, Callable[[Tensor, Arguments], Any]] = {
    _ops.MAX: ResizeMax.apply,
    _ops.CROSS_ENTROPY: ResizeCrossEntropy.apply,
    _ops.SOFTMAX_STATS: ResizeSoftmaxStats.apply,
}
