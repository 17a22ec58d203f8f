"""Loads the compiled code, and is the one way in to the op."""

import ctypes
import importlib
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from interp_ext._build_check import check_build, how_to_rebuild
from interp_ext._cuda import controls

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
_C.bind_has_cuda_kernels(ctypes.cast(_library.interp_ext_has_cuda_kernels, ctypes.c_void_p).value)
_C.bind_preprocess_sources(
    ctypes.cast(_library.interp_ext_preprocess_sources, ctypes.c_void_p).value
)
# For the warning about a GPU without kernels. On AMD's, building again would not help.
_remedy = "." if torch.version.hip else f", then {how_to_rebuild()}"
_library.interp_ext_describe_build(
    *(text.encode(errors="replace") for text in (_build_info.NO_CUDA_REASON, _remedy))
)

# The op's arguments after `scale`: filter, coordinates, antialias, cubic_a, border, arithmetic.
Rules = tuple[str, str, bool, float, str, str]

# Only a build with the CUDA kernels has these controls.
cuda_controls = controls.Controls(_library)
CUDA_ROUTES, use_cuda_route = controls.ROUTES, cuda_controls.use_route

# Takes the arguments of `interpolate`, and returns None unless they are of the plainest kind.
interpolate_if_plain: Callable[..., torch.Tensor | None] = _C.interpolate_if_plain
# The same for `preprocess`. After `like` it also takes a function that returns Pillow's release.
preprocess_if_plain: Callable[..., torch.Tensor | None] = _C.preprocess_if_plain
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


def assume_machine(level2: int, level3: int, cores: int) -> None:
    """Plans from now on as for caches of these bytes. It also returns to the best engine."""
    _library.interp_ext_assume_machine(level2, level3, cores)
    use_instruction_set(instruction_sets()[0])
    empty_cache()


def use_cpu_engine(address: int | None) -> None:
    """Sends CPU tensors to the `cpu::Engine` at that address, or with None to the fallback."""
    _library.interp_ext_use_cpu_engine(ctypes.c_void_p(address))


def empty_cache() -> None:
    """Frees the CPU memory that is held for later calls.

    That is the one large freed output that is kept, and the calling thread's filter tables.

    Example:
        >>> empty_cache()
    """
    _library.interp_ext_empty_cache()


def has_kernels(input: torch.Tensor) -> bool:
    """Whether our kernels can take the tensor. For a GPU that they can't serve, it warns once."""
    if input.is_quantized:
        return False
    return has_cuda_kernels(input.device.index) if input.is_cuda else input.is_cpu or input.is_meta


# A Python function, so that Dynamo can be told to call it rather than trace it.
def has_cuda_kernels(device: int) -> bool:
    return bool(_C.has_cuda_kernels(device))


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
