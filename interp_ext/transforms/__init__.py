"""Makes torchvision's transforms faster, with the same results."""

from collections.abc import Callable
from typing import Any

import torch

__all__ = ["fuse"]


def fuse(transform: Callable[..., Any]) -> torch.nn.Module:
    """A transform with the same results, output types and random draws, in fewer passes.

    Each run of resizes, crops, padding, flips, conversions and normalising becomes one call of
    `preprocess`. Any other step or input runs as it did. The result's `repr` shows the runs.

    Args:
        transform: A `Compose` of torchvision, v1 or v2; what `weights.transforms()` or timm's
            `create_transform` returns; or a single step.

    Example:
        >>> from torchvision.transforms import v2
        >>> transform = fuse(v2.Compose([v2.Resize(256), v2.CenterCrop(224)]))
        >>> transform(torch.zeros(3, 375, 500, dtype=torch.uint8)).shape
        torch.Size([3, 224, 224])
    """
    # Not at the top, because it imports torchvision.
    from interp_ext.transforms._fused import Fused

    if not callable(transform):
        raise TypeError(f"transform must be callable, but got {type(transform).__name__}")
    return transform if isinstance(transform, Fused) else Fused(transform)
