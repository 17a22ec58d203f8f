"""How much memory a call needs beyond its arguments and its result."""

import ctypes
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch import Tensor

import interp_ext


def extra_bytes(call: Callable[[], Tensor]) -> int:
    """The worse of two calls, since a signal is only planned when its length comes again."""
    return max(0, peak_beyond_result(call), peak_beyond_result(call))


def peak_beyond_result(call: Callable[[], Tensor]) -> int:
    if sys.platform != "linux":
        raise ValueError("extra memory is only measured on Linux")
    # Free memory that is still resident would hide an allocation, be it malloc's or the kept
    # output. Another thread releases that, so that this one's plans stay.
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(interp_ext.empty_cache).result()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status_bytes("VmRSS")
    result = call()
    return status_bytes("VmHWM") - before - result.nbytes


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])
