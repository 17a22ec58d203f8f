"""A call of the op, as the dispatcher or a compiler presents it."""

import operator
from typing import Any

import torch

from interp_ext import _native

RESIZE = torch.ops.interp_ext.resize.default

# The op's arguments by name, in the schema's order.
Arguments = dict[str, Any]

_DEFAULTS = {argument.name: argument.default_value for argument in RESIZE._schema.arguments}
_RULES = operator.itemgetter(
    "filter", "coordinates", "antialias", "cubic_a", "border", "arithmetic"
)


def bind(*args: Any, **kwargs: Any) -> Arguments:
    """Also fills in the arguments that the dispatcher left out for having their default value."""
    return _DEFAULTS | dict(zip(_DEFAULTS, args, strict=False)) | kwargs


def split_axes(call: Arguments, rank: int) -> dict[int, Arguments]:
    """For each dimension that is resized, the call that does the same to dimension 0 alone."""
    scale, region = call["scale"], call["region"]
    if not all(-rank <= dim < rank for dim in call["dims"]):
        raise IndexError(f"dims must be dimensions of the {rank}-D input, but got {call['dims']}")
    return {
        dim % rank: call
        | {
            "dims": [0],
            "size": [call["size"][i]],
            "scale": scale and [scale[i]],
            "region": region and region[2 * i : 2 * i + 2],
        }
        for i, dim in enumerate(call["dims"])
    }


def is_nearest(call: Arguments) -> bool:
    """Whether the call only copies. The adjoint of nearest sums."""
    return bool(call["filter"].startswith("nearest")) and not call["adjoint"]


def rules_of(call: Arguments) -> _native.Rules:
    rules: _native.Rules = _RULES(call)
    return rules
