"""`compat.onnx.resize` on ONNX's own node tests, and beside ONNX Runtime."""

import functools
import importlib
import itertools
import math
import os

import numpy as np
import pytest
import torch
from support import exact
from support.checks import assert_matches, assert_same_bits
from support.routes import check_against, on_each_route
from support.tensors import random_tensor

from interp_ext import _arguments
from interp_ext.compat.onnx import resize

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
# All that ONNX Runtime takes.
FILTERS = [
    *({"mode": "nearest", "nearest_mode": name} for name in NEAREST_MODES),
    {"mode": "linear"},
    *({"mode": "linear", "antialias": 1, "exclude_outside": outside} for outside in (0, 1)),
    *(
        {"mode": "cubic", "antialias": antialias, "exclude_outside": outside, "cubic_coeff_a": a}
        for antialias, (outside, a) in itertools.product((0, 1), [(0, -0.75), (1, -0.5)])
    ),
]


def node_tests():
    # Importing the module records its cases. `collect_testcases` would build every operator's.
    importlib.import_module("onnx.backend.test.case.node.resize")
    recorded = importlib.import_module("onnx.backend.test.case.node")._NodeTestCases
    return [case for case in recorded if case.name.startswith("test_resize")]


def test_every_node_test_passes(device):
    cases = node_tests()
    assert len(cases) >= 39
    for case in cases:
        (node,), ((arrays, (expected,)),) = case.model.graph.node, case.data_sets
        tensors = (torch.tensor(array, device=device) for array in arrays)
        inputs = [next(tensors) if name else None for name in node.input]
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        for actual in on_each_route(
            device, functools.partial(resize, *inputs, **attributes)
        ).values():
            np.testing.assert_allclose(
                actual.cpu(), expected, case.rtol, case.atol, err_msg=case.name, strict=True
            )


@functools.lru_cache(8)
def session(inputs, attributes):
    helper = onnx.helper
    types = {name: helper.np_dtype_to_tensor_dtype(dtype) for name, dtype in inputs}
    slots = [name if name in types else "" for name in ("X", "roi", "scales", "sizes")]
    graph = helper.make_graph(
        [helper.make_node("Resize", slots, ["Y"], **dict(attributes))],
        "resize",
        [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()],
        [helper.make_tensor_value_info("Y", types["X"], None)],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 19)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def original(x, inputs, attributes):
    arrays = {"X": x.cpu().numpy()} | {
        name: np.array(values, np.int64 if name == "sizes" else np.float32)
        for name, values in inputs.items()
    }
    types = tuple((name, array.dtype) for name, array in arrays.items())
    return torch.from_numpy(session(types, tuple(attributes.items())).run(None, arrays)[0])


def compare(x, inputs, attributes):
    expected = original(x, inputs, attributes)
    magnitude = 0.0 if attributes.get("mode", "nearest") == "nearest" else 1.0
    for name, actual in on_each_route(x.device, lambda: resize(x, **inputs, **attributes)).items():
        assert_matches(actual, expected, magnitude, f"{name}, {x.shape}, {inputs}, {attributes}")


@pytest.mark.parametrize("coordinates", exact.COORDINATES)
@pytest.mark.parametrize("filter", FILTERS, ids=lambda filter: "-".join(map(str, filter.values())))
def test_random_calls_agree_with_onnx_runtime(filter, coordinates, device):
    random = np.random.default_rng(0)
    attributes = filter | {"coordinate_transformation_mode": coordinates}
    attributes |= {"extrapolation_value": -0.5, "axes": (3, 2)}
    for target in ["scales"] * 8 + ["sizes"] * 8 + ["not_larger", "not_smaller"] * 2:
        x = random_tensor((1, 2, *random.integers(4, 24, 2)), device=device)
        inputs = {"roi": (random.integers(-2, 13, 4) / 10).tolist()}
        if target == "scales":
            inputs["scales"] = (random.integers(3, 25, 2) / 10).tolist()
        else:
            inputs["sizes"] = random.integers(1 if target == "sizes" else 8, 30, 2).tolist()
        policy = {"keep_aspect_ratio_policy": target} if "not" in target else {}
        compare(x, inputs, attributes | policy)


CROP = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 99.0}


@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("scales", [(0.5, 1.04), (1.04, 2), (0.5, 1), (1.04, 1.04)], ids=str)
def test_an_axis_that_keeps_its_length_is_filled_as_in_onnx_runtime(
    scales, mode, antialias, device
):
    attributes = CROP | {"mode": mode, "antialias": antialias, "axes": (2, 3)}
    kept = 0 if scales[0] == 1.04 else 1
    for length, start, end in itertools.product((6, 11, 22), (-0.3, -0.2, 0.2, 1.1), (0, 1, 1.3)):
        roi = [0.0, 0.0, 1.0, 1.0]
        roi[kept], roi[2 + kept] = start, end
        x = random_tensor((1, 2, length, length), device=device)
        compare(x, {"roi": roi, "scales": scales}, attributes)


@pytest.mark.parametrize("dtype", [torch.float32, torch.half, torch.uint8, torch.int32], ids=str)
def test_the_fill_of_a_kept_axis_takes_no_gradient_and_compiles(dtype, device):
    def crop(x):
        return resize(x, [0, -0.3, 1, 1.3], [0.5, 1.1], mode="linear", antialias=1, **CROP)

    x = torch.ones(4, 6, dtype=dtype, device=device, requires_grad=dtype.is_floating_point)
    for run in (crop, torch.compile(crop, backend="aot_eager", fullgraph=True, dynamic=True)):
        y = run(x)
        assert (y.dtype, y.tolist()) == (dtype, [[99, 1, 1, 1, 1, 99]] * 2)
        if x.requires_grad:
            (gradient,) = torch.autograd.grad(y.sum(), x)
            assert gradient.any(0).tolist() == [False, True, True, True, True, False]


@pytest.mark.parametrize("coordinates", ["half_pixel", "half_pixel_symmetric", "asymmetric"])
@pytest.mark.parametrize("nearest_mode", NEAREST_MODES)
def test_nearest_ties_fall_as_in_onnx_runtime(nearest_mode, coordinates, device):
    attributes = {"nearest_mode": nearest_mode, "coordinate_transformation_mode": coordinates}
    for length, size in itertools.product((3, 7, 14, 28, 38, 42), range(1, 72)):
        ramp = torch.arange(length, dtype=torch.float32, device=device)
        expected = original(ramp, {"sizes": [size]}, attributes)
        assert_same_bits(resize(ramp, sizes=[size], **attributes), expected)


@pytest.mark.parametrize(
    ("shape", "inputs", "mode"),
    [
        ((2, 9, 7, 3), {"sizes": [2, 4, 20, 3]}, "linear"),
        ((1, 2, 4, 5, 6), {"scales": [1, 1, 1.5, 0.7, 2]}, "linear"),
        ((2, 3, 4, 5, 6), {"sizes": [3, 2, 7, 9, 4]}, "nearest"),
        ((3, 2001), {"sizes": [3, 3500]}, "linear"),
        ((10, 10), {"scales": [0.7, 0.9]}, "nearest"),
        ((4, 4), {"scales": [1.1, 1.2]}, "linear"),
        ((4, 4), {"scales": [1.1, 2.0]}, "linear"),
        ((4, 4), {"scales": [0.1, 2.0]}, "linear"),
        ((0, 2, 4, 4), {"scales": [1, 1, 2, 2]}, "linear"),
    ],
    ids=str,
)
def test_special_shapes_agree_with_onnx_runtime(shape, inputs, mode, device):
    compare(random_tensor(shape, device=device), inputs, {"mode": mode})


# ONNX Runtime truncates float32 sums, which can fall short of a whole result, and when it
# antialiases it rounds after each axis: with other weights than ours for uint8.
@pytest.mark.parametrize(
    ("dtype", "attributes", "furthest", "share"),
    [
        *((t, {"mode": "nearest"}, 0, 0) for t in (torch.uint8, torch.int8, torch.int32)),
        *((t, {"mode": "linear"}, 1, 0.02) for t in (torch.uint8, torch.int8, torch.int32)),
        (torch.uint8, {"mode": "linear", "antialias": 1}, 1, 0.02),
        (torch.uint8, {"mode": "cubic", "antialias": 1}, 2, 0.02),
        (torch.int32, {"mode": "cubic", "antialias": 1}, 1, 0.25),
    ],
    ids=str,
)
def test_integers_are_rounded_as_in_onnx_runtime(dtype, attributes, furthest, share, device):
    x = random_tensor(
        (1, 3, 40, 41), torch.uint8 if dtype == torch.uint8 else torch.int8, device=device
    )
    x, inputs = x.to(dtype), {"sizes": [1, 3, 23, 59]}
    expected = original(x, inputs, attributes)
    results = on_each_route(device, lambda: resize(x, **inputs, **attributes))
    for actual in results.values():
        assert actual.dtype == dtype
        distances = (actual.cpu().long() - expected).abs()
        assert distances.max() <= furthest
        assert (distances > 0).float().mean() <= share


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int64], ids=str)
def test_integers_saturate(dtype, device):
    info = torch.iinfo(dtype)
    x = torch.tensor([info.min, info.min, info.max, info.max], dtype=dtype, device=device)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": -1e30}
    y = resize(x, [-1 / 6, 1], sizes=[8], mode="cubic", **crop).tolist()
    assert y[:4] == [info.min] * 4
    assert min(y[5:]) > 0.99 * info.max


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("value", [2**48 - 1, 2**53 + 1, 77 - 2**62])
def test_int64_keeps_the_precision_of_float64(value, mode, device):
    y = resize(torch.full((40, 41), value, device=device), sizes=[23, 59], mode=mode)
    assert (y - value).abs().max() <= (0 if mode == "nearest" else abs(value) >> 49)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_float64_is_exact_in_value_and_gradient(mode, device):
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0}
    model = {"coordinates": "tf_crop_and_resize", "filter": mode, "fill": 3.0}
    check_against(
        lambda x: resize(x, [0.25, 1, 1.5, 0], sizes=[7, 14], mode=mode, **crop),
        lambda x: exact.resize(x, [7, 14], [0, 1], region=[(0.25, 1.5), (1, 0)], **model),
        random_tensor((9, 10), torch.float64, device=device),
    )


def test_sizes_are_rounded_in_float32():
    for length, hundredths in itertools.product(range(1, 300), range(1, 300, 3)):
        scale = np.float32(hundredths / 100)
        assert _arguments.float32(hundredths / 100) == float(scale)
        assert _arguments.scaled_in_float32(length, float(scale)) == int(np.float32(length) * scale)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ({"X": np.zeros((4, 5))}, "X"),
        ({"scales": [2, 2]}, "scales"),
        *(({"sizes": sizes}, "sizes") for sizes in (None, [], [2], [-1, 2], [2.5, 2])),
        *(({"sizes": None, "scales": s}, "scales") for s in ([2], [0, 2], [math.inf, 2])),
        *(({"axes": axes}, "axes") for axes in ([0, 0], [0, 2], [1, -1])),
        *(
            ({name: "sharp"}, name)
            for name in (
                *("mode", "nearest_mode", "coordinate_transformation_mode", "exclude_outside"),
                *("keep_aspect_ratio_policy", "cubic_coeff_a", "extrapolation_value", "unknown"),
            )
        ),
        *(({"cubic_coeff_a": a}, "cubic_coeff_a") for a in (math.nan, 100)),
        ({"antialias": 1}, "antialias"),
        *(
            ({"coordinate_transformation_mode": "tf_crop_and_resize", "roi": roi}, "roi")
            for roi in (None, [0, 1], [0, 0, 1, math.nan], [0, 0, 1, 1e9])
        ),
    ],
)
def test_bad_arguments_are_named(arguments, word):
    with pytest.raises((TypeError, ValueError), match=word):
        resize(**{"X": torch.zeros(4, 5), "sizes": [2, 3]} | arguments)
