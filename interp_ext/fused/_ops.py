"""The fused ops. csrc/ops/schema.cpp has their arguments."""

from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet

from interp_ext import _native  # noqa: F401  (It defines them.)

ARGMAX = torch.ops.interp_ext.resize_argmax.default
MAX = torch.ops.interp_ext.resize_max.default
MAX_BACKWARD = torch.ops.interp_ext.resize_max_backward.default
THRESHOLD = torch.ops.interp_ext.resize_threshold.default
CROSS_ENTROPY = torch.ops.interp_ext.resize_cross_entropy.default
SOFTMAX_STATS = torch.ops.interp_ext.resize_softmax_stats.default
SOFTMAX_BACKWARD = torch.ops.interp_ext.resize_softmax_backward.default

# Every op takes `input`, then this many arguments that describe the resize, and then its own.
RESIZE_ARGUMENTS = 11

_AUTOGRAD_KEYS = DispatchKeySet(DispatchKey.AutogradFunctionality).add(DispatchKey.AutogradOther)


def call_below_autograd(op: Any, *args: Any) -> Any:
    with torch.ExcludeDispatchKeyGuard(_AUTOGRAD_KEYS):  # type: ignore[attr-defined]
        return op(*args)
