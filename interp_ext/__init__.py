"""A fast, exact drop-in for torch.nn.functional.interpolate."""

from interp_ext import _integrations, compat, fused, transforms  # noqa: F401
from interp_ext._native import empty_cache, library_path
from interp_ext._version import __version__
from interp_ext.functional import interpolate
from interp_ext.modules import Upsample
from interp_ext.patching import is_patched, patch, unpatch
from interp_ext.preprocessing import preprocess
from interp_ext.resizing import resize

__all__ = [
    "Upsample",
    "__version__",
    "compat",
    "empty_cache",
    "fused",
    "interpolate",
    "is_patched",
    "library_path",
    "patch",
    "preprocess",
    "resize",
    "transforms",
    "unpatch",
]
