"""Exports a function to ONNX, and runs it in ONNX Runtime."""

import pytest
import torch
from torch.export import Dim

from support.models import Call

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")


def export(function, *inputs, dynamic=False, **options):
    """With `dynamic`, every length may change, except those that are 1 in the example."""
    if dynamic:
        shapes = [{d: Dim.DYNAMIC for d, n in enumerate(x.shape) if n != 1} for x in inputs]
        options["dynamic_shapes"] = (tuple(shapes),)
    program = torch.onnx.export(Call(function).eval(), inputs, verbose=False, **options)
    return Exported(program.model_proto)


class Exported:
    """Called like the function that was exported, and returns a list."""

    def __init__(self, model):
        assert {node.domain for node in model.graph.node} == {""}
        self.operators = [node.op_type for node in model.graph.node]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def __call__(self, *inputs):
        names = [value.name for value in self.session.get_inputs()]
        feeds = {name: x.contiguous().numpy() for name, x in zip(names, inputs, strict=True)}
        return [torch.from_numpy(output) for output in self.session.run(None, feeds)]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_rounding_error(actual, expected, longest):
    """Resize rounds a position to float32 in its own way, which moves it by up to about 2 ulp."""
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5 + 2**-22 * longest)
