"""Teaches other parts of PyTorch about the op.

Most of them take seconds to import, so each is taught only once something else has imported it.
A module here may use the private parts of torch that it integrates with: if it fails, only its
integration is lost.
"""

import importlib
import importlib.util

import torch

from interp_ext._integrations.import_hook import call_after_import
from interp_ext._losses import losing_on_error, lost

_loaded: set[str] = set()


def is_exporting_to_onnx() -> bool:
    """Whether `torch.onnx.export` is running, and can translate our op."""
    return "ONNX" in _loaded and "ONNX" not in lost and torch.onnx.is_in_onnx_export()


def _load_after(leader: str, integration: str, module: str, depth: int = 1) -> None:
    """Imports our `module` once torch's `leader` has been imported.

    It follows the packages above `leader` as they are imported, to notice if `leader` has moved.
    """
    name = ".".join(leader.split(".")[:depth])

    def proceed() -> None:
        with losing_on_error(integration):
            if name == leader:
                importlib.import_module(f"{__name__}.{module}")
                _loaded.add(integration)
                return
            child = ".".join(leader.split(".")[: depth + 1])
            if importlib.util.find_spec(child) is None:
                raise ModuleNotFoundError(f"No module named {child!r}")
            _load_after(leader, integration, module, depth + 1)

    call_after_import(name, proceed)


_load_after("torch", "vmap", "vmap")
_load_after("torch._inductor.lowering", "Inductor", "inductor")
_load_after("torch.distributed.tensor", "DTensor", "dtensor")
_load_after("torch.onnx._internal.exporter._decomp", "ONNX", "onnx")
