"""Loads the compiled code, and is the one way in to the op."""

import ctypes
import functools
import importlib
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from interp_ext._build_check import check_build, how_to_rebuild

check_build()  # Before the extension loads, or the user would meet an undefined symbol instead.


def library_path() -> str:
    """The shared library that holds the ops and needs no Python.

    Loading it, from C++ or by `torch.ops.load_library`, registers the ops. It loads the CPU kernels
    from the files `libinterp_ext_cpu_*.so`, which must stay in the same folder.

    Example:
        >>> library_path().endswith("libinterp_ext.so")
        True
    """
    return str(Path(__file__).absolute().with_name("libinterp_ext.so"))


torch.ops.load_library(library_path())
_library = ctypes.CDLL(library_path())  # The same library, for its few C functions.
_library.interp_ext_instruction_set.restype = ctypes.c_char_p
_build_info = importlib.import_module("interp_ext._build_info")
_C = importlib.import_module("interp_ext._C")

# The op's arguments after `scale`: filter, coordinates, antialias, cubic_a, border, arithmetic.
Rules = tuple[str, str, bool, float, str, str]

# In the order of cuda::Route. All but the first are for tests and tuning.
CUDA_ROUTES = ("fastest", "tiled", "gathered", "untabulated")
_HAS_CUDA = bool(_build_info.CUDA_ARCHITECTURES)


# Takes the arguments of `interpolate`, and returns None unless they are of the plainest kind.
interpolate_if_plain: Callable[..., torch.Tensor | None] = _C.interpolate_if_plain
add_plain_mode: Callable[[str, int, bool | None, bool, Rules], None] = _C.add_plain_mode
# From an axis's lengths, its scale, the rules and whether the data is float64: for each output, the
# first input that it reads and the weights from there on.
taps: Callable[[int, int, float | None, Rules, bool], list[tuple[int, list[float]]]] = _C.taps


def instruction_sets() -> tuple[str, ...]:
    """The CPU engines that may run here, best first. ATEN_CPU_CAPABILITY lowers the best."""
    names = (_library.interp_ext_instruction_set(ctypes.c_size_t(i)) for i in itertools.count())
    return tuple(name.decode() for name in itertools.takewhile(bool, names))


def use_instruction_set(name: str) -> None:
    """Sends CPU tensors to that engine from now on."""
    if name not in instruction_sets():
        raise ValueError(f"this CPU can run {', '.join(instruction_sets())}, but not {name!r}")
    _library.interp_ext_use_instruction_set(name.encode())


def use_cpu_engine(address: int | None) -> None:
    """Sends CPU tensors to the `cpu::Engine` at that address, or with None to the fallback."""
    _library.interp_ext_use_cpu_engine(ctypes.c_void_p(address))


def empty_cache() -> None:
    """Frees the CPU memory that is held for later calls.

    That is the last large output to have been freed, and the calling thread's filter tables.

    Example:
        >>> empty_cache()
    """
    _library.interp_ext_empty_cache()


def use_cuda_route(name: str) -> None:
    """Sends CUDA tensors that way from now on, wherever it can take them."""
    _library.interp_ext_use_cuda_route(CUDA_ROUTES.index(name))


def has_kernels(input: torch.Tensor) -> bool:
    if input.is_cuda:
        if not _HAS_CUDA and not is_dynamo_compiling():
            _warn_of_no_cuda()
        return _HAS_CUDA and not input.is_quantized
    return (input.is_cpu or input.is_meta) and not input.is_quantized


@functools.cache
def _warn_of_no_cuda() -> None:
    # On an AMD GPU, building again would not help.
    remedy = "." if torch.version.hip else f", then {how_to_rebuild()}"
    warnings.warn(
        "interp_ext was built without CUDA kernels, so torch resizes CUDA tensors. The reason: "
        f"{_build_info.NO_CUDA_REASON}{remedy}",
        stacklevel=4,
    )


def resize(
    input: torch.Tensor,
    dims: tuple[int, ...],
    size: list[Any],
    scale: list[float] | None,
    rules: Rules,
    adjoint: bool = False,
    region: list[float] | None = None,
    fill: float = 0.0,
) -> torch.Tensor:
    # Dynamo can't see through the binding, and torch.ops costs an eager call over a microsecond.
    op = torch.ops.interp_ext.resize.default if is_dynamo_compiling() else _C.resize
    output: torch.Tensor = op(input, dims, size, scale, *rules, adjoint, region, fill)
    return output


def resize_into(
    out: torch.Tensor,
    input: torch.Tensor,
    dims: tuple[int, ...],
    size: list[Any],
    scale: list[float] | None,
    rules: Rules,
    region: list[float] | None,
    fill: float,
) -> None:
    op = torch.ops.interp_ext.resize_into.default if is_dynamo_compiling() else _C.resize_into
    op(out, input, dims, size, scale, *rules, False, region, fill)
