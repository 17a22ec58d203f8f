"""A kernel that writes straight into its part of a `cat`."""

from typing import Any

import torch
from torch._inductor import config, ir
from torch._inductor.utils import convert_shape_to_inductor
from torch._inductor.virtualized import V
from torch.fx import Node

from interp_ext._integrations import schema
from interp_ext._integrations.schema import Arguments


def fills_a_cat(node: Node) -> bool:
    # On a GPU, Inductor may compute a `cat` in one loop, and give its parts no place of their own.
    if node.target is not schema.RESIZE or not node.meta["val"].is_cpu:
        return False
    writes_python = not (V.graph.cpp_wrapper or config.fx_wrapper)
    return writes_python and [user.target for user in node.users] == [torch.ops.aten.cat.default]


def lower(call: Arguments) -> Any:
    source, *arguments = call.values()
    source = ir.ExternKernel.realize_input(source)
    ir.as_storage_and_layout(source, freeze=True)
    size = convert_shape_to_inductor(V.graph.current_node.meta["val"].shape)
    layout = ir.FlexibleLayout(source.get_device_or_error(), source.get_dtype(), size)
    return ir.TensorBox.create(_ResizeInto(layout, [source], arguments))


class _ResizeInto(ir.ExternKernelOut):
    def codegen(self, wrapper: Any) -> None:
        tensors = self.codegen_reference(), self.inputs[0].codegen_reference()  # type: ignore[union-attr]
        arguments = ", ".join([*tensors, *map(wrapper.val_to_arg_str, self.constant_args)])
        wrapper.writeline(f"torch.ops.interp_ext.resize_into.default({arguments})")
