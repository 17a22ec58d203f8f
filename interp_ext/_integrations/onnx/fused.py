"""ONNX has no fused operators, so the exporter replaces ours by their plain definitions.

torch's global table of decompositions would do that too, but would also reach fake tensors.
"""

import functools
from typing import Any

from torch.onnx._internal.exporter import _decomp

from interp_ext.fused._plain import DEFINITIONS

_stock_table = _decomp.create_onnx_friendly_decomposition_table


@functools.wraps(_stock_table)
def _table(onnx_registered_ops: Any, *args: Any, **kwargs: Any) -> Any:
    # A translation that the user has given for an op comes first.
    ours = {op: plain for op, plain in DEFINITIONS.items() if op not in onnx_registered_ops}
    return _stock_table(onnx_registered_ops, *args, **kwargs) | ours


_decomp.create_onnx_friendly_decomposition_table = _table
