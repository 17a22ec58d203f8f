"""One call of the op, as `resize` and the front ends describe it."""

from typing import Any, NamedTuple

import torch
from torch.overrides import has_torch_function_unary

from interp_ext import _arguments, _jit_trace, _native
from interp_ext._torch_private import is_jit_tracing


def rules(
    filter: str,
    coordinates: str,
    arithmetic: str = "exact",
    *,
    antialias: bool = False,
    cubic_a: float = -0.75,
    border: str = "clamp",
) -> _native.Rules:
    return filter, coordinates, antialias, cubic_a, border, arithmetic


class Call(NamedTuple):
    dims: tuple[int, ...]
    size: list[Any]
    scale: list[float] | None
    rules: _native.Rules
    region: list[float] | None = None
    fill: float = 0.0

    def run(self, input: torch.Tensor, adjoint: bool = False) -> torch.Tensor:
        dims, size, scale, rules, region, fill = self
        if is_jit_tracing():
            return _jit_trace.resize(input, dims, size, scale, rules, adjoint, region, fill)
        if not has_torch_function_unary(input):
            return _native.resize(input, dims, size, scale, rules, adjoint, region, fill)
        # torch.ops honours __torch_function__, which the faster binding doesn't.
        output: torch.Tensor = torch.ops.interp_ext.resize.default(
            input, dims, size, scale, *rules, adjoint, region, fill
        )
        return output

    def gradient(self, input: torch.Tensor, name: str, output_grad: torch.Tensor) -> torch.Tensor:
        """The gradient of `input`, of which only the shape is used. `name` is `output_grad`'s."""
        _arguments.rank_of(name, output_grad)
        shape = list(input.shape)
        for dim, length in zip(self.dims, self.size, strict=True):
            shape[dim] = length
        if list(output_grad.shape) != shape:
            raise ValueError(
                f"{name} must have the output's shape, {shape}, but got {list(output_grad.shape)}"
            )
        lengths = [input.size(dim) for dim in self.dims]
        transposed = Call(self.dims, lengths, self.scale, self.rules, self.region)
        return transposed.run(output_grad, adjoint=True)
