"""Contains the damage when a new torch has changed something that an integration relies on."""

import contextlib
import warnings
from collections.abc import Iterator

import torch

# Each integration, and what the user is left with once it is lost.
_CONSEQUENCES = {
    "vmap": "torch.func.vmap resizes one sample at a time",
    "torch.func": "resize(out=...) computes into a temporary tensor and copies it",
    "fused tracing": "in compiled graphs the fused operators store the resized tensor",
    "torch.export": "a program that returns a whole SoftmaxStats can't be saved",
    "Dynamo": "torch.compile may warn where compiled code calls patch()",
    "Inductor": "torch.compile calls our kernels without fusing them",
    "Inductor cache": (
        "torch.compile's disk cache may serve code from another interp_ext, or from the other side "
        "of patch(): set TORCHINDUCTOR_FORCE_DISABLE_CACHES=1"
    ),
    "graph rewrites": "torch.compile doesn't turn a resize and its reader into a fused operator",
    "DTensor": "DTensors are gathered first, or resized by torch",
    "checkpoint": "a checkpointed forward and its backward must be on the same side of patch()",
    "torch.fx": "torch.fx traces through interp_ext.Upsample",
    "FX quantization": "it dequantizes around interp_ext.interpolate",
    "ONNX": "our op can't be exported to ONNX, and patched models export torch's",
    "TorchScript": "torch.jit.script can't compile calls of interp_ext.interpolate",
}

loaded: set[str] = set()
_lost: set[str] = set()


def is_working(integration: str) -> bool:
    return integration in loaded and integration not in _lost


@contextlib.contextmanager
def losing_on_error(integration: str) -> Iterator[None]:
    """Turns any error in the block into one warning that names the integration."""
    consequence = _CONSEQUENCES[integration]
    try:
        yield
    except Exception as error:
        if integration not in _lost:
            _lost.add(integration)
            warnings.warn(
                f"interp_ext lost its {integration} integration on torch {torch.__version__}, so "
                f"{consequence}. A newer interp_ext may restore it. The cause: {error!r}",
                RuntimeWarning,
                stacklevel=3,
            )
