"""Small calls that between them, on every route, reach every variant of the CUDA kernels."""

from typing import NamedTuple

import torch

from interp_ext._cuda.controls import H100, ROUTES


class Call(NamedTuple):
    shape: tuple[int, ...]
    size: tuple[int, ...]
    method: str  # A mode without its "bi" or "tri". "_aa" adds antialias, which lanczos always has.
    dtype: torch.dtype = torch.float32
    layout: str = "contiguous"  # Or "channels_last", or "channel_slice": that, less one channel.


# The device that each route plans for, whatever it runs on. An H100 cuts small tiles, and a device
# with one multiprocessor the largest.
PLANNED_FOR = {
    route: H100._replace(multiprocessors={"fastest": 132, "gathered": 4}.get(route, 1))
    for route in ROUTES
}

_DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.uint8, torch.int16)

# Each is (shape, size, layout).
_SHORT_WINDOWS = (
    ((2, 3, 9, 16), (21, 40), "contiguous"),  # Packets of pixels.
    ((2, 3, 9, 13), (14, 29), "contiguous"),  # Rows that no packet fits.
    ((1, 16, 7, 9), (12, 20), "channels_last"),  # Packets of channels.
    ((1, 3, 7, 16), (12, 24), "channels_last"),  # Packets of several pixels' channels.
)
# Bytes that are filtered along one axis go to the same kernels as floats. Integers have no gradient
# to reach the teams with.
_ONE_AXIS = (
    ((2, 3, 40), (72,), "contiguous"),
    ((2, 3, 37), (50,), "contiguous"),
    ((2, 16, 3, 11), (3, 23), "channels_last"),
    ((1, 1, 60, 128), (3, 128), "contiguous"),  # Teams of threads, vertically.
    ((1, 2, 200), (3,), "contiguous"),  # And horizontally.
)
_LONG_MEANS = (
    ((1, 2, 400), (3,), "contiguous"),  # Part of a warp for each.
    ((1, 2, 24, 30), (2, 2), "contiguous"),
    ((1, 8, 30, 30), (2, 1), "channels_last"),  # Several warps.
    ((1, 1, 260, 260), (1, 1), "contiguous"),  # Several blocks.
)

CALLS = [
    *(
        Call(shape, size, method, dtype, layout)
        for shape, size, layout in _SHORT_WINDOWS
        for method in ("nearest", "linear", "cubic")
        for dtype in _DTYPES
    ),
    *(
        Call(shape, size, method, torch.uint8, layout)
        for shape, size, layout in _ONE_AXIS
        for method in ("area", "linear_aa")
    ),
    *(Call(shape, size, "cubic_aa", torch.uint16, layout) for shape, size, layout in _ONE_AXIS),
    *(
        Call(shape, size, "area", dtype, layout)
        for shape, size, layout in _LONG_MEANS
        for dtype in _DTYPES
    ),
    *(Call((1, 1, n), (2,), "linear_aa", dtype) for n in (2100, 16000) for dtype in _DTYPES),
    # Means of bytes that are just short enough for float32.
    Call((1, 128, 7, 8, 8), (1, 1, 1), "area", torch.uint8, "channels_last"),
    Call((1, 2, 6, 6, 6), (2, 2, 2), "area", torch.uint8),
    Call((1, 32, 6, 6, 6), (1, 1, 1), "area", torch.uint8, "channels_last"),
    # Coordinates in fixed point, and a window's total that a whole block adds up.
    Call((1, 2, 17000), (9000,), "cubic"),
    Call((1, 1, 17000), (3,), "linear_aa"),
    Call((2, 3, 1, 7), (5, 9), "linear", torch.uint8),  # An axis that only repeats.
    # Several batches of rows for a tile of bytes.
    Call((1, 3, 150, 400), (20, 36), "cubic_aa", torch.uint8, "channels_last"),
    Call((1, 2, 70, 90), (9, 8), "lanczos"),
    Call((1, 2, 20, 30), (13, 17), "cubic_aa"),
    Call((1, 2, 5, 6, 8), (9, 11, 16), "linear"),
    Call((2, 16, 3, 11), (3, 23), "nearest", torch.float16, "channel_slice"),
    Call((2, 3, 5, 6), (5, 6), "linear"),
]
