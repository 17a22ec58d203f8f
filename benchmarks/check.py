"""Checks a result before it is timed.

A result passes if it equals torch's. Where it does not, torch may be the one that is off: it sums
in 16 bits, has several nearest rules, and loses coordinates on long axes. Such a result must equal
`reference`, which avoids those faults, to the same tolerance.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# Past these lengths float32 coordinates are visibly wrong, and `interpolate` uses float64.
LONG_FILTERED_INPUT = 2**14
LONG_BYTE_INPUT = 2**16
LONG_AXIS = 2**22


def forward(ours: Tensor, stock: Tensor, x: Tensor, kwargs: dict[str, Any]) -> None:
    assert _strides(ours) == _strides(stock), f"strides {ours.stride()}, not {stock.stride()}"
    is_plain = kwargs.get("mode") in ("bilinear", "bicubic") and not kwargs.get("antialias")
    if x.dtype == torch.uint8 and is_plain and max(x.shape[2:]) > LONG_BYTE_INPUT:
        # torch's bytes drift on such an axis. Ours are rounded and clipped after each axis.
        exact = x.double()
        for shape in ((*x.shape[:3], stock.size(3)), stock.shape):
            exact = reference(exact, shape, kwargs).clamp(0, 255)
        torch.testing.assert_close(ours.cpu().double(), exact, rtol=0, atol=1.5)
    else:
        _compare(ours, stock, lambda: reference(x, stock.shape, kwargs))


def backward(
    ours: Tensor, stock: Tensor, x: Tensor, gradient: Tensor, kwargs: dict[str, Any]
) -> None:
    def reference_gradient() -> Tensor:
        output = reference(x, gradient.shape, kwargs)
        return torch.autograd.grad(output, x, gradient.to(output))[0]

    _compare(ours, stock, reference_gradient)


def same(actual: Any, expected: Any, label: str) -> None:
    """For two of our own results, each a tensor or a tuple of one."""
    if isinstance(actual, tuple):
        actual, expected = actual[0], expected[0]
    assert torch.allclose(actual, expected, *_tolerances(expected)), f"{label} changes the values"


def _strides(x: Tensor) -> list[int]:
    return [stride for stride, length in zip(x.stride(), x.shape, strict=True) if length > 1]


def _compare(ours: Tensor, stock: Tensor, arbiter: Callable[[], Tensor]) -> None:
    assert ours.shape == stock.shape, f"shape {ours.shape}, not {stock.shape}"
    assert ours.dtype == stock.dtype, f"dtype {ours.dtype}, not {stock.dtype}"
    if torch.equal(ours, stock) or torch.allclose(ours, stock, *_tolerances(stock)):
        return
    expected = arbiter().to(ours)
    rtol, atol = _tolerances(expected)
    torch.testing.assert_close(ours, expected, rtol=rtol, atol=atol)


def _tolerances(expected: Tensor) -> tuple[float, float]:
    """Relative: one rounding of the result. Absolute: the same sum in another order."""
    if not expected.is_floating_point():
        return 0, 0
    summation_error = 1e-9 if expected.dtype == torch.float64 else 1e-5
    return torch.finfo(expected.dtype).eps, summation_error * float(expected.max())


def explicit_scales(kwargs: dict[str, Any], axes: int) -> list[float | None]:
    """Per axis, the scale factor that sets the step, or None where the two lengths do."""
    overridden = kwargs.get("recompute_scale_factor") or kwargs.get("align_corners")
    scales = None if overridden else kwargs.get("scale_factor")
    return list(scales) if isinstance(scales, Sequence) else [scales] * axes


def reference(x: Tensor, shape: Sequence[int], kwargs: dict[str, Any]) -> Tensor:
    """`interpolate` on the CPU, one axis at a time and in at least float32."""
    x = x.cpu().float() if x.dtype in (torch.float16, torch.bfloat16) else x.cpu()
    mode = kwargs.get("mode", "nearest")
    scales = explicit_scales(kwargs, x.ndim - 2)
    plain = x.is_floating_point() and not kwargs.get("antialias")
    dims = list(reversed(range(2, x.ndim)))
    if x.is_floating_point():  # Bytes must keep torch's order. Others shrink first, to stay small.
        dims.sort(key=lambda dim: shape[dim] / x.shape[dim])
    for dim in dims:
        inputs, outputs, scale = x.shape[dim], shape[dim], scales[dim - 2]
        if inputs == outputs and not (plain and mode == "bicubic" and scale):
            continue
        rows = x.movedim(dim, -1)
        is_long = inputs > LONG_FILTERED_INPUT or outputs > LONG_AXIS
        if mode.startswith("nearest"):
            rows = rows[..., _nearest_indices(inputs, outputs, scale, mode)]
        else:
            rows = rows.double() if is_long and x.is_floating_point() else rows
            resize = _by_formula if plain and mode != "area" else _by_torch
            rows = resize(rows, outputs, scale, kwargs)
        x = rows.to(x.dtype).movedim(-1, dim)
    return x


def _nearest_indices(inputs: int, outputs: int, scale: float | None, mode: str) -> Tensor:
    real: Any = np.float64 if max(inputs, outputs) > LONG_AXIS else np.float32
    centres = np.arange(outputs, dtype=real) + (0.5 if mode == "nearest-exact" else 0)
    if real is np.float64 and not scale:
        positions = centres * inputs / outputs
    else:
        positions = centres * (real(1 / scale) if scale else real(inputs) / real(outputs))
    return torch.from_numpy(positions).long().clamp(max=inputs - 1)


def _by_torch(rows: Tensor, outputs: int, scale: float | None, kwargs: dict[str, Any]) -> Tensor:
    images = rows.reshape(1, -1, 1, rows.shape[-1])
    target = {"scale_factor": (1.0, scale)} if scale else {"size": (1, outputs)}
    rules = {key: kwargs[key] for key in ("mode", "align_corners", "antialias") if key in kwargs}
    return F.interpolate(images, **target, **rules).reshape(*rows.shape[:-1], outputs)


def _by_formula(rows: Tensor, outputs: int, scale: float | None, kwargs: dict[str, Any]) -> Tensor:
    """Linear or cubic. torch floors even float64 coordinates in float32, so it cannot judge."""
    inputs = rows.shape[-1]
    corners = kwargs.get("align_corners")
    ratio = (inputs - 1) / max(outputs - 1, 1) if corners else inputs / outputs
    step = torch.tensor(1 / scale if scale else ratio, dtype=rows.dtype).item()
    shift = 0 if corners else 0.5
    # Worked out in float64 and rounded once, as a fused multiply-add would.
    positions = (step * (torch.arange(outputs).double() + shift) - shift).to(rows.dtype)
    radius = 2 if kwargs["mode"] == "bicubic" else 1
    if outputs > 4096 * inputs:
        rows = rows.double()  # Or the gradient, a sum of so many terms, would drift.
    result = rows.new_zeros(())
    for offset in range(1 - radius, 1 + radius):
        taps = positions.floor() + offset
        distances = (taps - positions).abs()
        weights = _cubic(distances) if radius == 2 else 1 - distances
        result = result + rows[..., taps.long().clamp(0, inputs - 1)] * weights
    return result


def _cubic(u: Tensor, a: float = -0.75) -> Tensor:
    return torch.where(u < 1, ((a + 2) * u - (a + 3)) * u**2 + 1, a * (u - 1) * (u - 2) ** 2)
