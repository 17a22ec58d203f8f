"""Each fused operator, and the same work written with a resize and torch's ops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import interp_ext
from interp_ext import fused

from ..contest import OURS, TORCH, patched
from . import shapes
from .measuring import COMPILED, COMPILED_READER, RESIZE, UNCHANGED, Contenders, Results
from .shapes import IGNORED, Shape


def dice_and_cross_entropy(nll: Tensor, prob_sum: Tensor, target: Tensor) -> Tensor:
    kept = (target != IGNORED).flatten(1)
    labels = target.flatten(1) * kept
    zeros = torch.zeros_like(prob_sum)
    overlap = zeros.scatter_add(1, labels, nll.flatten(1).neg().exp() * kept)
    area = zeros.scatter_add(1, labels, kept.to(zeros.dtype))
    return nll.sum() / kept.sum() + 1 - ((2 * overlap + 1) / (prob_sum + area + 1)).mean()


def _stock_dice(logits: Tensor, target: Tensor) -> Tensor:
    """Without a one-hot target, which would flatter us."""
    log_p = logits.log_softmax(1)
    nll = F.nll_loss(log_p, target, ignore_index=IGNORED, reduction="none")
    prob_sum = (log_p.exp() * (target != IGNORED).unsqueeze(1)).sum(list(range(2, logits.dim())))
    return dice_and_cross_entropy(nll, prob_sum, target)


def _fused_dice(x: Tensor, target: Tensor, shape: Shape) -> Tensor:
    stats = fused.softmax_stats(x, target, ignore_index=IGNORED, **shape.options)
    return dice_and_cross_entropy(stats.nll, stats.prob_sum, target)


def _stock_threshold(logits: Tensor, boxes: Tensor | None) -> Tensor:
    if boxes is None:
        return logits > 0
    x1, y1, x2, y2 = boxes[..., None, None].unbind(2)
    rows, columns = (torch.arange(length, device=boxes.device) for length in logits.shape[2:])
    inside_rows = (y1 <= rows[:, None]) & (rows[:, None] < y2)
    return (logits > 0) & ((x1 <= columns) & (columns < x2)) & inside_rows


def resized(interpolate: Callable[..., Tensor], x: Tensor, shape: Shape) -> Tensor:
    if shape.kept:
        x = interpolate(x, shape.first_size, **shape.options)
        for dim, length in enumerate(shape.kept, 2):
            x = x.narrow(dim, 0, length)
    return interpolate(x, shape.size, **shape.options)


@dataclass(frozen=True)
class Operator:
    """Its functions take logits and an operand, which is a target, boxes or None."""

    name: str
    shapes: Sequence[Shape]
    spellings: Sequence[Callable[[Tensor, Any], Tensor]]  # Of the op on the resized logits.
    fused: Callable[[Tensor, Any, Shape], Tensor]
    is_loss: bool = False

    def contenders(self, shape: Shape, device: str, compile: bool) -> Contenders:
        x, operand = shape.make_logits(device).requires_grad_(self.is_loss), None
        if self.is_loss:
            operand = shape.make_target(device)
        elif shape.boxes:
            operand = shape.make_boxes(device)

        def run(forward: Callable[[Tensor, Any], Tensor]) -> Results:
            result = forward(x, operand)
            return (result.detach(), *torch.autograd.grad(result, x)) if self.is_loss else (result,)

        def after(interpolate: Callable[..., Tensor], read: Callable[..., Tensor]) -> Any:
            return lambda x, operand: read(resized(interpolate, x, shape), operand)

        calls: Contenders = {
            name: [partial(run, after(interpolate, read)) for read in self.spellings]
            for name, interpolate in ((TORCH, F.interpolate), (RESIZE, interp_ext.interpolate))
        }
        calls[OURS] = [partial(run, lambda x, operand: self.fused(x, operand, shape))]
        if compile:
            torch.compiler.reset()
            compiled = partial(torch.compile, dynamic=False, fullgraph=True)
            read = self.spellings[0]
            whole = compiled(after(F.interpolate, read))
            calls[COMPILED] = [partial(run, whole)]
            # Our resize stays outside the graph, where nothing can fuse it.
            calls[COMPILED_READER] = [partial(run, after(interp_ext.interpolate, compiled(read)))]
            calls[UNCHANGED] = [partial(patched, partial(run, whole))]
        return calls


OPERATORS = [
    Operator(
        "argmax",
        shapes.SEGMENTATION + shapes.PADDED,
        [lambda logits, _: logits.argmax(1), lambda logits, _: logits.max(1).indices],
        lambda x, _, shape: fused.argmax(x, shape.size, **shape.fused_options),
    ),
    Operator(
        "threshold",
        shapes.MASKS,
        [_stock_threshold],
        lambda x, boxes, shape: fused.threshold(x, shape.size, boxes=boxes, **shape.fused_options),
    ),
    Operator(
        "cross_entropy",
        shapes.SEGMENTATION,
        [lambda logits, target: F.cross_entropy(logits, target, ignore_index=IGNORED)],
        lambda x, target, shape: fused.cross_entropy(
            x, target, ignore_index=IGNORED, **shape.options
        ),
        is_loss=True,
    ),
    Operator("softmax_stats", shapes.SEGMENTATION, [_stock_dice], _fused_dice, is_loss=True),
]
