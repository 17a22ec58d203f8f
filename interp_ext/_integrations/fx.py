"""`torch.fx` records our `Upsample` as one layer, under its own name, as it does torch's."""

import functools
from typing import Any

from torch import nn
from torch.fx import Tracer

from interp_ext.modules import Upsample

_is_leaf_module = Tracer.is_leaf_module


@functools.wraps(_is_leaf_module)
def _is_leaf_module_or_ours(self: Tracer, m: nn.Module, *args: Any, **kwargs: Any) -> bool:
    return type(m) is Upsample or _is_leaf_module(self, m, *args, **kwargs)


Tracer.is_leaf_module = _is_leaf_module_or_ours  # type: ignore[method-assign]
