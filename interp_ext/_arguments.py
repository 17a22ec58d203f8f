"""Reads the arguments of `resize` and the front ends. Each error names its argument."""

import math
import numbers
import operator
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, TypeVar

import torch
from torch.compiler import is_dynamo_compiling

from interp_ext._integrations import is_exporting_to_onnx
from interp_ext._torch_private import is_jit_tracing

T = TypeVar("T")

_SEQUENCES = (list, tuple, range)
_NUMBERS = (int, float)  # Told apart by type: torch 2.11 can't trace `hasattr` on a symbolic one.
_INDEX_DTYPES = (torch.int32, torch.int64)


def rank_of(name: str, tensor: Any) -> int:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, but got {type(tensor).__name__}")
    return tensor.dim()


def choice(name: str, value: Any, options: Mapping[Any, T]) -> T:
    if not isinstance(value, (str, int)) or value not in options:
        raise ValueError(f"{name} must be one of {list(options)}, but got {value!r}")
    return options[value]


def flag(name: str, value: Any) -> bool:
    if not (type(value) is bool or (is_single(value) and value in (0, 1))):
        raise ValueError(f"{name} must be a bool, 0 or 1, but got {value!r}")
    return bool(value)


def is_single(value: Any) -> bool:
    if isinstance(value, _NUMBERS):
        return True
    return not isinstance(value, _SEQUENCES) and getattr(value, "ndim", 0) == 0


def listed(value: Any) -> list[Any]:
    """The items of a sequence, an array or a tensor; a single value as the only one; or none."""
    if value is None:
        return []
    if isinstance(value, _SEQUENCES):
        return list(value)
    if not isinstance(value, _NUMBERS) and hasattr(value, "tolist"):
        value = value.tolist()
    return value if isinstance(value, list) else [value]


def integer(name: str, value: Any) -> Any:
    if type(value) is int or isinstance(value, torch.SymInt):
        return value
    if isinstance(value, IntEnum):
        return value.value
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        return integer(name, value.item())
    if isinstance(value, (bool, torch.Tensor)) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} takes whole numbers, but got {value!r}")
    return operator.index(value)


def real(name: str, value: Any) -> float:
    if type(value) is not float and type(value) is not int:
        is_one_element = isinstance(value, torch.Tensor) and value.numel() == 1
        if not (is_one_element or isinstance(value, (numbers.Real, torch.SymInt, torch.SymFloat))):
            raise TypeError(f"{name} takes real numbers, but got {value!r}")
    if is_dynamo_compiling():
        # The op's numbers are constants, and symbolic arithmetic on them would round differently.
        from torch.fx.experimental.symbolic_shapes import guard_scalar

        return float(guard_scalar(float(value)))
    return float(value)


def lengths(name: str, value: Any, least: int = 1) -> list[Any]:
    if value is None:
        return []
    is_traced = type(value) not in _SEQUENCES and _is_traced(value)
    items = list(value.flatten().unbind()) if is_traced else listed(value)
    for i, item in enumerate(items):
        if type(item) is not int and not _is_traced(item):
            items[i] = integer(name, item)
    if items and _any_below(items, least):
        raise ValueError(f"{name} takes lengths of at least {least}, but got {items}")
    return items


def scales(name: str, value: Any) -> list[float]:
    items = listed(value)
    for i, item in enumerate(items):
        items[i] = scale = real(name, item)
        if not 0 < scale < 2.0**63:
            raise ValueError(f"{name} takes positive, finite numbers, but got {value}")
    return items


def axes(name: str, value: Any, rank: int) -> tuple[int, ...]:
    """Counted from the first dimension."""
    items = listed(value)
    for i, item in enumerate(items):
        if type(item) is not int:
            items[i] = integer(name, item)
    wrapped = tuple([dim % rank for dim in items if -rank <= dim < rank])
    if not items or len(set(wrapped)) != len(items):
        raise ValueError(
            f"{name} must name one or more different dimensions of the {rank}-D input, "
            f"but got {items}"
        )
    return wrapped


def one_each(name: str, items: list[T], count: int, *, shared: bool = False) -> list[T]:
    """With `shared`, one item may stand for all."""
    if shared and len(items) == 1:
        return items * count
    if len(items) != count:
        raise ValueError(f"{name} takes one value for each of {count} dimensions, but got {items}")
    return items


def scaled_lengths(
    name: str, lengths: list[Any], scale: list[float], *, to_nearest: bool = False
) -> list[Any]:
    """The products of lengths and the scales that `name` gave, rounded down by default."""
    items = []
    for length, factor in zip(lengths, scale, strict=True):
        is_traced = type(length) is torch.Tensor
        product = (length.double() if is_traced else length) * factor
        if to_nearest:
            product = product + 0.5
        if type(product) is float:
            items.append(int(product))
        else:
            items.append(product.long() if is_traced else torch.sym_int(product))
    return check_scaled(name, items)


def check_scaled(name: str, lengths: list[Any]) -> list[Any]:
    if _any_below(lengths, 1):
        raise ValueError(f"{name} must leave lengths of at least 1, but gives {lengths}")
    return lengths


def float32(value: float) -> float:
    """Rounds to 24 bits, in a way that torch.compile can fold."""
    if _is_short(value):
        return value
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * 2**24), exponent - 24)


def scaled_in_float32(length: Any, scale: float) -> Any:
    """int(length * scale), had the product been rounded to float32: 10 * float32(0.7) gives 7."""
    if _is_short(scale):
        return length * int(scale * 16) // 16
    if type(length) is torch.Tensor:  # Under torch.jit.trace.
        exact = length.double() * scale
        return torch.where(exact < 2**24, exact.float().double(), exact).long()
    if isinstance(length, torch.SymInt) and is_exporting_to_onnx():
        # An ONNX model would keep the example's side of the branches below.
        return (torch.full((), length, dtype=torch.float64) * scale).float().long().item()
    product = length * scale
    above = torch.sym_int(product) + 1
    # Comparisons that hold for whole ranges of lengths, so that a symbolic one stays symbolic.
    if above - product > above * 2.0**-24 or above > 2**24:
        return above - 1
    power = 1
    while power < above:
        power *= 2
    return above if above - product <= power * 2.0**-25 else above - 1


def _is_short(value: float) -> bool:
    """Whether it has so few bits that float32 holds it, and its product with a length."""
    return value < 256 and value * 16 % 1 == 0


def _is_traced(value: Any) -> bool:
    """Under torch.jit.trace lengths are tensors, and reading one would fix it in the trace."""
    return type(value) is torch.Tensor and is_jit_tracing() and value.dtype in _INDEX_DTYPES


def _any_below(lengths: list[Any], least: int) -> bool:
    """A symbolic length passes: it may have no value yet, and the op checks it when it has."""
    if is_dynamo_compiling():
        from torch.fx.experimental.symbolic_shapes import statically_known_true

        return any([statically_known_true(length < least) for length in lengths])
    for length in lengths:  # noqa: SIM110  (`any` would cost a tiny call a tenth of its time.)
        if type(length) is int and length < least:
            return True
    return False
