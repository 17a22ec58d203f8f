"""An axis's taps as tables. This follows csrc/core/taps.h and filters.h."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from interp_ext._integrations.onnx.axis import RADII, WHOLE, Axis, Rules, Samples, place_samples
from interp_ext._integrations.onnx.graph import (
    Value,
    arange,
    clip,
    float32,
    largest,
    reshape,
    total,
    where,
)

_IGNORED_OVERLAP = 1e-3


class Taps(NamedTuple):
    """Output d is the sum over k of weights[k, d] * input[indices[k, d]], unless it is filled."""

    axis: Axis
    indices: Value
    weights: Value
    is_filled: Value
    is_copied: Value  # Whether the axis turns out to be left as it is.
    spacing: Value  # The inputs for each output, as far as that widens a window.


class _Window(NamedTuple):
    """The inputs first <= j < end, before they are cut at the edges, and the weight of each j."""

    first: Value
    end: Value
    weigh: Callable[[Value], Value]
    spacing: Value


def find_taps(rules: Rules, axis: Axis, is_copied: Value, enlarges_any_axis: Value) -> Taps:
    samples = place_samples(rules, axis)
    outputs, last = arange(axis.outputs), axis.inputs - 1
    is_filled = axis.region != WHOLE and samples.is_outside
    if rules.is_nearest:
        indices = reshape(where(is_copied, outputs, clip(samples.nearest, 0, last)), 1, -1)
        return Taps(axis, indices, np.ones((1, 1)), is_filled, is_copied, 1.0)

    if rules.filter == "inter_area":
        window = _inter_area_window(axis, outputs, enlarges_any_axis)
    elif rules.filter == "pool":
        window = _pool_window(axis, outputs)
    elif rules.filter == "area":
        window = _box_window(rules, axis, samples)
    else:
        window = _radius_window(rules, samples)
    is_regular = rules.has_radius and not rules.antialias
    width = 2 * RADII[rules.filter] if is_regular else largest(window.end - window.first)
    rows = reshape(arange(np.maximum(width, 1)), -1, 1)
    reach = window.first + rows
    weights = _cut_at_edges(rules, reach, where(reach < window.end, window.weigh(reach), 0.0), last)

    if rules.filter == "inter_area":
        has_one_tap = last == 0
    else:
        has_one_tap = clip(window.end - 1, 0, last) == clip(window.first, 0, last)
        if not is_regular or rules.border == "drop" or rules.filter == "lanczos":
            sums = total(weights, 0)
            weights = weights / where(sums == 0, 1.0, sums)
    first_only = where(rows == 0, 1.0, 0.0)
    weights = where(has_one_tap | is_copied, first_only, weights)
    indices = clip(where(is_copied, outputs, window.first) + rows, 0, last)
    return Taps(axis, indices, weights, is_filled, is_copied, window.spacing)


def _cut_at_edges(rules: Rules, reach: Value, weights: Value, last: Value) -> Value:
    clamps = rules.has_radius and rules.border == "clamp"
    if clamps and rules.dtype != "uint8":
        return weights  # The indices are clamped instead.
    inside = where((reach >= 0) & (reach <= last), weights, 0.0)
    if not clamps:
        return inside
    # The weights of bytes are rounded, so an edge pixel's must be added up first.
    inside = where(reach == 0, total(where(reach <= 0, weights, 0.0), 0), inside)
    return where(reach == last, total(where(reach >= last, weights, 0.0), 0), inside)


def _radius_window(rules: Rules, samples: Samples) -> _Window:
    radius = RADII[rules.filter]
    if not rules.antialias:
        floored = samples.floored
        fraction = clip(samples.centre - floored, 0, 1)
        first, end = floored + (1 - radius), floored + (1 + radius)
        return _Window(first, end, lambda j: _filter_value(rules, abs(j - floored - fraction)), 1.0)

    centre, stretch = samples.from_edge, samples.stretch
    first, end = (np.floor(centre + side * radius * stretch + 0.5) for side in (-1, 1))
    return _Window(
        first, end, lambda j: _filter_value(rules, abs((j - centre + 0.5) * (1 / stretch))), stretch
    )


def _filter_value(rules: Rules, distance: Value) -> Value:
    if rules.filter == "linear":
        return np.maximum(1 - distance, 0)
    if rules.filter == "cubic":
        a = rules.cubic_a
        near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
        far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
        return where(distance < 1, near, where(distance < 2, far, 0.0))
    angle = np.pi * distance
    lanczos = 3 * np.sin(angle) * np.sin(angle / 3) / (angle * angle)
    is_zero = (distance >= 3) | (distance == np.floor(distance))
    return where(distance == 0, 1.0, where(is_zero, 0.0, lanczos))


def _pool_window(axis: Axis, outputs: Value) -> _Window:
    first = np.floor(outputs * axis.inputs / axis.outputs)
    end = np.ceil((outputs + 1) * axis.inputs / axis.outputs)
    return _Window(first, end, lambda _: 1.0, axis.inputs / axis.outputs)


def _box_window(rules: Rules, axis: Axis, samples: Samples) -> _Window:
    start, stop = samples.box_start, samples.box_end

    def overlap(j: Value) -> Value:
        low, high = np.maximum(start, j), np.minimum(stop, j + 1)
        if rules.border == "clamp":
            low, high = where(j == 0, start, low), where(j == axis.inputs - 1, stop, high)
        return high - low

    first = np.floor(clip(start, 0, axis.inputs))
    end = np.ceil(clip(stop, first + 1, axis.inputs + 1))
    return _Window(first, end, overlap, abs(axis.region[1] - axis.region[0]) / axis.factor)


def _inter_area_window(axis: Axis, outputs: Value, enlarges_any_axis: Value) -> _Window:
    last, step = axis.inputs - 1, 1 / axis.factor
    start = np.minimum(outputs * step, last)

    # Shrinking: the overlaps, except for slivers.
    stop, share = start + step, 1 / np.minimum(step, axis.inputs - start)
    whole_first, whole_end = np.ceil(start), np.minimum(np.floor(stop), last)
    before, after = whole_first - start, np.minimum(stop - whole_end, 1)
    has_before, has_after = before > _IGNORED_OVERLAP, after > _IGNORED_OVERLAP
    shrinking = (
        where(has_before, whole_first - 1, whole_first),
        where(has_after, whole_end + 1, whole_end),
        where(has_before, before, where(whole_first < whole_end, 1.0, after)) * share,
        where(has_after, after, 1.0) * share,
    )

    # Enlarging: two taps.
    left = np.floor(start)
    past = float32((outputs + 1) - (left + 1) * axis.factor)
    right = where((past > 0) & (left < last), past - np.floor(past), 0.0)
    enlarging = left, left + 2, 1 - right, right

    first, end, first_weight, last_weight = (
        where(enlarges_any_axis, *pair) for pair in zip(enlarging, shrinking, strict=True)
    )

    def weigh(j: Value) -> Value:
        return float32(where(j == first, first_weight, where(j + 1 == end, last_weight, share)))

    return _Window(first, end, weigh, where(enlarges_any_axis, 0.0, step))
