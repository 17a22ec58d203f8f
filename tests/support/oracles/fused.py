"""What the fused operators must return, from float64 matrices and the losses' formulas.

It uses neither our ops nor torch's resizes and losses. Gradients come from autograd.
"""

import math

import torch

from support.oracles.reference import interpolate_axes
from support.oracles.weights import weight_matrix, window_matrix


def steps_of(x, size=None, first_size=None, crop=None, first_scale=None, **options):
    """In order, each (dim, weights, window) that is applied to `x`. A crop is a matrix too."""
    lengths, steps = list(x.shape[2:]), []

    def add_resize(**target):
        like = torch.empty(1, 1, *lengths, dtype=x.dtype, device="meta")
        for dim, axis in interpolate_axes(like, **options | target).items():
            steps.append((dim, weight_matrix(axis).to_dense(), window_matrix(axis).to_dense()))
            lengths[dim - 2] = axis.outputs

    if first_size or first_scale:
        add_resize(size=first_size, scale_factor=first_scale)
    for i, (start, length) in enumerate(
        zip(crop, crop[len(lengths) :], strict=False) if crop else ()
    ):
        rows = torch.eye(lengths[i], dtype=torch.float64)[start : start + length]
        steps.append((2 + i, rows, rows))
        lengths[i] = length
    add_resize(size=size)
    return steps


def resized(x, steps):
    """For finite `x`."""
    x = x.cpu().double()
    for dim, weights, _ in steps:
        x = _times(weights, x, dim)
    return x


def resized_non_finite(x, steps):
    """The values, and where they are certain: a weight of 0 may or may not spread an infinity."""
    x = x.cpu().double()
    up, down = (x == math.inf) | x.isnan(), (x == -math.inf) | x.isnan()
    doubtful = torch.zeros_like(up)
    for dim, weights, window in steps:
        positive, negative = weights > 1e-5, weights < -1e-5
        slight = (window > 0) & ~positive & ~negative
        doubtful = _reaches(window > 0, doubtful, dim) | _reaches(slight, up | down, dim)
        up, down = (
            _reaches(positive, same, dim) | _reaches(negative, opposite, dim)
            for same, opposite in ((up, down), (down, up))
        )
    values = resized(x.nan_to_num(0, 0, 0), steps)
    values = values + torch.where(up, math.inf, 0) - torch.where(down, math.inf, 0)
    return values, ~doubtful


def log_probabilities(logits):
    shifted = logits - logits.detach().amax(1, keepdim=True)
    return shifted - shifted.exp().sum(1, keepdim=True).log()


def cross_entropy(
    logits, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0.0
):
    classes, target = logits.shape[1], target.cpu().long()
    weight = torch.ones(classes).double() if weight is None else weight.cpu().double()
    kept = target != ignore_index
    log_p, labels = log_probabilities(logits).movedim(1, -1)[kept], target[kept]
    losses = -weight[labels] * log_p[torch.arange(len(labels)), labels]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * (weight * log_p).mean(1)
    if reduction == "none":
        return logits.new_zeros(target.shape).masked_scatter(kept, losses)
    return losses.sum() / (weight[labels].sum() if reduction == "mean" else 1)


def prob_sum(logits, target, ignore_index=-100, squared=False):
    kept = target.cpu().long() != ignore_index
    p = (log_probabilities(logits).movedim(1, -1) * (2 if squared else 1)).exp()
    return torch.stack([image[pixels].sum(0) for image, pixels in zip(p, kept, strict=True)])


def inside(boxes, height, width):
    """(N, C, height, width), from whole numbers of rows and columns."""
    mask = torch.zeros(*boxes.shape[:2], height, width, dtype=torch.bool)
    for plane, box in zip(mask.flatten(0, 1), boxes.flatten(0, 1).tolist(), strict=True):
        x1, y1, x2, y2 = (math.ceil(min(max(edge, 0), height + width)) for edge in box)
        plane[y1:y2, x1:x2] = True
    return mask


def _times(matrix, x, dim):
    return (x.movedim(dim, -1) @ matrix.t()).movedim(-1, dim)


def _reaches(matrix, marked, dim):
    return _times(matrix.double(), marked.double(), dim) > 0
