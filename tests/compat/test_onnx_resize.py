"""`compat.onnx.resize` on ONNX's own node tests, beside ONNX Runtime and the reference."""

import functools
import importlib
import itertools
import math

import numpy as np
import pytest
import torch
from support.backends import check_against, on_each_backend
from support.checks import assert_matches, assert_same_bits
from support.oracles import exact
from support.oracles.onnx_oracle import by_reference, by_runtime, onnx
from support.pages import run_examples
from support.tensors import random_tensor

from interp_ext import _arguments
from interp_ext.compat.onnx import resize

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
        for actual in on_each_backend(
            device, functools.partial(resize, *inputs, **attributes)
        ).values():
            np.testing.assert_allclose(
                actual.cpu(), expected, case.rtol, case.atol, err_msg=case.name, strict=True
            )


def compare(x, inputs, attributes, original=by_runtime):
    expected = original(x, inputs, attributes)
    magnitude = 0.0 if attributes.get("mode", "nearest") == "nearest" else 1.0
    for name, actual in on_each_backend(
        x.device, lambda: resize(x, **inputs, **attributes)
    ).items():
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
        shape = resize(x, **inputs, **attributes | policy).shape
        keeps_a_length = shape[2] == x.size(2) or shape[3] == x.size(3)
        if keeps_a_length and coordinates == "tf_crop_and_resize":
            # ONNX Runtime ignores the region of such an axis. The reference works in float64, and
            # has the same ties if the region is in eighths.
            inputs["roi"] = [round(end * 8) / 8 for end in inputs["roi"]]
            compare(x, inputs, attributes | policy, by_reference)
        else:
            compare(x, inputs, attributes | policy)


CROP = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 99.0}


def test_a_crop_to_the_same_size_is_not_a_copy(device):
    ramp = torch.arange(16.0, device=device).reshape(4, 4)
    y = resize(ramp, [0.25, 0.25, 0.75, 0.75], sizes=[4, 4], mode="linear", **CROP)
    assert y[:2].tolist() == [[3.75, 4.25, 4.75, 5.25], [5.75, 6.25, 6.75, 7.25]]


@pytest.mark.parametrize("filter", FILTERS, ids=lambda filter: "-".join(map(str, filter.values())))
@pytest.mark.parametrize(
    ("shape", "target", "axes"),
    [
        ((2, 3, 9, 5), {"sizes": [2, 3, 9, 5]}, None),
        ((2, 3, 9, 5), {"scales": [1, 1, 1, 1]}, None),
        ((2, 3, 9, 5), {"scales": [1, 1, 1.04, 1.04]}, None),
        ((2, 3, 9, 5), {"scales": [1, 1, 0.6, 1]}, None),
        ((2, 3, 9, 5), {"scales": [1, 1, 1.04, 1.875]}, None),
        ((1, 1, 1, 5), {"sizes": [1, 1, 1, 5]}, None),
        ((5, 2, 9), {"sizes": [9, 5]}, (-1, 0)),
        ((5, 2, 9), {"scales": [1, 1.875]}, (2, 0)),
    ],
    ids=str,
)
def test_an_axis_that_keeps_its_length_is_cropped_as_in_the_reference(
    shape, target, axes, filter, device
):
    x = random_tensor(shape, device=device)
    attributes = CROP | filter | ({"axes": axes} if axes else {})
    regions = [(0, 1), (0.25, 0.75), (-0.375, 1.25), (1, 0.125)]
    for (top, bottom), (left, right) in itertools.product(regions, repeat=2):
        leading = 0 if axes else 2
        inputs = target | {"roi": [0] * leading + [top, left] + [1] * leading + [bottom, right]}
        compare(x, inputs, attributes, by_reference)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64, torch.half], ids=str)
def test_batch_and_channels_can_be_cropped_in_any_dtype(dtype, device):
    x = torch.tensor([[0, 8, 16], [32, 40, 48], [64, 72, 80]], dtype=dtype, device=device)
    y = resize(x[..., None, None], [1, 0.25, 0, 0, 0, 1.25, 1, 1], [1] * 4, mode="linear", **CROP)
    assert y.flatten(1).tolist() == [[68, 76, 99], [36, 44, 99], [4, 12, 99]]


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
            assert gradient.sum().item() == pytest.approx(8, abs=0.01)  # One for each output of 1.


@pytest.mark.parametrize("coordinates", ["half_pixel", "half_pixel_symmetric", "asymmetric"])
@pytest.mark.parametrize("nearest_mode", NEAREST_MODES)
def test_nearest_ties_fall_as_in_onnx_runtime(nearest_mode, coordinates, device):
    attributes = {"nearest_mode": nearest_mode, "coordinate_transformation_mode": coordinates}
    for length, size in itertools.product((3, 7, 14, 28, 38, 42), range(1, 72)):
        ramp = torch.arange(length, dtype=torch.float32, device=device)
        expected = by_runtime(ramp, {"sizes": [size]}, attributes)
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


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_float64_is_exact_in_value_and_gradient(mode, device):
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0}
    model = {"coordinates": "tf_crop_and_resize", "filter": mode, "fill": 3.0}
    check_against(
        lambda x: resize(x, [0.25, 1, 1.5, 0], sizes=[7, 14], mode=mode, **crop),
        lambda x: exact.resize(x, [7, 14], [0, 1], region=[(0.25, 1.5), (1, 0)], **model),
        random_tensor((9, 10), torch.float64, device=device),
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("opset", "least_tenths"), [(9, 10), (10, 3)])
def test_the_recipe_for_old_opsets_agrees_with_onnx_runtime(opset, least_tenths, mode, device):
    resize_10, random = run_examples("porting.md")["resize_10"], np.random.default_rng(0)
    for _ in range(500):
        x = random_tensor((1, 2, *random.integers(4, 40, 2)), device=device)
        # Some are just over 1, and so change no length.
        tenths = random.choice([10.2, 10.5, *range(least_tenths, 32)], 2)
        scales = [1, 1, *(tenths / 10).tolist()]
        expected = by_runtime(x, {"scales": scales}, {"mode": mode}, opset)
        label = f"{x.shape}, {scales}"
        assert_matches(resize_10(x, scales, mode), expected, float(mode == "linear"), label)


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
