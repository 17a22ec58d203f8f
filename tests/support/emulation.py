"""The CUDA kernels on the emulated device of tests/cuda/emulator, which `make emulate` builds."""

import contextlib
import ctypes
import functools
import os
from typing import NamedTuple

from interp_ext import _native

LIBRARY = os.environ.get("INTERP_EXT_EMULATOR")


class Device(NamedTuple):
    """As cuda::Device."""

    multiprocessors: int
    threads: int
    blocks: int
    registers: int
    shared_bytes: int
    block_shared_bytes: int = 48 << 10
    reserved_shared_bytes: int = 1 << 10


class Launch(NamedTuple):
    kernel: str
    blocks: int
    threads: int
    shared_bytes: int
    longest_loop: int
    variants: list


DEVICES = {
    "H100": Device(132, 2048, 32, 64 << 10, 228 << 10),
    "A100": Device(108, 2048, 32, 64 << 10, 164 << 10),
    "RTX 4090": Device(128, 1536, 24, 64 << 10, 100 << 10),
    "T4": Device(40, 1024, 16, 64 << 10, 64 << 10, reserved_shared_bytes=0),
}

# What every test takes. The device is slow, so only some take the others too.
routes = ("fastest", "tiled")

# The plan depends on the device's size: an H100 cuts small tiles, a device of 1 the largest.
_MULTIPROCESSORS = {"fastest": 132, "tiled": 1, "gathered": 4, "untabulated": 1}


@functools.cache
def library():
    loaded = ctypes.CDLL(LIBRARY)
    loaded.emulated_engine.restype = ctypes.c_void_p
    for name in ("refusal", "constants", "tune", "variants", "finish_record"):
        getattr(loaded, name).restype = ctypes.c_char_p
    return loaded


def use_route(name, device=None):
    """Sends CPU tensors to the emulated device from now on."""
    device = device or DEVICES["H100"]._replace(multiprocessors=_MULTIPROCESSORS[name])
    attributes = (ctypes.c_int * len(device))(*device)
    _native.use_cpu_engine(library().emulated_engine(_native.CUDA_ROUTES.index(name), attributes))


@contextlib.contextmanager
def on_every_route():
    global routes
    usual, routes = routes, _native.CUDA_ROUTES
    try:
        yield
    finally:
        routes = usual


def plant_faults(skipped_barrier="", extra_shared_bytes=0, workspace_shift=0, loading_error=0):
    """Makes every later launch faulty. A barrier is named by "<file>:<line>"."""
    library().plant_faults(
        skipped_barrier.encode(), extra_shared_bytes, workspace_shift, loading_error
    )


def constants():
    """{name: (default, least, most)} of the planners' constants."""
    rows = _rows(library().constants())
    return {name: tuple(map(int, values)) for name, *values in rows}


@contextlib.contextmanager
def tuned(**values):
    try:
        for name, value in values.items():
            if complaint := library().tune(name.encode(), ctypes.c_int64(value)):
                raise ValueError(complaint.decode())
        yield
    finally:
        for name, (default, _, _) in constants().items():
            library().tune(name.encode(), ctypes.c_int64(default))


def all_variants():
    return _rows(library().variants())[0]


def launches_of(function, dry_run=False):
    """What `function()` launches. In a dry run, its results are left unwritten."""
    library().start_record(dry_run)
    try:
        function()
    finally:
        rows = _rows(library().finish_record())
    return [Launch(kernel, *map(int, rest[:4]), rest[4:]) for kernel, *rest in rows]


def _rows(text):
    return [line.split(";") for line in text.decode().splitlines()]
