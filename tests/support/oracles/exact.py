"""What `resize` must return, with every position worked out in fractions."""

import math
from fractions import Fraction

import numpy as np
import torch

from support.oracles.weights import RADIUS, Axis, kernel

HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "half_up": lambda x: math.floor(x + HALF),
    "half_down": lambda x: math.ceil(x - HALF),
}
CORNERS = ("align_corners", "tf_crop_and_resize")
FROM_EDGE = ("asymmetric", "tf_half_pixel_for_nn")
COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", *CORNERS, *FROM_EDGE)


def resize(x, size, dims, scale=None, region=None, fill=0.0, **rules):
    """In float64, and differentiable."""
    x = x.cpu().double()
    outside = torch.zeros((), dtype=torch.bool)
    for i, (dim, outputs) in enumerate(zip(dims, size, strict=True)):
        axis = x.shape[dim], outputs, scale and scale[i], region and region[i]
        matrix, missed = _matrix(*axis, **rules)
        x = (x.movedim(dim, -1) @ matrix.T).movedim(-1, dim)
        outside = outside | missed.reshape(-1, *[1] * (x.dim() - 1 - dim % x.dim()))
    return x.masked_fill(outside, fill)


def _matrix(inputs, outputs, scale, region, coordinates="half_pixel", **rules):
    start, end = map(Fraction, region or (0, 1))
    whole = (start, end) == (0, 1)
    if whole and inputs == outputs and scale in (None, 1):
        return torch.eye(inputs, dtype=torch.float64), torch.zeros(outputs, dtype=torch.bool)
    step, first = _step_and_first(inputs, outputs, scale, start, end, coordinates)
    positions = [first + step * d for d in range(outputs)]
    low = 0 if coordinates in CORNERS + FROM_EDGE else -HALF
    inside = [
        0 <= x <= inputs - 1 if coordinates in CORNERS else low <= x < low + inputs
        for x in positions
    ]
    rows = [_row(x, abs(step), inputs, **rules) for x in positions]
    return torch.tensor(np.array(rows)), torch.tensor([not (whole or i) for i in inside])


def _step_and_first(inputs, outputs, scale, start, end, coordinates):
    if coordinates in CORNERS:
        if outputs > 1:
            return (end - start) * (inputs - 1) / (outputs - 1), start * (inputs - 1)
        return 0, (start if coordinates == "align_corners" else (start + end) / 2) * (inputs - 1)
    step = 1 / Fraction(scale) if scale else (end - start) * inputs / outputs
    shifts = {
        "half_pixel": (step - 1) / 2,
        "half_pixel_symmetric": (step - 1 + (end - start) * inputs - step * outputs) / 2,
        "pytorch_half_pixel": (step - 1) / 2 if outputs > 1 else 0,
        "asymmetric": 0,
        "tf_half_pixel_for_nn": step / 2,
        "half_pixel_input": -HALF,
    }
    return step, start * inputs + shifts[coordinates]


def _row(
    x, step, inputs, filter="linear", rounding="half_up", antialias=False, border="clamp", **more
):
    if filter == "nearest" or (filter == "area" and step == 0):
        taps, weights = np.array([ROUNDINGS[rounding](x)]), np.ones(1)
    elif filter == "area":
        low, high = x + HALF - step / 2, x + HALF + step / 2
        taps = np.arange(math.floor(low), math.ceil(high))
        weights = np.array([float(min(high, j + 1) - max(low, j)) for j in taps.tolist()])
    else:
        stretch = max(step, 1) if antialias else 1
        reach = RADIUS[filter] * stretch
        taps = np.arange(math.floor(x - reach), math.ceil(x + reach) + 1)
        weights = kernel(Axis(inputs, 1, filter, **more), np.abs(taps - float(x)) / float(stretch))
    kept = np.where((taps >= 0) & (taps < inputs), weights, 0)
    # With no pixel in reach, only the edge is left to read.
    if border == "drop" and abs(kept.sum()) > 1e-12:
        weights = kept
    return np.bincount(taps.clip(0, inputs - 1), weights / weights.sum(), inputs)
