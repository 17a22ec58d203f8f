"""Bad input raises a clear error: from the functions, their plain definitions, and the bare ops."""

import contextlib
import math
from unittest import mock

import pytest
import torch
from support import fused_checks as checks
from support.processes import call_in_new_process

from interp_ext import _native, fused
from interp_ext.fused import _ops

LINEAR = {"filter": "linear", "coordinates": "half_pixel", "antialias": False, "cubic_a": -0.75}
RESIZE = {"size": [6, 7], "scale": None, "first_size": None, "first_scale": None, "crop": None}
RESIZE |= LINEAR | {"border": "clamp", "arithmetic": "torch"}


def logits(*shape, dtype=torch.float32):
    return torch.zeros(shape or (2, 3, 4, 5), dtype=dtype)


def labels(*shape, dtype=torch.int64):
    return torch.zeros(shape or (2, 6, 7), dtype=dtype)


def on_device(device, arguments):
    """A meta tensor stays, to stand for one on the wrong device."""
    return {
        name: value.to(device) if torch.is_tensor(value) and not value.is_meta else value
        for name, value in arguments.items()
    }


BAD_INPUTS = [
    ({"input": logits(2, 0, 4, 5)}, RuntimeError, "at least one class"),
    ({"input": logits(2, 3, 0, 5)}, RuntimeError, "greater than 0"),
    ({"input": logits(dtype=torch.uint8)}, NotImplementedError, "input must be float"),
    ({"input": logits(dtype=torch.complex64)}, NotImplementedError, "input must be float"),
    ({"input": logits().to_sparse()}, NotImplementedError, "dense"),
]
BAD_CROPS = [
    ({"crop": [0, 0, 5, 5]}, RuntimeError, "crop"),
    ({"crop": [3, 0, 2, 5]}, RuntimeError, "crop"),
    ({"crop": [0, 1, 4, 5]}, RuntimeError, "crop"),
    ({"crop": [0, 0, 0, 5]}, RuntimeError, "crop"),
    ({"crop": [2**62, 0, 2**62, 5]}, RuntimeError, "crop"),
    ({"crop": [0, 0, 4, 5], "first_size": [3, 9]}, RuntimeError, "crop"),
    ({"crop": [0, 0, 4]}, ValueError, "crop must have 2 starts"),
    ({"crop": []}, ValueError, "crop must have 2 starts"),
]
BAD_LABEL_DTYPES = [
    ({"dtype": torch.float32}, TypeError, "dtype must be"),
    ({"dtype": torch.bool}, TypeError, "dtype must be"),
    ({"dtype": torch.uint16}, TypeError, "dtype must be"),
    ({"dtype": torch.uint8, "input": logits(1, 257, 1, 1)}, RuntimeError, "at most 256"),
    ({"dtype": torch.int8, "input": logits(1, 129, 1, 1)}, RuntimeError, "at most 128"),
    ({"dtype": torch.int16, "input": logits(1, 2**15 + 1, 1, 1)}, RuntimeError, "at most 32768"),
]
BAD_BOXES = [
    ({"boxes": logits(2, 4)}, RuntimeError, "boxes must have"),
    ({"boxes": logits(2, 2, 4)}, RuntimeError, "boxes must have"),
    ({"boxes": logits(2, 3, 4).long()}, TypeError, "boxes must have a floating"),
    ({"boxes": logits(2, 3, 4).to("meta")}, RuntimeError, "boxes must be on"),
    ({"boxes": logits(2, 3, 4), "input": logits(2, 3, 4), "size": [6]}, ValueError, "boxes need"),
]
BAD_TARGETS = [
    ({"target": labels(1, 6, 7)}, RuntimeError, "target must have"),
    ({"target": labels(2, 6)}, (ValueError, RuntimeError), "target must"),
    ({"target": logits(2, 3, 6, 7)}, (ValueError, RuntimeError), "target must"),
    ({"target": labels(dtype=torch.float32)}, TypeError, "int64, int32 or uint8"),
    ({"target": labels(dtype=torch.bool)}, TypeError, "int64, int32 or uint8"),
    ({"target": labels(dtype=torch.int16)}, TypeError, "int64, int32 or uint8"),
    ({"target": labels().to("meta")}, RuntimeError, "target must be on"),
]
BAD_WEIGHTS = [
    ({"weight": logits(2)}, RuntimeError, "weight must have"),
    ({"weight": logits(1, 3)}, RuntimeError, "weight must have"),
    ({"weight": labels(3)}, TypeError, "weight must have a floating"),
    ({"weight": logits(3).to("meta")}, RuntimeError, "weight must be on"),
    ({"label_smoothing": 1.5}, ValueError, "label_smoothing"),
    ({"label_smoothing": math.nan}, ValueError, "label_smoothing"),
]
BAD_REDUCTIONS = [({"reduction": "max"}, ValueError, "reduction must be one of")]

# What only the functions can be given.
BAD_MODES = [
    ({"input": [1.0]}, TypeError, "input must be a torch.Tensor"),
    ({"input": logits(2, 3), "target": labels(2)}, ValueError, "1 to 3 axes"),
    ({"input": logits(*[1] * 6), "target": labels(*[1] * 5)}, ValueError, "1 to 3 axes"),
    ({"mode": "quadratic"}, ValueError, "mode must be one of"),
    ({"mode": "trilinear"}, NotImplementedError, "needs 5D input"),
    ({"mode": "nearest", "align_corners": False}, ValueError, "align_corners"),
    ({"mode": "nearest", "antialias": True}, ValueError, "antialias"),
]
BAD_SIZES = [
    ({"size": None}, ValueError, "size takes one value for each"),
    ({"size": [6]}, ValueError, "size takes one value for each"),
    ({"size": [6, 0]}, ValueError, "size takes lengths of at least 1"),
    ({"size": [6, 7.0]}, TypeError, "size takes whole numbers"),
    ({"first_size": [6, -1]}, ValueError, "first_size takes lengths"),
    ({"crop": [-1, 0, 2, 2]}, ValueError, "crop takes lengths of at least 0"),
]
PREDICTING = BAD_INPUTS + BAD_MODES + BAD_SIZES + BAD_CROPS
LEARNING = BAD_INPUTS + BAD_MODES + BAD_TARGETS
LEARNING += [({"target": None}, TypeError, "target must be a torch.Tensor")]
FUNCTIONS = {
    fused.argmax: PREDICTING + BAD_LABEL_DTYPES + [({"dtype": 4}, TypeError, "dtype must be")],
    fused.max: PREDICTING + BAD_LABEL_DTYPES,
    fused.threshold: PREDICTING + BAD_BOXES + [({"value": "0"}, TypeError, "value takes real")],
    fused.cross_entropy: LEARNING + BAD_WEIGHTS + BAD_REDUCTIONS,
    fused.softmax_stats: LEARNING + [({"squared": "no"}, ValueError, "squared must be a bool")],
}

# What only the ops can be given.
BAD_RESIZES = [
    *BAD_INPUTS,
    *BAD_CROPS,
    ({"input": logits(2, 3)}, ValueError, "1 to 3 spatial"),
    ({"size": [6]}, ValueError, "one value for each"),
    ({"size": [6, -7]}, RuntimeError, "greater than 0"),
    ({"size": [2**40, 2**40]}, RuntimeError, "."),
    ({"scale": [2.0]}, ValueError, "one value for each"),
    ({"scale": [2.0, math.nan]}, RuntimeError, "scale must be"),
    ({"first_size": [6, 0]}, RuntimeError, "greater than 0"),
    ({"first_scale": [2.0, 2.0]}, ValueError, "needs first_size"),
    ({"crop": [-1, 0, 2, 2]}, RuntimeError, "crop"),
    ({"filter": "sinc"}, ValueError, "filter must be one of"),
]
LOSS = {"target": labels(), "weight": None, "ignore_index": -100, "label_smoothing": 0.0}
OPS = {
    _ops.ARGMAX: ({"dtype": torch.int64}, BAD_LABEL_DTYPES),
    _ops.MAX: ({}, []),
    _ops.MAX_BACKWARD: (
        {"grad_values": logits(2, 6, 7), "indices": labels()},
        [
            ({"grad_values": logits(2, 6, 6)}, RuntimeError, "grad_values must have"),
            ({"indices": labels(2, 6, 6)}, RuntimeError, "indices must have"),
            ({"indices": labels().int()}, TypeError, "indices must be int64"),
        ],
    ),
    _ops.THRESHOLD: (
        {"value": 0.0, "comparison": "gt", "boxes": None},
        [*BAD_BOXES, ({"comparison": "eq"}, ValueError, "comparison must be one of")],
    ),
    _ops.CROSS_ENTROPY: (
        LOSS | {"reduction": "mean", "with_gradient": True},
        BAD_TARGETS + BAD_WEIGHTS + BAD_REDUCTIONS + [({"reduction": "none"}, ValueError, "needs")],
    ),
    _ops.SOFTMAX_STATS: ({"target": labels(), "ignore_index": -100, "squared": False}, BAD_TARGETS),
    _ops.SOFTMAX_BACKWARD: (
        LOSS | {"grad_loss": logits(2, 6, 7), "grad_prob_sum": None, "squared": False},
        [
            *BAD_TARGETS,
            *BAD_WEIGHTS,
            ({"grad_loss": logits(2, 6)}, RuntimeError, "grad_loss must have"),
            ({"grad_prob_sum": logits(2, 2)}, RuntimeError, "grad_prob_sum must"),
        ],
    ),
}


@pytest.mark.parametrize("is_plain", [False, True], ids=["kernels", "plain"])
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_the_functions(function, is_plain, device):
    second = "target" if function in (fused.cross_entropy, fused.softmax_stats) else "size"
    good = {"input": logits(), second: labels() if second == "target" else [6, 7]}
    lacking = mock.patch.object(_native, "has_kernels", return_value=False)
    with lacking if is_plain else contextlib.nullcontext():
        function(**on_device(device, good))
        for change, error, message in FUNCTIONS[function]:
            arguments = {k: v for k, v in change.items() if k != "target" or second == "target"}
            with pytest.raises(error, match=message):
                function(**on_device(device, good | arguments))


@pytest.mark.parametrize("op", OPS, ids=str)
def test_the_ops(op, device):
    own, faults = OPS[op]
    good = {"input": logits()} | RESIZE | own
    with torch.inference_mode():  # No Python runs between the call and the device's kernel.
        op(**on_device(device, good))
        for change, error, message in BAD_RESIZES + faults:
            with pytest.raises(error, match=message):
                op(**on_device(device, good | change))


# The rest are found by the kernels. A GPU can only assert, which ends its process.


def raises_on_each_backend(error, message, function, *args, **kwargs):
    def attempt():
        with pytest.raises(error, match=message):
            function(*args, **kwargs)

    checks.on_each_backend("cpu", attempt)


@pytest.mark.parametrize("position", [(0, 0, 0), (0, 20, 33), (1, 39, 69)], ids=str)
@pytest.mark.parametrize(
    ("dtype", "label"),
    [
        *((torch.int64, label) for label in (3, -1, 2**32, 2**32 - 100, -(2**63))),
        (torch.int32, -(2**31)),
        (torch.uint8, 255),
    ],
    ids=str,
)
def test_a_target_that_is_no_class(dtype, label, position):
    target = labels(2, 40, 70, dtype=dtype)
    target[position] = label
    for function in (fused.cross_entropy, fused.softmax_stats):
        raises_on_each_backend(IndexError, "(?i)target", function, logits(), target)
    x, weight = logits().requires_grad_(), torch.ones(3)
    raises_on_each_backend(IndexError, "(?i)target", fused.cross_entropy, x, target, weight)


@pytest.mark.parametrize("label", [3, -1, 2**32, -(2**63)])
def test_the_backward_ops_refuse_a_label_that_is_no_class(label):
    bad = labels()
    bad[1, 5, 6] = label

    def attempt():
        for op, name in ((_ops.MAX_BACKWARD, "indices"), (_ops.SOFTMAX_BACKWARD, "target")):
            with pytest.raises(IndexError):
                op(input=logits(), **RESIZE | OPS[op][0] | {name: bad})

    checks.on_each_instruction_set("cpu", attempt)


@pytest.mark.parametrize("edge", range(4))
def test_a_box_that_holds_nan(edge):
    boxes = logits(2, 3, 4)
    boxes[1, 2, edge] = math.nan
    raises_on_each_backend(ValueError, "NaN", fused.threshold, logits(), 9, boxes=boxes)
    lacking = mock.patch.object(_native, "has_kernels", return_value=False)
    with lacking, pytest.raises(ValueError, match="NaN"):
        fused.threshold(logits(), 9, boxes=boxes)


def error_on_the_gpu(function, *args, **kwargs):
    try:
        function(logits().cuda(), *args, **kwargs)
        torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error)
    return "no error"


def bad_target_on_the_gpu():
    return error_on_the_gpu(fused.cross_entropy, labels().cuda() + 3)


def bad_box_on_the_gpu():
    return error_on_the_gpu(fused.threshold, 9, boxes=logits(2, 3, 4).cuda() + math.nan)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("attempt", [bad_target_on_the_gpu, bad_box_on_the_gpu])
def test_cuda_asserts_on_the_device(attempt):
    assert "device-side assert" in call_in_new_process(attempt)
