"""The float64 matrix of one resized axis, straight from the formulas. Shares no code with csrc."""

from dataclasses import dataclass

import numpy as np
import torch

RADIUS = {"linear": 1, "cubic": 2, "lanczos": 3}
DENSE_LIMIT = 2**20  # Entries. A larger matrix holds the same numbers, stored sparsely.


@dataclass(frozen=True)
class Axis:
    """One axis, in the operator's vocabulary.

    `arithmetic` is how positions are computed: "exact"; "float32", as torch does for most data;
    or "uint8", which is float64 with torch's habit of taking the floor in float32.
    """

    inputs: int
    outputs: int
    filter: str
    coordinates: str = "half_pixel"
    scale: float | None = None
    antialias: bool = False
    cubic_a: float = -0.75
    border: str = "clamp"
    arithmetic: str = "exact"

    @property
    def is_nearest(self):
        return self.filter.startswith("nearest")

    @property
    def centred(self):
        return self.coordinates.startswith("half_pixel")

    @property
    def step_fraction(self):
        if "corner" in self.coordinates:
            return (self.inputs - 1, self.outputs - 1) if self.outputs > 1 else (0, 1)
        return (self.inputs, self.outputs) if self.scale is None else (1, self.scale)

    @property
    def step(self):
        numerator, denominator = self.step_fraction
        step = numerator / denominator
        return float(_to_float32(step)) if self.arithmetic == "float32" else step


def nearest_indices(axis):
    """The input that each output copies."""
    d = np.arange(axis.outputs)
    half_up = axis.filter == "nearest_half_up"
    if axis.arithmetic == "float32":
        # Only torch's two pairings exist here: floor with asymmetric, half-up with half_pixel.
        assert half_up == axis.centred
        index = np.floor(_to_float32((d + 0.5 * half_up) * axis.step))
    else:
        p, q = axis.step_fraction
        index = ((2 * d + axis.centred) * p + (half_up - axis.centred) * q) // (2 * q)
    return torch.from_numpy(index.astype(np.int64).clip(0, axis.inputs - 1))


def weight_matrix(axis):
    """W, of shape (outputs, inputs), such that the resized axis is W @ input."""
    index, weight, _ = _taps(axis)
    return _assemble(axis, index, weight / weight.sum(axis=1, keepdims=True))


def window_matrix(axis):
    """Positive where an input lies in an output's window, even with a weight of zero."""
    index, _, in_window = _taps(axis)
    return _assemble(axis, index, in_window.astype(np.float64))


def _taps(axis):
    """Indices, unnormalised weights and membership of the window, each (outputs, taps)."""
    if axis.is_nearest:
        index = nearest_indices(axis).numpy()[:, None]
        return index, np.ones(index.shape), np.ones(index.shape, dtype=bool)
    if axis.filter == "pool":
        d = np.arange(axis.outputs)[:, None]
        first = d * axis.inputs // axis.outputs
        last = -(-(d + 1) * axis.inputs // axis.outputs) - 1
        index, in_window = _runs(first, last)
        return index, in_window.astype(np.float64), in_window

    x = _positions(axis)[:, None]
    stretch = max(axis.step, 1.0) if axis.antialias else 1.0
    index, in_window = _runs(*_window(axis, x, RADIUS[axis.filter] * stretch))
    if axis.border == "drop":
        in_window &= (index >= 0) & (index < axis.inputs)
    return index, kernel(axis, np.abs(index - x) / stretch) * in_window, in_window


def _window(axis, x, reach):
    """The first and last input that each output reads."""
    low, high = x - reach, x + reach
    if axis.arithmetic == "float32" and axis.antialias:
        # torch rounds the ends too, and so now and then loses a tap that weighs 1e-4.
        low, high = (_to_float32(x + 0.5 + sign * _to_float32(reach)) - 0.5 for sign in (-1, 1))
    return np.floor(low) + 1, np.floor(high)


def _positions(axis):
    """Where each output samples the input, with pixel centres at the integers."""
    offset = 0.5 * axis.centred
    product = axis.step * (np.arange(axis.outputs) + offset)
    if axis.arithmetic == "float32":
        # float64 holds the product of two float32s exactly, so rounding last is a fused
        # multiply-add. With antialias torch rounds the product instead.
        return _to_float32(product) - offset if axis.antialias else _to_float32(product - offset)
    x = product - offset
    if axis.arithmetic == "uint8" and not axis.antialias:
        floor = np.floor(_to_float32(x))
        return x.clip(floor, floor + 1)
    return x


def kernel(axis, u):
    if axis.filter == "linear":
        value = 1 - u
    elif axis.filter == "cubic":
        a = axis.cubic_a
        value = np.where(u < 1, (a + 2) * u**3 - (a + 3) * u**2 + 1, a * (u - 1) * (u - 2) ** 2)
    else:
        value = np.sinc(u) * np.sinc(u / 3)
    return np.where(u < RADIUS[axis.filter], value, 0.0)


def _runs(first, last):
    index = first.astype(np.int64) + np.arange(int((last - first).max()) + 1)
    return index, index <= last


def _assemble(axis, index, values):
    """Sums values into a matrix. Clipping the indices is what clamps the border."""
    rows = np.broadcast_to(np.arange(axis.outputs)[:, None], index.shape)
    where = np.stack([rows.ravel(), index.clip(0, axis.inputs - 1).ravel()])
    matrix = torch.sparse_coo_tensor(
        torch.from_numpy(where),
        torch.from_numpy(values.ravel()),
        (axis.outputs, axis.inputs),
        check_invariants=False,
    )
    return matrix.to_dense() if axis.outputs * axis.inputs <= DENSE_LIMIT else matrix


def _to_float32(value):
    return np.asarray(value).astype(np.float32).astype(np.float64)
