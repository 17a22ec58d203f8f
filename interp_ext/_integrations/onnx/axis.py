"""Where an axis's outputs sample its input. This follows csrc/core/axis.h and region.h.

Everything is held in float64, and rounded to float32 wherever the kernels round.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from interp_ext._integrations.onnx.graph import (
    Value,
    arange,
    float32,
    is_certain,
    is_known,
    where,
)

WHOLE = (0.0, 1.0)
RADII = {"linear": 1, "cubic": 2, "lanczos": 3}
# The lengths up to which the kernels use float32 for an index, a fraction, and a byte's floor.
FLOAT32_INDICES = 2**22
FLOAT32_FRACTIONS = 2**14
FLOAT32_FLOORS = 2**16


@dataclass(frozen=True)
class Rules:
    filter: str
    coordinates: str
    antialias: bool
    cubic_a: float
    border: str
    arithmetic: str
    dtype: str

    @property
    def is_nearest(self) -> bool:
        return self.filter.startswith("nearest")

    @property
    def has_radius(self) -> bool:
        """Whether a weight is a function of the distance from the sample."""
        return self.filter in RADII

    @property
    def is_stretched(self) -> bool:
        return self.antialias and self.has_radius

    @property
    def is_float32(self) -> bool:
        return self.arithmetic.startswith("float32")

    @property
    def divides(self) -> bool:
        """Whether the arithmetic is that of ONNX Runtime."""
        return self.arithmetic == "float32_quotient"

    @property
    def spans_corners(self) -> bool:
        return self.coordinates in ("align_corners", "corners_or_centre")


@dataclass(frozen=True, eq=False)
class Axis:
    """`inputs` and `outputs` are the lengths of the forward direction, also for the adjoint."""

    dim: int
    inputs: Value
    outputs: Value
    scale: float | None
    region: tuple[float, ...]
    # What the exporter can prove about dynamic lengths:
    ratio: int | None = None  # `outputs` is always this many times `inputs`.
    follows_scale: bool = False  # `outputs` is always what a Resize would make of `scale`.
    is_long: bool | None = None  # Whether the bound on `inputs` passes FLOAT32_FRACTIONS, if any.

    @property
    def is_fixed(self) -> bool:
        return is_known(self.inputs, self.outputs)

    @property
    def keeps_length(self) -> Value:
        return self.inputs == self.outputs if self.ratio is None else self.ratio == 1

    @property
    def factor(self) -> Value:
        return self.scale or self.ratio or self.outputs / self.inputs


class Samples(NamedTuple):
    """For each output, in input pixels. Pixel centres are whole numbers unless noted."""

    centre: Value
    floored: Value
    nearest: Value
    from_edge: Value  # The centre, measured from the input's edge, like the two below.
    box_start: Value
    box_end: Value
    stretch: Value  # Of an antialiasing filter.
    is_outside: Value  # Of the input, so that a region's fill is used.


def is_identity(rules: Rules, axis: Axis) -> Value:
    if axis.region != WHOLE:
        return False
    # torch's plain cubic resamples an axis that a scale leaves at its length.
    is_plain_cubic = rules.filter == "cubic" and not rules.antialias and rules.dtype != "uint8"
    ignores_scale = (
        axis.scale in (None, 1)
        or rules.filter == "pool"
        or rules.spans_corners
        or (rules.divides and rules.antialias)
        or (rules.arithmetic == "torch" and not is_plain_cubic and rules.filter != "inter_area")
    )
    return axis.keeps_length & (ignores_scale | (axis.inputs == 1))


def place_samples(rules: Rules, axis: Axis) -> Samples:
    is_short, short, long = _choose_precision(rules, axis)
    if is_certain(is_short) or short == long:
        return _place_in(short, rules, axis)
    pairs = zip(_place_in(short, rules, axis), _place_in(long, rules, axis), strict=True)
    *places, (outside_if_short, outside_if_long) = pairs
    return Samples._make(
        [where(is_short, *pair) for pair in places]
        + [where(is_short, outside_if_short, outside_if_long, bool)]
    )


def _choose_precision(rules: Rules, axis: Axis) -> tuple[Value, str, str]:
    """Whether the axis is short, its precision if so, and its precision if not."""
    if rules.arithmetic == "exact" or not (rules.is_nearest or rules.has_radius):
        return True, "exact", "exact"
    indices_fit = np.maximum(axis.inputs, axis.outputs) <= FLOAT32_INDICES
    if rules.is_float32:
        return indices_fit, _ported_precision(rules), "exact"
    if rules.is_nearest:
        return indices_fit, "float32", "exact"
    if rules.dtype == "float64":
        return True, "float64", "float64"
    if rules.dtype == "uint8":
        return indices_fit & (axis.inputs <= FLOAT32_FLOORS), "floored_in_float32", "float64"
    return indices_fit & (axis.inputs <= FLOAT32_FRACTIONS), "float32", "float64"


def _ported_precision(rules: Rules) -> str:
    if rules.dtype == "uint8" and rules.antialias:
        return "exact"
    if not rules.divides:
        return "float32" if rules.arithmetic == "float32_product" else "float64"
    if rules.dtype == "float64" and not rules.is_nearest:
        return "exact"
    return "floored_in_float32" if rules.coordinates == "half_pixel_symmetric" else "float32"


class _Map(NamedTuple):
    """Output d samples (d + pre) * extent * numerator / denominator + post."""

    pre: Value
    extent: Value
    numerator: Value
    denominator: Value
    post: Value


def _map_coordinates(rules: Rules, axis: Axis, scale: Value, rounds: bool) -> _Map:
    real = float32 if rounds and rules.divides else _unrounded
    name, inputs, outputs = rules.coordinates, axis.inputs, axis.outputs
    start, end = map(real, axis.region)
    extent, is_lone = real(end - start), outputs == 1
    numerator, denominator = (inputs, outputs) if scale is None else (1.0, scale)
    if rules.spans_corners or name == "half_pixel_corner_step":
        numerator, denominator = where(is_lone, 0.0, inputs - 1), np.maximum(outputs - 1, 1)

    pre: Value = 0.0
    post = real(start * (inputs - rules.spans_corners)) if start else 0.0
    if name == "corners_or_centre":
        post = where(is_lone, real(real(start + end) / 2 * (inputs - 1)), post)
    elif name == "half_pixel_or_first":
        pre, post = where(is_lone, 0.0, 0.5), where(is_lone, post, post - 0.5)
    elif name == "half_pixel_or_edge":
        pre, post = where(is_lone, 0.0, 0.5), post - 0.5
    elif name.startswith("half_pixel"):
        pre = 0.0 if name == "half_pixel_input" else 0.5
        post = post if name == "half_pixel_output" else post - 0.5

    if name == "half_pixel_symmetric" and scale is not None:
        if rounds:
            spare = real(1 - real(outputs / real(scale * inputs)))
            post = post + extent * real(inputs / 2 * spare)
        else:
            pre, post = pre - outputs / 2, post + extent * inputs / 2
    if rounds and rules.is_float32 and not rules.divides:
        numerator, denominator = float32(numerator / denominator), 1.0
    return _Map(pre, extent, numerator, denominator, post)


def _place_in(precision: str, rules: Rules, axis: Axis) -> Samples:
    rounds = precision != "exact"
    real = float32 if precision == "float32" else _unrounded
    scale = float32(axis.factor) if rounds and rules.divides else axis.scale
    pre, extent, numerator, denominator, post = _map_coordinates(rules, axis, scale, rounds)
    step = real(extent * numerator / denominator)
    fuses = rounds and not rules.divides and (rules.arithmetic == "torch" or not rules.is_nearest)

    def locate(position: Value, offset: Value) -> Value:
        if not fuses:
            product = real(real(position * real(extent)) * real(numerator))
            return real(real(product / real(denominator)) + real(offset))
        if precision == "float32":
            return float32(step * position + float32(offset))
        # A float64 multiply-add: each part of the step has an exact product with a position.
        head = float32(step)
        return (head * position + offset) + (step - head) * position

    # As in the kernels, rounding half up is adding a half before the floor.
    lift = 0.5 if rules.filter == "nearest_half_up" and not rules.divides else 0.0
    positions = arange(axis.outputs) + pre
    centre = locate(positions, post + lift)
    rounded = float32(centre) if precision == "floored_in_float32" else centre
    floored = nearest = np.floor(rounded)
    if rules.is_nearest and rules.filter != "nearest_floor" and not lift:
        slack = 1e-6 if rules.divides else 0.0
        thresholds = {"nearest_half_down": 0.5 + slack, "nearest_half_up": 0.5 - slack}
        goes_up = real(rounded - floored) > real(thresholds.get(rules.filter, 0.0))
        nearest = where(goes_up, floored + 1, floored)

    inverse_scale = axis.inputs / axis.outputs if scale is None else 1 / scale
    box = locate(positions - 0.5, post + 0.5), locate(positions + 0.5, post + 0.5)
    return Samples(
        centre,
        floored,
        nearest,
        locate(positions, post + 0.5),
        *(box if extent >= 0 else box[::-1]),
        np.maximum(inverse_scale if rules.divides else abs(step), 1.0),
        _is_outside(rules, axis, centre, lift, 0.0 if rounds else 2.0**-40 * axis.inputs),
    )


def _is_outside(rules: Rules, axis: Axis, centre: Value, lift: float, slack: Value) -> Value:
    starts_at_zero = rules.spans_corners or rules.coordinates in ("asymmetric", "half_pixel_output")
    depth = centre - (lift if starts_at_zero else lift - 0.5)
    if rules.spans_corners:
        return (depth < -slack) | (depth > axis.inputs - 1 + slack)
    return (depth < -slack) | (depth >= axis.inputs - slack)


def _unrounded(value: Value) -> Value:
    return value
