"""The public functions: their arguments in, a call of a fused op out."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from interp_ext import _arguments, _native, functional
from interp_ext._call import Call
from interp_ext._torch_private import allow_in_saved_programs, is_jit_tracing
from interp_ext.fused import _ops
from interp_ext.fused._dispatch import call

Size = int | Sequence[int] | Tensor

_LINEAR_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}


class SoftmaxStats(NamedTuple):
    """What `softmax_stats` returns."""

    nll: Tensor
    prob_sum: Tensor
    argmax: Tensor


allow_in_saved_programs(SoftmaxStats, "interp_ext.fused.SoftmaxStats")


def argmax(
    input: Tensor,
    size: Size,
    *,
    mode: str | None = None,
    align_corners: bool | None = None,
    antialias: bool = False,
    first_size: Size | None = None,
    crop: Sequence[int] | Tensor | None = None,
    dtype: torch.dtype = torch.int64,
) -> Tensor:
    """`interpolate(input, size, ...).argmax(1)`: the class of each resized pixel.

    An exact tie goes to the first class, and NaN beats any number.

    Args:
        input: Floating-point logits of shape (N, C, W), (N, C, H, W) or (N, C, D, H, W).
            16-bit logits are resized in float32, and not rounded afterwards.
        size: The resized spatial size: one length for all, or one for each.
        mode: A mode of `interpolate`. By default, the linear mode of the input's rank.
        align_corners: As in `interpolate`.
        antialias: As in `interpolate`.
        first_size: A size to resize to first, such as that of a model's padded input.
        crop: The part that is then resized to `size`: the starts and then the lengths, such as
            (top, left, height, width). Without `first_size`, it is a part of the input.
        dtype: The result's: int64, int32, int16, int8 or uint8. It must hold every class.

    Example:
        >>> logits = torch.randn(1, 150, 32, 32)
        >>> labels = argmax(logits, (90, 120), first_size=128, crop=(0, 0, 96, 128))
        >>> labels.shape
        torch.Size([1, 90, 120])
    """
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype must be a torch.dtype, but got {dtype!r}")
    options = mode, align_corners, antialias, first_size, crop
    resize = _resize(input, size, *options, has_gradient=False)
    labels: Tensor = call(_ops.ARGMAX, *resize, dtype)
    return labels


def max(
    input: Tensor,
    size: Size,
    *,
    mode: str | None = None,
    align_corners: bool | None = None,
    antialias: bool = False,
    first_size: Size | None = None,
    crop: Sequence[int] | Tensor | None = None,
    dtype: torch.dtype = torch.int64,
) -> torch.return_types.max:
    """`interpolate(input, size, ...).max(1)`: the largest logit of each pixel, and its class.

    The arguments are those of `argmax`. `values` has the input's dtype and a gradient, and
    `indices` has `dtype`.

    Example:
        >>> values, indices = max(torch.tensor([[[0.0, 4.0], [2.0, 2.0]]]), 4)
        >>> values, indices
        (tensor([[2., 2., 3., 4.]]), tensor([[1, 1, 0, 0]]))
    """
    resize = _resize(input, size, mode, align_corners, antialias, first_size, crop)
    values, indices = call(_ops.MAX, *resize)
    if dtype != torch.int64:
        # The op's indices are int64, as its backward takes them. An empty argmax checks the dtype.
        argmax(input.new_empty((0, input.size(1), 1)), 1, dtype=dtype)
        indices = indices.to(dtype)
    return torch.return_types.max((values, indices))


def threshold(
    input: Tensor,
    size: Size,
    value: float = 0.0,
    *,
    mode: str | None = None,
    align_corners: bool | None = None,
    antialias: bool = False,
    first_size: Size | None = None,
    crop: Sequence[int] | Tensor | None = None,
    boxes: Tensor | None = None,
) -> Tensor:
    """`interpolate(input, size, ...) > value`: a boolean mask for each channel.

    Args:
        value: What a resized logit must exceed. NaN never does.
        boxes: In 2-D only, floats of shape (N, C, 4): x1, y1, x2, y2 in output pixels. A mask is
            false unless x1 <= column < x2 and y1 <= row < y2.

    The other arguments are those of `argmax`.

    Example:
        >>> threshold(torch.ones(1, 1, 2, 2), (2, 4), boxes=torch.tensor([[[0.5, 0, 3, 1]]]))
        tensor([[[[False,  True,  True, False],
                  [False, False, False, False]]]])
    """
    options = mode, align_corners, antialias, first_size, crop
    resize = _resize(input, size, *options, has_gradient=False)
    if boxes is not None:
        _arguments.rank_of("boxes", boxes)
    mask: Tensor = call(_ops.THRESHOLD, *resize, _arguments.real("value", value), "gt", boxes)
    return mask


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    mode: str | None = None,
    align_corners: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """`F.cross_entropy(interpolate(input, target.shape[1:], ...), target, ...)`.

    The loss is float64 for float64 logits, and otherwise float32.

    Args:
        target: The class of each pixel, as int64, int32 or uint8, of shape (N, ...).
        weight: A floating-point weight for each class.
        ignore_index: A target that adds nothing to the loss, and does not count in the mean.
        reduction: "mean", "sum" or "none".
        label_smoothing: The share of the target that is spread over all classes.

    The other arguments are those of `argmax`.

    Example:
        >>> logits = torch.zeros(2, 19, 16, 16, requires_grad=True)
        >>> loss = cross_entropy(logits, torch.randint(19, (2, 64, 64)), ignore_index=255)
        >>> loss.backward()
        >>> round(loss.item(), 3), logits.grad.shape
        (2.944, torch.Size([2, 19, 16, 16]))
    """
    resize = _resize(input, _size_of(target, input), mode, align_corners, antialias)
    if weight is not None:
        _arguments.rank_of("weight", weight)
    if not isinstance(reduction, str):
        raise TypeError(f"reduction must be a str, but got {reduction!r}")
    ignored = _arguments.integer("ignore_index", ignore_index)
    smoothing = _arguments.real("label_smoothing", label_smoothing)
    own = target, weight, ignored, reduction, smoothing, False
    loss: Tensor = call(_ops.CROSS_ENTROPY, *resize, *own)[0]
    return loss


def softmax_stats(
    input: Tensor,
    target: Tensor,
    *,
    ignore_index: int = -100,
    squared: bool = False,
    mode: str | None = None,
    align_corners: bool | None = None,
    antialias: bool = False,
) -> SoftmaxStats:
    """What other losses need from the softmax of the logits, resized to the target's size.

    Args:
        squared: Whether `prob_sum` adds up the squares of the probabilities.

    The other arguments are those of `cross_entropy`.

    Returns:
        nll: Each pixel's cross-entropy, or 0 where it is ignored. It has a gradient.
        prob_sum: Of shape (N, C): each class's probability, summed over the pixels that are not
            ignored. It has a gradient.
        argmax: Each pixel's predicted class.

    Example:
        >>> logits, target = torch.zeros(1, 4, 8, 8), torch.randint(4, (1, 32, 32))
        >>> stats = softmax_stats(logits, target)
        >>> focal_loss = ((1 - (-stats.nll).exp()) ** 2 * stats.nll).mean()
        >>> stats.prob_sum.round()
        tensor([[256., 256., 256., 256.]])
    """
    resize = _resize(input, _size_of(target, input), mode, align_corners, antialias)
    ignored = _arguments.integer("ignore_index", ignore_index)
    own = target, ignored, _arguments.flag("squared", squared)
    return SoftmaxStats(*call(_ops.SOFTMAX_STATS, *resize, *own))


def _size_of(target: Tensor, input: Tensor) -> list[Any]:
    if _arguments.rank_of("target", target) != _arguments.rank_of("input", input) - 1:
        raise ValueError(
            "target must hold a class for each pixel, as (N, ...) for an input of (N, C, ...), "
            f"but got {list(target.shape)} for {list(input.shape)}"
        )
    return list(target.shape[1:])


def _resize(
    input: Tensor,
    size: Any,
    mode: str | None,
    align_corners: bool | None,
    antialias: bool,
    first_size: Any = None,
    crop: Any = None,
    has_gradient: bool = True,
) -> tuple[Any, ...]:
    """The arguments that every fused op starts with."""
    axes = _arguments.rank_of("input", input) - 2
    if axes not in _LINEAR_MODES:
        raise ValueError(f"input must be (N, C) and 1 to 3 axes, but got {list(input.shape)}")
    if mode is None:
        mode = _LINEAR_MODES[axes]
    elif not isinstance(mode, str) or mode not in functional._MODES:
        raise ValueError(f"mode must be one of {', '.join(functional._MODES)}, but got {mode!r}")
    elif align_corners is not None and mode in functional._UNFILTERED_RULES:
        raise ValueError(f"align_corners can be set with the linear and cubic modes, not {mode!r}")
    rules = functional._rules(mode, axes, align_corners, antialias)
    size = _lengths("size", size, axes)
    if first_size is not None:
        first_size = _lengths("first_size", first_size, axes)
    if crop is not None:
        crop = _arguments.lengths("crop", crop, least=0)
    elif has_gradient and first_size is None and _trains_through_shrinking(input, size):
        input = Call(functional._SPATIAL_DIMS[axes], size, None, rules).run(input)
    return input, size, None, first_size, None, crop, *rules


def _trains_through_shrinking(input: Tensor, size: list[Any]) -> bool:
    """Whether storing the resized tensor takes less time and memory than the kernels' gradient."""
    if not (input.requires_grad and torch.is_grad_enabled()) or input.element_size() < 4:
        return False
    # A graph must serve every size, so it can't make this choice.
    if torch.compiler.is_compiling() or is_jit_tracing() or not _native.has_kernels(input):
        return False
    return bool(8 * math.prod(size) <= math.prod(input.shape[2:]))


def _lengths(name: str, value: Any, axes: int) -> list[Any]:
    lengths = _arguments.lengths(name, value)
    if len(lengths) == axes:
        return lengths
    return _arguments.one_each(name, lengths, axes, shared=_arguments.is_single(value))
