"""What stock torch can be trusted with on the CPU, so that its faults never become expectations."""

import torch
import torch.nn.functional as F

from support.cases import METHODS
from support.oracles.reference import FLOAT32_MAX_INPUTS, UINT8_MAX_INPUTS


def _has_lanczos():
    try:
        F.interpolate(torch.zeros(1, 1, 2, 2), size=3, mode="lanczos", antialias=True)
    except (ValueError, NotImplementedError):
        return False
    return True


HAS_LANCZOS = _has_lanczos()
# Its other builds round the coordinates of float32 data differently.
FUSES_COORDINATES = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
# From 2.15 so do its linear modes, which shows from position 256 on.
LINEAR_MAX_INPUTS = FLOAT32_MAX_INPUTS if torch.__version__ < "2.15.0.dev0" else 256


def forward_is_right(case):
    """Whether torch accepts the case and computes it properly."""
    options = METHODS[case.method]
    mode, antialias = options["mode"], options.get("antialias", False)
    inputs, outputs = case.shape[2:], case.output_shape[2:]
    is_image = len(inputs) == 2

    if mode.startswith("nearest"):
        # It has several rules. They agree on plain nearest to a size, unless in float64.
        return mode == "nearest" and not case.by_scale and case.dtype != torch.float64
    if (mode == "lanczos" and not HAS_LANCZOS) or (not is_image and (antialias or mode == "cubic")):
        return False
    if outputs[-1] == 1 and (antialias or case.dtype == torch.uint8):
        return False  # The one-column fault.
    if case.dtype == torch.uint8:
        return is_image and mode != "area" and max(inputs) <= UINT8_MAX_INPUTS
    if case.dtype == torch.float32:
        is_plain_linear = mode == "linear" and not antialias and not options.get("align_corners")
        longest = LINEAR_MAX_INPUTS if is_plain_linear else FLOAT32_MAX_INPUTS
        return FUSES_COORDINATES and max(inputs) <= longest
    # It rounds 16-bit data more than once, and floors float64 positions in float32.
    return case.dtype == torch.float64 and (antialias or mode == "area" or max(inputs) < 1000)


def gradient_is_right(case):
    """Whether torch's gradient is the transpose of a right forward."""
    if not case.dtype.is_floating_point or not forward_is_right(case):
        return False
    if case.dtype.itemsize == 2:
        return False  # Summed in 16 bits.
    if case.dtype == torch.float32 and case.method in ("cubic", "cubic_corners"):
        return False  # Its coordinates are not fused as the forward's are.
    # Its forward and backward disagree on when an unchanged axis is the identity.
    has_unchanged_axis = any(map(int.__eq__, case.shape[2:], case.output_shape[2:]))
    return not (has_unchanged_axis and case.by_scale)
