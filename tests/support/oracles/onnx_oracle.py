"""One `Resize` or `Upsample` node, run by ONNX Runtime or by ONNX's reference evaluator."""

import functools
import os

import numpy as np
import pytest
import torch

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
reference = pytest.importorskip("onnx.reference")


def by_runtime(x, inputs, attributes, opset=19):
    return _run(_session, x, inputs, attributes, opset)


def by_reference(x, inputs, attributes):
    return _run(reference.ReferenceEvaluator, x, inputs, attributes, 19)


def _run(load, x, inputs, attributes, opset):
    arrays = {"X": x.cpu().numpy()} | {
        name: np.array(values, np.int64 if name == "sizes" else np.float32)
        for name, values in inputs.items()
    }
    types = tuple((name, array.dtype) for name, array in arrays.items())
    (output,) = _loaded(load, types, tuple(attributes.items()), opset).run(None, arrays)
    return torch.from_numpy(output)


@functools.lru_cache(8)
def _loaded(load, inputs, attributes, opset):
    helper = onnx.helper
    types = {name: helper.np_dtype_to_tensor_dtype(dtype) for name, dtype in inputs}
    names = ("X", "roi", "scales", "sizes") if opset > 10 else ("X", "scales")
    slots = [name if name in types else "" for name in names]
    node = helper.make_node("Resize" if opset > 9 else "Upsample", slots, ["Y"], **dict(attributes))
    graph = helper.make_graph(
        [node],
        "resize",
        [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()],
        [helper.make_tensor_value_info("Y", types["X"], None)],
    )
    opsets = [helper.make_opsetid("", opset)]
    return load(helper.make_model_gen_version(graph, opset_imports=opsets))


def _session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
