"""Teaches other parts of PyTorch about the op and the patch.

Most of them take seconds to import, so each is taught only once something else has imported it.
A module here may use the private parts of torch that it integrates with: if it fails, only its
integration is lost.
"""

import importlib
import importlib.util

import torch

from interp_ext import _native  # noqa: F401  (A bad build is an error, not a lost integration.)
from interp_ext._integrations.import_hook import call_after_import
from interp_ext._losses import is_working, loaded, losing_on_error


def is_exporting_to_onnx() -> bool:
    """Whether `torch.onnx.export` is running, and can translate our op."""
    return is_working("ONNX") and torch.onnx.is_in_onnx_export()


def _load_after(integration: str, module: str, leader: str, *inner: str) -> None:
    """Imports our `module` once torch's `leader`, and the submodule at `inner`, are imported.

    A torch without `leader` has nothing to integrate with. One without `inner` has moved it.
    """

    def proceed() -> None:
        with losing_on_error(integration):
            if not inner:
                importlib.import_module(f"{__name__}.{module}")
                loaded.add(integration)
            elif importlib.util.find_spec(child := f"{leader}.{inner[0]}"):
                _load_after(integration, module, child, *inner[1:])
            else:
                raise ModuleNotFoundError(f"No module named {child!r}")

    call_after_import(leader, proceed)


_load_after("vmap", "vmap", "torch")
_load_after("Dynamo", "dynamo", "torch", "_dynamo")
_load_after("Inductor", "inductor", "torch", "_inductor", "lowering")
_load_after("Inductor cache", "inductor_cache", "torch", "_inductor", "codecache")
_load_after("graph rewrites", "rewrites", "torch", "_inductor", "compile_fx")
_load_after("DTensor", "dtensor", "torch.distributed.tensor")
_load_after("ONNX", "onnx", "torch.onnx", "_internal", "exporter", "_dispatching")
_load_after("checkpoint", "checkpoint", "torch.utils.checkpoint")
_load_after("torch.fx", "fx", "torch.fx")
_load_after("FX quantization", "fx_quantization", "torch.ao.quantization.quantize_fx")
