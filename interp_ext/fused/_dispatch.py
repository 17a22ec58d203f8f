"""Sends each call of a fused op to its kernels, or to its plain definition.

The choice is registered with the ops, so it is the same through `torch.ops`, in a compiled graph
and in an exported program.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function

from interp_ext import _native, _torch_private
from interp_ext._torch_private import is_jit_tracing, may_be_transformed
from interp_ext.fused import _ops
from interp_ext.fused._autograd import FUNCTIONS
from interp_ext.fused._plain import DEFINITIONS

_library = torch.library.Library("interp_ext", "IMPL")
_META_KEYS = torch.DispatchKeySet(torch.DispatchKey.Meta)


class _Router:
    def __init__(self, op: Any, *, has_derivative: bool = True) -> None:
        self.op, self.has_derivative = op, has_derivative
        self.definition, self.function = DEFINITIONS[op], FUNCTIONS.get(op)
        # The meta kernel checks every argument, and allocates results on the input's device.
        self.meta_kernel = torch.library.get_kernel(op, "Meta")
        _library.impl(op, self.run_with_autograd, "Autograd")
        _library.impl(op, self.run_plain, "FuncTorchDynamicLayerFrontMode")
        _library.impl(op, self.run_on_other_device, "CompositeExplicitAutograd")

    def run_plain(self, *args: Any) -> Any:
        self.meta_kernel.call_boxed(_META_KEYS, *args)
        return self.definition(*args)

    def run_on_other_device(self, *args: Any) -> Any:
        # Compiled code relies on the meta kernel's strides.
        outputs = self.meta_kernel.call_boxed(_META_KEYS, *args)
        if self.op is _ops.THRESHOLD:
            _refuse_nan(args[-1])
        results = self.definition(*args)
        if isinstance(outputs, Tensor):
            return outputs.copy_(results)
        return tuple(map(Tensor.copy_, outputs, results))

    def run_with_autograd(self, *args: Any) -> Any:
        input = args[0]
        operands = [x for x in args[1 + _ops.RESIZE_ARGUMENTS :] if isinstance(x, Tensor)]
        if not _native.has_kernels(input) or any(map(_is_special, (input, *operands))):
            return self.run_plain(*args)
        if self.has_derivative and torch.is_grad_enabled():
            if any(operand.requires_grad for operand in operands):
                return self.run_plain(*args)
            if input.requires_grad:
                return self.function(input, args[1:]) if self.function else self.run_plain(*args)
        return _ops.call_below_autograd(self.op, *args)


def _refuse_nan(boxes: Tensor | None) -> None:
    """Only kernels check this for themselves. A fake tensor has no values to check."""
    if type(boxes) is Tensor and boxes.isnan().any():
        raise ValueError("boxes must not hold NaN")


def _is_special(tensor: Tensor) -> bool:
    """Whether it has a tangent, or is of a subclass that computes ops in a way of its own."""
    kind = type(tensor)
    if kind not in _torch_private.ORDINARY_TENSORS and (
        kind.__torch_dispatch__ is not Tensor.__torch_dispatch__
    ):
        return True
    return unpack_dual(tensor).tangent is not None


_ROUTERS = {
    op: _Router(op, has_derivative=op not in (_ops.ARGMAX, _ops.THRESHOLD)) for op in DEFINITIONS
}


def call(op: Any, *args: Any) -> Any:
    """Like `op(*args)`, but quicker, and right in two cases that never reach the router."""
    if is_dynamo_compiling():
        return op(*args)
    if is_jit_tracing():  # A trace would freeze the sizes that the op is given.
        return _ROUTERS[op].run_plain(*args)
    # Tracers, overrides and transforms must see the op.
    if has_torch_function(args) or may_be_transformed():
        return op(*args)
    results = _ROUTERS[op].run_with_autograd(*args)
    if op is _ops.THRESHOLD and args[-1] is not None and not _native.has_kernels(args[0]):
        _refuse_nan(args[-1])
    return results
