"""The CUDA kernels on the emulated device of tests/cuda/emulator, which `make emulate` builds."""

import contextlib
import ctypes
import functools
import os

from interp_ext import _native
from interp_ext._cuda.controls import H100, Controls, Device
from interp_ext._cuda.variant_calls import PLANNED_FOR

LIBRARY = os.environ.get("INTERP_EXT_EMULATOR")

DEVICES = {
    "H100": H100,
    "A100": Device(108, 2048, 32, 64 << 10, 164 << 10),
    "RTX 4090": Device(128, 1536, 24, 64 << 10, 100 << 10),
    "T4": Device(40, 1024, 16, 64 << 10, 64 << 10, reserved_shared_bytes=0),
}

# What every test takes. The device is slow, so only some take the others too.
routes = ("fastest", "staged")


@functools.cache
def library():
    loaded = ctypes.CDLL(LIBRARY)
    loaded.emulated_engine.restype = ctypes.c_void_p
    loaded.refusal.restype = ctypes.c_char_p
    return loaded


def controls():
    return Controls(library())


def use_route(name, device=None):
    """Sends CPU tensors to the emulated device from now on."""
    device = device or PLANNED_FOR[name]
    attributes = (ctypes.c_int * len(device))(*device)
    controls().use_route(name)
    _native.use_cpu_engine(library().emulated_engine(attributes))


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


def tuned(**values):
    return controls().tuned(**values)


def all_variants():
    return controls().all_variants()


def launches_of(function, dry_run=False):
    return controls().launches_of(function, dry_run)
