"""Small batches that between them reach every variant of the CUDA preprocessing kernels."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from interp_ext.preprocessing import preprocess

# The tall one has its height filtered first by every Pillow that ever does.
_SHAPES = ((37, 53), (9, 14), (330, 3))


class PreprocessCall(NamedTuple):
    like: Any
    mode: str
    channels: int
    dtype: torch.dtype

    def results(self, seed: int, device: torch.device) -> dict[str, Tensor]:
        """The batch, on the CPU."""
        generator = torch.Generator().manual_seed(seed)
        images = [
            torch.randint(256, (*shape, self.channels), generator=generator, dtype=torch.uint8)
            for shape in _SHAPES
        ]
        batch = preprocess(
            [image.to(device).permute(2, 0, 1) for image in images],
            [(17, 300), (20, 33), (11, 5)],
            canvas=(18, 40),
            offset=[(0, -100), (-3, 9), (2, 1)],
            flip=[False, True, True],
            fill=114,
            mode=self.mode,
            like=self.like,
            mean=[c / 8 for c in range(self.channels)],
            std=0.3,
            dtype=self.dtype,
        )
        return {"batch": batch.cpu()}


PREPROCESS_CALLS = [
    PreprocessCall("torch", "bilinear", 3, torch.float32),
    PreprocessCall("torch", "bicubic", 5, torch.uint8),
    PreprocessCall("torch", "nearest", 1, torch.float64),
    PreprocessCall("pillow", "lanczos", 4, torch.float16),
    PreprocessCall("pillow", "bilinear", 2, torch.uint8),
    PreprocessCall("pillow", "nearest", 3, torch.bfloat16),
]
