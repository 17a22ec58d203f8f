"""Contains the damage when a new torch has changed something that an integration relies on."""

import contextlib
import warnings
from collections.abc import Iterator

import torch

# Each integration, and what the user is left with once it is lost.
_CONSEQUENCES = {
    "vmap": "torch.func.vmap resizes one sample at a time",
    "torch.func": "resize(out=...) computes into a temporary tensor and copies it",
    "Inductor": "torch.compile calls our kernels without fusing them",
    "DTensor": "our op has no sharding rule",
    "ONNX": "our op can't be exported to ONNX, and patched models export torch's",
    "TorchScript": "torch.jit.script can't compile calls of interp_ext.interpolate",
}

lost: set[str] = set()


@contextlib.contextmanager
def losing_on_error(integration: str) -> Iterator[None]:
    """Turns any error in the block into one warning that names the integration."""
    consequence = _CONSEQUENCES[integration]
    try:
        yield
    except Exception as error:
        if integration not in lost:
            lost.add(integration)
            warnings.warn(
                f"interp_ext lost its {integration} integration on torch {torch.__version__}, so "
                f"{consequence}. A newer interp_ext may restore it. The cause: {error!r}",
                RuntimeWarning,
                stacklevel=3,
            )
