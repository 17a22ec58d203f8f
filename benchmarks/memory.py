"""How much memory a call needs beyond its arguments and its result."""

import ctypes
import re
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

import interp_ext

SMALLEST_KEPT_OUTPUT = 32 * 2**20


def extra_bytes(call: Callable[[], Tensor]) -> int:
    """The worse of two calls, since a signal is only planned when its length comes again."""
    return max(0, peak_beyond_result(call), peak_beyond_result(call))


def peak_beyond_result(call: Callable[[], Tensor]) -> int:
    if sys.platform != "linux":
        raise ValueError("extra memory is only measured on Linux")
    # Free memory that is still resident would hide an allocation, be it malloc's or the last large
    # output. A live large output takes the place of that one.
    _occupant = interp_ext.interpolate(torch.ones(1, 1, 1), SMALLEST_KEPT_OUTPUT // 4)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status_bytes("VmRSS")
    result = call()
    return status_bytes("VmHWM") - before - result.nbytes


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])
