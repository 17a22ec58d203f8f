"""Lets a `torch.jit.trace` of `resize` and the front ends follow the size of each new input.

While tracing, a tensor's lengths are tensors themselves, and the tracer records what is computed
from them. It would freeze them where they enter an op as numbers, so this op takes them as tensors.
"""

from typing import Any

import torch

from interp_ext import _native


def resize(
    input: torch.Tensor,
    dims: tuple[int, ...],
    size: list[Any],
    scale: list[Any] | None,
    rules: _native.Rules,
    adjoint: bool,
    region: list[float] | None,
    fill: float,
) -> torch.Tensor:
    """`_native.resize`, where any of `size` and `scale` may be a tensor of one element."""
    sizes, scales = _tensors(size, torch.int64), _tensors(scale or [], torch.float64)
    output: torch.Tensor = torch.ops.interp_ext.traced_resize(
        input, dims, sizes, scales, *rules, adjoint, region, fill
    )
    return output


def _tensors(values: list[Any], dtype: torch.dtype) -> list[torch.Tensor]:
    return [v if torch.is_tensor(v) else torch.full((), v, dtype=dtype) for v in values]


def _replay(
    input: torch.Tensor,
    dims: list[int],
    size: list[torch.Tensor],
    scale: list[torch.Tensor],
    *options: Any,
) -> Any:
    lengths, factors = [length.item() for length in size], [factor.item() for factor in scale]
    return torch.ops.interp_ext.resize(input, dims, lengths, factors or None, *options)


_library = torch.library.Library("interp_ext", "FRAGMENT")
_library.define(
    "traced_resize(Tensor input, int[] dims, Tensor[] size, Tensor[] scale, str filter, "
    "str coordinates, bool antialias, float cubic_a, str border, str arithmetic, bool adjoint, "
    "float[]? region, float fill) -> Tensor"
)
_library.impl("traced_resize", _replay, "CompositeImplicitAutograd")
