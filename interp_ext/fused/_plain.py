"""What each fused op means, in terms of `resize` and torch's ops.

These definitions store the resized tensor, and in return work wherever torch's ops do. They check
nothing, and never branch on a tensor's values, so that they can be traced and batched.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from interp_ext import _native
from interp_ext._call import Call
from interp_ext.fused import _ops


class Resize(NamedTuple):
    input: Tensor
    size: list[Any]
    scale: list[float] | None
    first_size: list[Any] | None
    first_scale: list[float] | None
    crop: list[Any] | None
    rules: _native.Rules

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(range(2, self.input.dim()))

    def apply(self) -> Tensor:
        x, dims = _widened(self.input), self.dims
        if self.first_size is not None:
            x = Call(dims, self.first_size, self.first_scale, self.rules).run(x)
        if self.crop is not None:
            for dim, start, length in zip(dims, self.crop, self.crop[len(dims) :], strict=False):
                x = x.narrow(dim, start, length)
        return Call(dims, self.size, self.scale, self.rules).run(x)

    def transpose(self, gradient: Tensor) -> Tensor:
        """From the gradient of the resized tensor to that of the input, still widened."""
        dims, lengths = self.dims, list(self.input.shape[2:])
        uncropped = self.first_size or lengths
        cropped = uncropped if self.crop is None else self.crop[len(dims) :]
        gradient = Call(dims, cropped, self.scale, self.rules).run(gradient, adjoint=True)
        if self.crop is not None:
            margins: list[Any] = []
            for start, length, whole in zip(self.crop, cropped, uncropped, strict=False):
                margins = [start, whole - start - length, *margins]
            gradient = F.pad(gradient, margins)
        if self.first_size is None:
            return gradient
        return Call(dims, lengths, self.first_scale, self.rules).run(gradient, adjoint=True)


# For each op, a function that takes the same arguments and returns the same results.
DEFINITIONS: dict[Any, Callable[..., Any]] = {}


def _defines(op: Any) -> Callable[[Callable[..., Any]], None]:
    def register(definition: Callable[..., Any]) -> None:
        @functools.wraps(definition)
        def with_schema(*args: Any) -> Any:
            first_own = 1 + _ops.RESIZE_ARGUMENTS
            return definition(Resize._make([*args[:6], args[6:first_own]]), *args[first_own:])

        DEFINITIONS[op] = with_schema

    return register


@_defines(_ops.ARGMAX)
def _argmax(resize: Resize, dtype: torch.dtype) -> Tensor:
    return resize.apply().argmax(1).to(dtype).contiguous()


@_defines(_ops.MAX)
def _max(resize: Resize) -> tuple[Tensor, Tensor]:
    # Not `max`, whose backward fails on a DTensor in torch 2.11.
    logits = resize.apply()
    indices = logits.argmax(1)
    values = logits.where(_one_hot(indices, logits.size(1)), 0).sum(1)
    return values.to(resize.input.dtype).contiguous(), indices.contiguous()


@_defines(_ops.MAX_BACKWARD)
def _max_backward(resize: Resize, grad_values: Tensor, indices: Tensor) -> Tensor:
    chosen = _one_hot(indices, resize.input.size(1))
    gradient = grad_values.to(_sum_dtype(resize.input)).unsqueeze(1).where(chosen, 0)
    return resize.transpose(gradient).to(resize.input.dtype)


@_defines(_ops.THRESHOLD)
def _threshold(resize: Resize, value: float, comparison: str, boxes: Tensor | None) -> Tensor:
    mask: Tensor = getattr(resize.apply(), comparison)(value)
    if boxes is not None:
        x1, y1, x2, y2 = _widened(boxes)[..., None, None].unbind(2)
        rows, columns = (_arange(length, boxes) for length in resize.size)
        mask = mask & ((x1 <= columns) & (columns < x2))
        mask = mask & ((y1 <= rows[:, None]) & (rows[:, None] < y2))
    return mask.contiguous()


@_defines(_ops.CROSS_ENTROPY)
def _cross_entropy(
    resize: Resize,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
    with_gradient: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    logits, target = resize.apply(), target.long()
    weight = None if weight is None else weight.to(logits.dtype)
    counts = target != ignore_index
    # Not F.cross_entropy: its export to ONNX drops the smoothing, and vmap can't batch its targets.
    log_p = logits.log_softmax(1)
    loss = F.nll_loss(log_p, target, weight, ignore_index=ignore_index, reduction="none")
    if label_smoothing:
        terms = log_p if weight is None else log_p * _over_pixels(weight, target)
        loss = (1 - label_smoothing) * loss - label_smoothing * terms.mean(1).where(counts, 0)
    gradient, factor = loss.new_zeros(0), loss.new_ones(())
    if reduction == "none":
        return loss.contiguous(), gradient, factor
    # Reduced here, because DTensor would average the means of shards that ignore different counts.
    loss = loss.where(counts, 0).sum()
    if reduction == "mean":
        total_weight = _target_weights(target, counts, weight, logits.dtype).sum()
        loss, factor = loss / total_weight, total_weight.reciprocal().where(counts.any(), 0)
    if with_gradient:
        gradient = _loss_gradient(log_p.exp(), target, counts, weight, label_smoothing)
        gradient = resize.transpose(gradient.where(counts.unsqueeze(1), 0))
    return loss, gradient, factor


@_defines(_ops.SOFTMAX_STATS)
def _softmax_stats(
    resize: Resize, target: Tensor, ignore_index: int, squared: bool
) -> tuple[Tensor, Tensor, Tensor]:
    logits, target = resize.apply(), target.long()
    log_p = logits.log_softmax(1)
    nll = F.nll_loss(log_p, target, ignore_index=ignore_index, reduction="none")
    terms = log_p.exp().where((target != ignore_index).unsqueeze(1), 0)
    prob_sum = (terms.square() if squared else terms).sum(resize.dims)
    return nll.contiguous(), prob_sum.contiguous(), logits.argmax(1).contiguous()


@_defines(_ops.SOFTMAX_BACKWARD)
def _softmax_backward(
    resize: Resize,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    label_smoothing: float,
    grad_loss: Tensor,
    grad_prob_sum: Tensor | None,
    squared: bool,
) -> Tensor:
    p, target = resize.apply().softmax(1), target.long()
    weight = None if weight is None else weight.to(p.dtype)
    counts = target != ignore_index
    gradient = _loss_gradient(p, target, counts, weight, label_smoothing)
    gradient = gradient * grad_loss.to(p.dtype).where(counts, 0).unsqueeze(1)
    if grad_prob_sum is not None:
        grad_p = _over_pixels(grad_prob_sum.to(p.dtype), target)
        if squared:
            grad_p = 2 * p * grad_p
        gradient = gradient + p * (grad_p - (p * grad_p).sum(1, keepdim=True))
    return resize.transpose(gradient.where(counts.unsqueeze(1), 0)).to(resize.input.dtype)


def _loss_gradient(
    p: Tensor, target: Tensor, counts: Tensor, weight: Tensor | None, label_smoothing: float
) -> Tensor:
    """Each pixel's loss is -sum(q log p), so its gradient by the logits is p sum(q) - q."""
    classes = p.size(1)
    q = _one_hot(target, classes) * _target_weights(target, counts, weight, p.dtype).unsqueeze(1)
    if label_smoothing:
        uniform = 1 if weight is None else _over_pixels(weight, target)
        q = (1 - label_smoothing) * q + label_smoothing * uniform / classes
    return p * q.sum(1, keepdim=True) - q


def _target_weights(
    target: Tensor, counts: Tensor, weight: Tensor | None, dtype: torch.dtype
) -> Tensor:
    return counts.to(dtype) if weight is None else weight[target.where(counts, 0)].where(counts, 0)


def _one_hot(labels: Tensor, classes: int) -> Tensor:
    return labels.unsqueeze(1) == _over_pixels(_arange(classes, labels), labels)


def _over_pixels(per_class: Tensor, labels: Tensor) -> Tensor:
    """A view of (C,) or (N, C) that broadcasts over the pixels of `labels`."""
    return per_class[(..., *[None] * (labels.dim() - 1))]


def _arange(length: int, like: Tensor) -> Tensor:
    """Of the same subclass as `like`, since a DTensor does not mix with an ordinary tensor."""
    return like.new_ones(length, dtype=torch.int64).cumsum(0) - 1


def _sum_dtype(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(_sum_dtype(tensor))
