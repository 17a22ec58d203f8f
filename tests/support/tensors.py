"""Seeded test data in every memory layout."""

import ctypes
import mmap

import torch

DENSE_LAYOUTS = ("contiguous", "channels_last")
VIEW_LAYOUTS = (
    "cropped",
    "cropped_channels_last",
    "channel_slice",
    "every_other",
    "reversed_dims",
    "expanded_batch",
    "expanded_channels",
    "expanded_first_axis",
    "expanded_last_axis",
    "expanded_scalar",
)
LAYOUTS = DENSE_LAYOUTS + VIEW_LAYOUTS
PROT_NONE = 0


def random_values(shape, dtype=torch.float32, seed=0):
    """Noise on the CPU: in [0, 1) if floating, else over the dtype's whole range."""
    generator = torch.Generator().manual_seed(seed)
    if dtype.is_floating_point or dtype.is_complex:
        # Not every floating dtype has a random generator of its own.
        drawn_as = dtype if dtype == torch.float64 or dtype.is_complex else torch.float32
        return torch.rand(shape, dtype=drawn_as, generator=generator).to(dtype)
    if dtype == torch.bool:
        return torch.randint(2, shape, generator=generator).bool()
    *leading, last = shape
    noise = torch.randint(256, (*leading, last * dtype.itemsize), generator=generator)
    return noise.to(torch.uint8).view(dtype)


def random_tensor(shape, dtype=torch.float32, layout="contiguous", device="cpu", seed=0):
    """Noise in the given layout.

    The last element is the last of its allocation, so a sanitizer sees any read past it, and the
    gaps of a floating view hold NaN, so any use of them shows in the result.
    """
    shape = tuple(shape)
    stored = tuple(1 if dim in _expanded(layout, len(shape)) else n for dim, n in enumerate(shape))
    strides, offset = _strides_and_offset(stored, layout)
    extent = offset + 1 + sum((n - 1) * stride for n, stride in zip(stored, strides, strict=True))
    gap = torch.nan if dtype.is_floating_point else 1
    storage = torch.full((max(extent, 0),), gap, dtype=dtype, device=device)
    tensor = storage.as_strided(stored, strides, offset)
    return tensor.copy_(random_values(stored, dtype, seed)).expand(shape)


def beside_unreadable_page(tensor, side):
    """A copy whose storage touches such a page at its "start" or at its "end"."""
    page, length = mmap.PAGESIZE, tensor.untyped_storage().nbytes()
    total = (length // page + 3) * page
    memory = torch.frombuffer(mmap.mmap(-1, total), dtype=torch.uint8)
    for offset in (0, total - page):
        address = ctypes.c_void_p(memory.data_ptr() + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), PROT_NONE) == 0
    start = page if side == "start" else total - page - length
    stored = memory[start : start + length].view(tensor.dtype)
    stored.copy_(tensor.as_strided(stored.shape, (1,), 0))
    offset = stored.storage_offset() + tensor.storage_offset()
    return stored.as_strided(tensor.shape, tensor.stride(), offset)


def _expanded(layout, rank):
    return {
        "expanded_batch": [0],
        "expanded_channels": [1],
        "expanded_first_axis": [2],
        "expanded_last_axis": [rank - 1],
        "expanded_scalar": range(rank),
    }.get(layout, [])


def _strides_and_offset(shape, layout):
    assert layout in LAYOUTS
    dims = list(range(len(shape)))
    outermost_first = dims
    if layout in ("channels_last", "cropped_channels_last", "channel_slice"):
        outermost_first = [0, *dims[2:], 1]
    elif layout == "reversed_dims":
        outermost_first = dims[::-1]
    padded = {"cropped": dims[2:], "cropped_channels_last": dims[2:], "channel_slice": [1]}
    strides = [0] * len(shape)
    stride = 2 if layout == "every_other" else 1
    for dim in reversed(outermost_first):
        strides[dim] = stride
        stride *= max(shape[dim], 1) + (dim in padded.get(layout, []))
    # An odd offset leaves the first element off every vector boundary.
    return strides, 3 if layout in padded else 0
