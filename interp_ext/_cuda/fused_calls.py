"""Small calls that between them reach every variant of the fused CUDA kernels.

Logits are multiples of 1/8, and every ratio is a power of two. Each resized logit is then exact, in
whatever order it is summed, so labels and masks must be equal on every device.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from interp_ext import fused


class FusedCall(NamedTuple):
    job: str  # A case of `_run`.
    classes: int
    lengths: tuple[int, ...]
    size: tuple[int, ...]
    dtype: torch.dtype = torch.float32
    mode: str | None = None

    def results(self, seed: int, device: torch.device) -> dict[str, Tensor]:
        """The outputs and any gradient, on the CPU."""
        generator = torch.Generator().manual_seed(seed)

        def integers(low: int, high: int, *shape: int) -> Tensor:
            return torch.randint(low, high, shape, generator=generator).to(device)

        x = (integers(-32, 32, 2, self.classes, *self.lengths) / 8).to(self.dtype).requires_grad_()
        results = self._run(x, integers)
        if outputs := [output for output in results.values() if output.requires_grad]:
            factors = [integers(1, 9, *output.shape).to(output.dtype) for output in outputs]
            (results["gradient"],) = torch.autograd.grad(outputs, x, factors)
        return {name: result.detach().cpu() for name, result in results.items()}

    def _run(self, x: Tensor, integers: Callable[..., Tensor]) -> dict[str, Tensor]:
        size, mode = self.size, self.mode
        target = integers(-1, self.classes, 2, *size)
        options: dict[str, Any] = {"mode": mode, "ignore_index": -1}
        match self.job:
            case "argmax":
                return {"labels": fused.argmax(x, size, mode=mode, dtype=torch.uint8)}
            case "argmax of a crop":
                first_size = [2 * length for length in size]
                crop = [1] * len(size) + [length // 2 for length in size]
                return {"labels": fused.argmax(x, size, first_size=first_size, crop=crop)}
            case "max":
                values, labels = fused.max(x, size, mode=mode)
                return {"values": values, "labels": labels}
            case "threshold":
                return {"mask": fused.threshold(x, size, mode=mode)}
            case "boxes":
                starts = integers(0, 2 * min(size), 2, self.classes, 2) / 2
                boxes = torch.cat([starts, starts + 9], -1)
                return {"mask": fused.threshold(x, size, mode=mode, boxes=boxes)}
            case "loss":
                return {"loss": fused.cross_entropy(x, target, **options)}
            case "smoothed loss":
                weight = integers(1, 9, self.classes).to(self.dtype)
                options |= {"label_smoothing": 0.25, "reduction": "none"}
                return {"loss": fused.cross_entropy(x, target, weight, **options)}
        return fused.softmax_stats(x, target, squared=self.job == "squares", **options)._asdict()


# Between them, these run every kernel that resizes.
_EACH_KERNEL = ("max", "threshold", "loss")
_OTHER_JOBS = ("argmax", "boxes", "smoothed loss", "softmax_stats")
_HALVES = (torch.float16, torch.bfloat16)

# Each is (classes, lengths, size), for one of the ways of resizing a tile.
_TWO_TAPS = ((11, (5, 9), (20, 36)), (3, (5, 9), (10, 36)))
_ANY_TAPS = (9, (5, 12), (10, 6))
_VOLUMES = ((5, (2, 3, 3), (4, 6, 6)), (2, (2, 3, 3), (4, 3, 12)))
# Each is (lengths, size). One axis grows, or the functions would resize first, to train faster.
_LONG_WINDOWS = (
    ((2, 96), (16, 3)),  # Lanes share a window.
    ((32, 2), (2, 128)),  # Shared memory holds only some of its rows.
)

FUSED_CALLS = [
    *(
        FusedCall(job, *geometry)
        for geometry in (*_TWO_TAPS, _ANY_TAPS)
        for job in (*_EACH_KERNEL, *_OTHER_JOBS)
    ),
    *(FusedCall(job, *_ANY_TAPS, torch.float64) for job in _OTHER_JOBS),
    *(
        FusedCall(job, classes, lengths, size, dtype)
        for classes, lengths, size in (*_VOLUMES, _ANY_TAPS)
        for dtype in _HALVES
        for job in _EACH_KERNEL
    ),
    *(
        FusedCall(job, 5, lengths, size, dtype, "area")
        for lengths, size in _LONG_WINDOWS
        for dtype in (torch.float32, torch.float64)
        for job in _EACH_KERNEL
    ),
    FusedCall("argmax of a crop", *_TWO_TAPS[0]),
    FusedCall("squares", *_VOLUMES[0]),
]
