"""Small calls that between them, on every route, reach every variant of the CUDA kernels."""

from typing import NamedTuple

import torch

from interp_ext._cuda.controls import H100


class Call(NamedTuple):
    shape: tuple[int, ...]
    size: tuple[int, ...]
    method: str  # A mode without its "bi" or "tri". "_aa" adds antialias, which lanczos always has.
    dtype: torch.dtype = torch.float32
    layout: str = "contiguous"  # Or "channels_last", or "channel_slice": that, less one channel.


# The device that each route plans for, whatever it runs on. An H100 cuts small tiles, and a device
# with one multiprocessor the largest.
PLANNED_FOR = {
    route: H100._replace(multiprocessors=count)
    for route, count in {"fastest": 132, "tiled": 1, "gathered": 4, "untabulated": 1}.items()
}

_HALVES = (torch.float16, torch.bfloat16)
_DTYPES = (torch.float32, torch.float64, *_HALVES, torch.uint8)

# Each is (shape, size, layout).
_SHORT_SUMS = (
    ((2, 3, 9, 16), (21, 40), "contiguous"),  # Packets of pixels.
    ((2, 3, 9, 13), (14, 29), "contiguous"),  # Rows that no packet fits.
    ((1, 16, 7, 9), (12, 20), "channels_last"),  # Packets of channels.
    ((1, 3, 7, 16), (12, 24), "channels_last"),  # Packets of several pixels' channels.
    ((2, 3, 40), (72,), "contiguous"),
    ((2, 3, 37), (50,), "contiguous"),
    ((2, 16, 3, 11), (3, 23), "channels_last"),
    ((2, 16, 3, 11), (3, 23), "channel_slice"),  # Channels that a copy can't move as words.
)
_TEAM_SUMS = (
    ((1, 2, 300), (3,), "contiguous"),  # A warp for each.
    ((1, 2, 2100), (2,), "contiguous"),  # A block for each.
    ((1, 2, 24, 24), (2, 2), "contiguous"),
    ((1, 2, 90, 90), (2, 2), "contiguous"),
)

CALLS = [
    *(
        Call(shape, size, method, dtype, layout)
        for shape, size, layout in _SHORT_SUMS
        for method in ("nearest", "linear")
        for dtype in _DTYPES
    ),
    *(Call(shape, size, "area", torch.uint8, layout) for shape, size, layout in _SHORT_SUMS),
    *(
        Call(shape, size, "area", dtype, layout)
        for shape, size, layout in _TEAM_SUMS
        for dtype in _DTYPES
    ),
    *(
        Call(shape, size, "linear_aa", dtype, layout)
        for shape, size, layout in _TEAM_SUMS
        for dtype in (torch.uint8, torch.float32)
    ),
    # Narrow floats that are summed in double.
    *(
        Call(shape, size, "area", dtype)
        for shape, size in (((1, 2, 9000), (2,)), ((1, 1, 2, 9000), (3, 2)))
        for dtype in (torch.float32, *_HALVES)
    ),
    # Several batches of rows for a tile of bytes, and totals of long windows.
    Call((1, 3, 150, 400), (20, 36), "cubic_aa", torch.uint8, "channels_last"),
    Call((1, 2, 70, 90), (9, 8), "lanczos"),
    Call((1, 2, 5, 6, 8), (9, 11, 16), "linear"),
    Call((2, 3, 5, 6), (5, 6), "linear"),
]
