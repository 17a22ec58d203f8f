"""Steers and records the CUDA kernels, through the functions of csrc/cuda/controls.cpp."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import NamedTuple

# In the order of cuda::Route. All but the first are for tests and tuning.
ROUTES = ("fastest", "sliding", "staged", "tabulated", "gathered", "untabulated")


class Device(NamedTuple):
    """As cuda::Device."""

    multiprocessors: int
    threads: int
    blocks: int
    registers: int
    shared_bytes: int
    block_shared_bytes: int = 48 << 10
    reserved_shared_bytes: int = 1 << 10


H100 = Device(132, 2048, 32, 64 << 10, 228 << 10)


class Launch(NamedTuple):
    kernel: str
    blocks: int
    threads: int
    shared_bytes: int
    longest_loop: int
    variants: list[str]


class Controls:
    """For a library with the kernels: the package's own, or the emulator."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def use_route(self, name: str, device: Device | None = None) -> None:
        """Takes that route from now on, wherever it can, and plans for `device` if one is given."""
        self._library.interp_ext_cuda_use_route(ROUTES.index(name))
        self._library.interp_ext_cuda_plan_for(device and (ctypes.c_int * len(device))(*device))

    def constants(self) -> dict[str, tuple[int, ...]]:
        """The default, least and greatest value of each of the planners' constants."""
        return {name: tuple(map(int, values)) for name, *values in self._table("constants")}

    @contextlib.contextmanager
    def tuned(self, **values: int) -> Iterator[None]:
        """Gives constants other values. Afterwards they have their defaults."""
        defaults = self.constants()
        try:
            for name, value in values.items():
                self._tune(name, value)
            yield
        finally:
            for name in values.keys() & defaults.keys():
                self._tune(name, defaults[name][0])

    def all_variants(self) -> list[str]:
        return [variant for (variant,) in self._table("variants")]

    def launches_of(self, function: Callable[[], object], dry_run: bool = False) -> list[Launch]:
        """What `function()` launches. In a dry run, its results are left unwritten."""
        self._library.interp_ext_cuda_start_record(dry_run)
        try:
            function()
        finally:
            rows = self._table("finish_record")
        return [
            Launch(kernel, int(blocks), int(threads), int(shared_bytes), int(loop), variants)
            for kernel, blocks, threads, shared_bytes, loop, *variants in rows
        ]

    def _tune(self, name: str, value: int) -> None:
        if complaint := self._text("tune", name.encode(), ctypes.c_int64(value)):
            raise ValueError(complaint)

    def _table(self, function: str) -> list[list[str]]:
        return [row.split(";") for row in self._text(function).splitlines()]

    def _text(self, function: str, *arguments: object) -> str:
        call = getattr(self._library, f"interp_ext_cuda_{function}")
        call.restype = ctypes.c_char_p
        return str(call(*arguments).decode())
