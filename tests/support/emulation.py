"""The CUDA kernels on the emulated device of tests/cuda/emulator, which `make emulate` builds."""

import collections
import contextlib
import ctypes
import functools
import os
import subprocess

from interp_ext import _native

LIBRARY = os.environ.get("INTERP_EXT_EMULATOR")

# What every test takes. The device is slow, so only some take the others too.
routes = ("fastest", "tiled")

# The plan depends on the device's size: an H100 cuts small tiles, a device of 1 the largest.
_MULTIPROCESSORS = {"fastest": 132, "tiled": 1, "gathered": 4, "untabulated": 1}


@functools.cache
def library():
    loaded = ctypes.CDLL(LIBRARY)
    loaded.emulated_engine.restype = ctypes.c_void_p
    loaded.take_reached_variants.restype = ctypes.c_char_p
    return loaded


def use_route(name):
    """Sends CPU tensors to the emulated device from now on."""
    engine = library().emulated_engine(_native.CUDA_ROUTES.index(name), _MULTIPROCESSORS[name])
    _native.use_cpu_engine(engine)


@contextlib.contextmanager
def on_every_route():
    global routes
    usual, routes = routes, _native.CUDA_ROUTES
    try:
        yield
    finally:
        routes = usual


def plant_faults(skipped_barrier="", extra_shared_bytes=0, workspace_shift=0):
    """Makes every later launch faulty. A barrier is named by "<file>:<line>"."""
    library().plant_faults(skipped_barrier.encode(), extra_shared_bytes, workspace_shift)


def kernels():
    """{address: name} of every kernel in the library."""
    symbols = subprocess.check_output(["nm", "--demangle", "--defined-only", LIBRARY], text=True)
    return {
        int(address, 16): name
        for address, _, name in (line.split(" ", 2) for line in symbols.splitlines())
        if "_kernel" in name and name.endswith(")") and "{lambda" not in name
    }


def take_reached_variants():
    """{a kernel's address: the names of its variants} that have run since the last call."""
    reached = collections.defaultdict(set)
    for line in library().take_reached_variants().decode().splitlines():
        address, name = line.split(" ", 1)
        reached[int(address)].add(name)
    return reached
