"""What a resize must return: one float64 matrix per axis, applied on the CPU.

`axes` maps a dimension to its `Axis`. A dimension that is left out is the identity.
"""

import math

import torch

from support.oracles.weights import Axis, nearest_indices, weight_matrix, window_matrix

# Past these lengths the contract trades torch's float32 coordinates for accurate ones.
FLOAT32_MAX_INPUTS = 2**14
FLOAT32_MAX_LENGTH = 2**22
UINT8_MAX_INPUTS = 2**16


def interpolate_axes(
    x,
    size=None,
    scale_factor=None,
    mode="nearest",
    align_corners=None,
    recompute_scale_factor=None,
    antialias=False,
):
    """The axes that the contract of `interpolate` prescribes for these (valid) arguments."""
    lengths = x.shape[2:]
    scales = _per_axis(scale_factor, len(lengths))
    sizes = _per_axis(size, len(lengths))
    axes = {}
    for dim, (inputs, outputs, scale) in enumerate(zip(lengths, sizes, scales, strict=True), 2):
        if outputs is None:
            outputs = int(inputs * scale)
        if recompute_scale_factor or align_corners or mode == "area":
            scale = None
        plain_cubic = mode.endswith("cubic") and not antialias and x.dtype != torch.uint8
        if outputs != inputs or (plain_cubic and scale not in (None, 1)):
            rule = _rule(mode, align_corners, antialias)
            arithmetic = _arithmetic(mode, x.dtype, inputs, outputs)
            axes[dim] = Axis(inputs, outputs, scale=scale, arithmetic=arithmetic, **rule)
    return axes


def forward(x, axes):
    """The resized tensor: exact for uint8 and for copied integers, and otherwise in float64."""
    x = x.detach().cpu()
    if all(axis.is_nearest for axis in axes.values()):
        for dim, axis in axes.items():
            x = x[(slice(None),) * dim + (nearest_indices(axis),)]
        return x.double() if x.is_floating_point() else x
    if x.dtype != torch.uint8:
        return _apply_each(x, axes, weight_matrix)
    if any(axis.filter == "pool" for axis in axes.values()):
        return _rounded_mean(x, axes)
    for dim in sorted(axes, reverse=True):
        x = fixed_point_pass(x, dim, weight_matrix(axes[dim]))
    return x


def adjoint(gradient, axes):
    """The float64 gradient of the input: the same matrices, transposed."""
    return _apply_each(gradient, axes, lambda axis: weight_matrix(axis).t())


def within_reach(marked, axes, transposed=False):
    """Which results have a marked element in their window."""
    if transposed:
        return _apply_each(marked, axes, lambda axis: window_matrix(axis).t()) > 0
    return _apply_each(marked, axes, window_matrix) > 0


def _per_axis(value, count):
    return list(value) if isinstance(value, (list, tuple)) else [value] * count


def _rule(mode, align_corners, antialias):
    if mode == "nearest":
        return {"filter": "nearest_floor", "coordinates": "asymmetric"}
    if mode == "nearest-exact":
        return {"filter": "nearest_half_up"}
    if mode == "area":
        return {"filter": "pool"}
    rule = {"filter": mode.removeprefix("bi").removeprefix("tri")}
    if antialias:
        rule.update(antialias=True, cubic_a=-0.5, border="drop")
    if align_corners:
        rule["coordinates"] = "half_pixel_corner_step" if antialias else "align_corners"
    return rule


def _arithmetic(mode, dtype, inputs, outputs):
    if mode.startswith("nearest"):
        return "exact" if max(inputs, outputs) > FLOAT32_MAX_LENGTH else "float32"
    if dtype == torch.uint8:
        return "uint8" if inputs <= UINT8_MAX_INPUTS and outputs <= FLOAT32_MAX_LENGTH else "exact"
    is_long = inputs > FLOAT32_MAX_INPUTS or outputs > FLOAT32_MAX_LENGTH
    return "exact" if dtype == torch.float64 or is_long else "float32"


def _apply(x, dim, matrix):
    rows = x.double().movedim(dim, 0)
    product = matrix @ rows.reshape(len(rows), math.prod(rows.shape[1:]))
    return product.reshape(len(product), *rows.shape[1:]).movedim(0, dim)


def _apply_each(x, axes, matrix_of):
    x = x.detach().cpu().double()
    matrices = {dim: matrix_of(axis) for dim, axis in axes.items()}
    # Shrinking first keeps the intermediates small.
    for dim in sorted(matrices, key=lambda dim: matrices[dim].shape[0] / x.shape[dim]):
        x = _apply(x, dim, matrices[dim])
    return x


def _rounded_mean(x, axes):
    """Integer sums, so that a mean of exactly one half is seen as such."""
    total = _apply_each(x, axes, window_matrix).long()
    count = _apply_each(torch.ones_like(x), axes, window_matrix).long()
    return ((2 * total + count) // (2 * count)).to(torch.uint8)


def fixed_point_pass(x, dim, matrix):
    """torch's uint8 recipe for one axis. float64 holds these integer sums exactly."""
    if matrix.is_sparse:
        matrix = matrix.coalesce()
    weights = matrix.values() if matrix.is_sparse else matrix
    largest = weights.max().item()
    bits = next((p for p in range(22) if math.floor(largest * 2 ** (p + 1) + 0.5) >= 2**15), 22)
    weights.copy_(weights.sign() * (weights.abs() * 2**bits + 0.5).floor())
    total = _apply(x, dim, matrix).long()
    return ((total + 2 ** (bits - 1)) >> bits).clamp(0, 255).to(torch.uint8)
