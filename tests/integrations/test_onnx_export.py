"""`torch.onnx.export` needs no set-up, and ONNX Runtime computes what eager mode does."""

import contextlib
import functools
import math
import operator

import pytest
import torch
import torch.nn.functional as F
from support.cases import METHODS, method_arguments
from support.models import Call
from support.onnx_models import Exported, assert_rounding_error, assert_same, export
from support.tensors import random_tensor
from torch.export import Dim
from torch.testing import assert_close

from interp_ext import compat, interpolate, patch, resize
from interp_ext.resizing import COORDINATES

IMAGE = random_tensor((2, 3, 10, 14)).clone()
ROUNDINGS = ("half_up", "half_down", "floor", "ceil")


def image(height, width, dtype=torch.float32):
    return random_tensor((1, 1, height, width), dtype).clone()


def each_method(methods, rank, *targets):
    return lambda x: [
        interpolate(x, **target, **method_arguments(method, rank))
        for method in methods
        for target in targets
    ]


@pytest.fixture(params=["direct", "patched"])
def function(request):
    with patch() if request.param == "patched" else contextlib.nullcontext():
        yield F.interpolate if request.param == "patched" else interpolate


def test_common_calls_are_one_node_at_fixed_sizes(function):
    def model(x):
        return [
            function(x, scale_factor=2),
            function(x, size=(7, 20)),
            function(x, size=(7, 20), mode="bilinear"),
            function(x, scale_factor=0.6, mode="bilinear", antialias=True),
            function(x, size=(7, 20), mode="bicubic", align_corners=True),
            function(x, scale_factor=0.5, mode="area"),
        ]

    exported = export(model, IMAGE)
    assert exported.operators == ["Resize"] * 5 + ["AveragePool"]
    assert_close(exported(IMAGE), model(IMAGE))


def test_whole_scales_are_one_node_at_dynamic_sizes(function):
    def model(x):
        return [
            function(x, scale_factor=scale, **method_arguments(method, 4))
            for scale in (2, 3, 0.5)
            for method in ("nearest", "nearest_exact", "linear", "cubic_aa")
        ]

    exported = export(model, IMAGE, dynamic=True)
    assert exported.operators == ["Resize"] * 12
    for x in (IMAGE, random_tensor((1, 2, 21, 3))):
        assert_close(exported(x), model(x))


def test_filtering_an_image_to_a_dynamic_size_is_a_resize():
    def model(x, like):
        return [
            interpolate(x, like.shape[2:], mode="bilinear"),
            interpolate(x, like.shape[2:], mode="bilinear", align_corners=True),
            interpolate(x, (9, 9), mode="bicubic", antialias=True),
            interpolate(x, (2 * x.size(2), 2 * x.size(3))),
        ]

    exported = export(model, image(10, 14), image(7, 20), dynamic=True)
    assert exported.operators.count("Resize") == 4
    for inputs in [(image(1, 9), image(4, 9)), (image(9, 9), image(1, 30))]:
        assert_close(exported(*inputs), model(*inputs))


@pytest.mark.parametrize("rank", [3, 4, 5])
def test_every_method(rank):
    x = random_tensor((2, 3, 10, 14, 6)[:rank])
    size, scale = (7, 20, 6)[: rank - 2], (1.7, 0.55, 2)[: rank - 2]
    model = each_method(METHODS, rank, {"size": size}, {"scale_factor": scale})
    assert_close(export(model, x)(x), model(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_nearest_picks_the_same_pixels(function, dynamic):
    def model(x):
        return [
            function(x, scale_factor=0.6),
            function(x, size=224),
            function(x, size=224, mode="nearest-exact"),
            function(x[:, :, :2], scale_factor=41),  # 41 * float32(1 / 41) is less than 1.
        ]

    exported = export(model, image(224, 224), dynamic=dynamic)
    others = [image(3, width) for width in (480, 720, 1920)] if dynamic else []
    for x in [image(224, 224), *others]:
        assert_same(exported(x), model(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_calls_that_resize_computes_differently(function, dynamic):
    def model(x):
        return [
            function(x, scale_factor=1.05, mode="bilinear"),
            function(x, scale_factor=37.1 / 37, mode="bicubic"),
            function(x, scale_factor=(1, 0.29), mode="bilinear"),
            function(x, size=(5, 9), mode="bilinear", antialias=True, align_corners=True),
            function(x, size=(5, 9), mode="lanczos", antialias=True),
        ]

    exported = export(model, image(10, 100), dynamic=dynamic)
    for x in [image(10, 100), *([image(10, 50), image(37, 37)] if dynamic else [])]:
        assert_close(exported(x), model(x))


def test_a_scaled_length_is_that_of_eager_mode_wherever_it_is_used():
    # torch 2.15 fails to trace a fraction of a fraction of a length, in its own interpolate too.
    chains_scales = not torch.__version__.startswith("2.15.")

    def model(x):
        y = interpolate(x, scale_factor=(1, 0.7))
        return [
            y,
            y.new_ones(y.size(3)),
            interpolate(y if chains_scales else x, scale_factor=(1, 0.29 * 5), mode="area"),
            interpolate(x, size=(2, math.ceil(x.size(3) / 0.7)), mode="bilinear"),
            z := compat.onnx.resize(x, scales=[1, 1, 1, 0.7]),  # Its product is in float32.
            z.new_ones(z.size(3)),
            compat.ascend.nearest_interp(x, scale=[1, 0.7]),
        ]

    for example in (10, 14):
        exported = export(model, image(2, example), dynamic=True)
        for width in (10, 14, 21, 29, 90, 170):
            x = image(2, width)
            assert_rounding_error(exported(x), model(x), width)


def test_lengths_that_have_rules_of_their_own():
    def model(x, like):
        size = like.shape[2:]
        crop = {"coordinates": "tf_crop_and_resize", "region": [(0.2, 1.3), (0.25, 0.75)]}
        return [
            compat.paddle.interpolate(x, size, mode="bilinear"),
            resize(x, size, **crop, fill=2),
            resize(x, size, coordinates="tf_crop_and_resize"),
            compat.paddle.interpolate(x, scale_factor=1.05, mode="bilinear"),
            compat.onnx.resize(x, scales=[1, 1, 1.05, 1.05], mode="linear"),
            interpolate(x, size, mode="inter-area"),
        ]

    exported = export(model, image(12, 14), image(8, 8), dynamic=True)
    for source, target in [((8, 8), (8, 8)), ((5, 30), (1, 7)), ((1, 6), (4, 1))]:
        inputs = image(*source), image(*target)
        assert_close(exported(*inputs), model(*inputs))


def test_a_long_signal_keeps_its_precision():
    def model(x):
        return [
            interpolate(x, scale_factor=3, mode="linear"),
            interpolate(x, size=70_001, mode="linear"),
            interpolate(x, size=3, mode="area"),
        ]

    x = random_tensor((1, 1, 200_003))
    for exported in (export(model, x), export(model, x[..., :50].clone(), dynamic=True)):
        assert_close(exported(x), model(x))


def test_a_long_side_of_an_image_keeps_its_precision_if_its_bound_is_declared():
    def model(x):
        return [interpolate(x, size=(3, 70_001), mode="bilinear")]

    exported = export(model, image(2, 9), dynamic_shapes=(({3: Dim("width", max=10**6)},),))
    x = image(2, 200_003)
    assert_close(exported(x), model(x))


def test_resize_and_the_front_ends():
    def model(x):
        crop = {"dims": (2, 3), "region": [(0.9, -0.2), (0.1, 1.3)], "fill": 7.0}
        return [
            *(resize(x, (7, 20), coordinates=name, filter="cubic") for name in COORDINATES),
            *(resize(x, (7, 20), filter="nearest", rounding=name) for name in ROUNDINGS),
            resize(x, (7, 20), coordinates="align_corners", antialias=True),
            resize(x, (4, 5), dims=(0, 2), filter="cubic", cubic_a=-0.6, border="drop"),
            resize(x, scale=(0.45, 1.3), filter="area"),
            resize(x, 9, **crop),
            resize(x, 9, coordinates="tf_crop_and_resize", **crop),
            resize(x, 10, coordinates="tf_crop_and_resize", **crop),  # One length stays.
            compat.onnx.resize(x, scales=[1, 1, 1.05, 1.05], mode="linear"),  # Copies.
            compat.onnx.resize(x, scales=[1, 1, 1.05, 2], mode="linear"),  # Resamples both.
            compat.paddle.interpolate(x, (1, 20), mode="bicubic"),
            compat.paddle.interpolate(x, (7, 20), mode="bilinear", align_mode=1),
            compat.odla.resize(x, 1, 2, 0b0011, (2, 3, 7, 20)),
            compat.paddle.interpolate((x * 255).byte(), scale_factor=2, mode="bilinear"),
            resize(x, out=x.new_zeros(2, 6, 7, 20)[:, :3]),
            compat.caffe2.upsample_nearest(x),
            compat.caffe2.upsample_nearest_gradient(x[..., ::2, ::2], x),
            interpolate(x, (0, 3), mode="area"),
        ]

    assert_close(export(model, IMAGE)(IMAGE), model(IMAGE))


def test_gradient_operators_at_other_sizes():
    def model(x, grad):
        size = {"out_h": grad.size(2), "out_w": grad.size(3)}
        return [compat.paddle.bicubic_interp_grad(x + 1, output_grad=grad, **size)]

    exported = export(model, image(10, 14), image(7, 20), dynamic=True)
    inputs = image(3, 31), image(8, 5)
    assert_close(exported(*inputs), model(*inputs))


def test_nearest_copies_every_dtype():
    dtypes = [torch.bool, torch.int8, torch.int16, torch.int64, torch.float16, torch.float64]

    def model(x):
        inputs = [(x - 0.5).mul(200).long().to(dtype) for dtype in dtypes]
        inputs += [(x * 2**40).long(), torch.complex(x, -x)]
        outputs = [interpolate(y, scale_factor=2) for y in inputs]
        crop = {"filter": "nearest", "region": [(-0.3, 1), None], "fill": 1}
        outputs += [resize(y, (7, 20), **crop) for y in inputs]
        return [torch.view_as_real(y) if y.is_complex() else y for y in outputs]

    assert_same(export(model, IMAGE)(IMAGE), model(IMAGE))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_once(dtype):
    def model(x):
        outputs = each_method(["nearest", "linear", "lanczos", "area"], 4, {"size": 7})(x.to(dtype))
        return [y.float() for y in outputs]

    assert_close(export(model, IMAGE)(IMAGE), model(IMAGE), rtol=torch.finfo(dtype).eps, atol=1e-5)


def test_16_bit_integers_are_rounded_to_even_and_saturate():
    def model(x):
        # At these ratios every sum is exact.
        inputs = [(x > 0.5).mul(65535).to(torch.uint16), (x * 65535 - 32768).to(torch.int16)]
        modes = ["bicubic", "bilinear"]
        outputs = [
            interpolate(y, (x.size(2), 2 * x.size(3)), mode=m)
            for y, m in zip(inputs, modes, strict=True)
        ]
        return [y.int() for y in outputs]

    assert_same(export(model, IMAGE)(IMAGE), model(IMAGE))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_nan_or_infinity_stays_in_its_window(dynamic):
    model = each_method(["area", "linear_aa_corners"], 4, {"size": (20, 9)})
    x = image(20, 31)
    x[..., 3, 8], x[..., 11, 20], x[..., 15, 0] = math.nan, math.inf, -math.inf
    exported = export(model, image(6, 7) if dynamic else x, dynamic=dynamic)
    assert_close(exported(x), model(x), equal_nan=True)


def test_a_program_that_was_exported_earlier_converts_and_is_left_as_it_was():
    model = each_method(["nearest", "cubic_aa"], 4, {"scale_factor": 0.7})
    shapes = (({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},),)
    earlier = torch.export.export(Call(model), (image(10, 14),), dynamic_shapes=shapes)
    program = torch.onnx.export(earlier, verbose=False)
    x = image(5, 90)
    assert_close(Exported(program.model_proto)(x), model(x))
    assert_same(program.exported_program.module()(x), model(x))


def test_a_branch_of_cond():
    def model(x):
        def branch(mode):
            return lambda x: interpolate(x, (7, 20), mode=mode)

        return [torch.cond(x.sum() > 0, branch("nearest"), branch("area"), (x,))]

    exported = export(model, image(10, 14), dynamic=True)
    for x in (image(30, 9), -image(30, 9)):
        assert_close(exported(x), model(x))


def test_a_size_that_is_an_input():
    def model(x, size):
        return [interpolate(x, size=[size[0], size[1]], mode=mode) for mode in ("nearest", "area")]

    exported = export(model, IMAGE, torch.tensor([7, 20]))
    inputs = IMAGE, torch.tensor([25, 3])
    assert_close(exported(*inputs), model(*inputs))


def test_the_users_own_translation_comes_first():
    from onnxscript import opset18

    table = {torch.ops.interp_ext.resize.default: lambda x, *_: opset18.Neg(x)}
    exported = export(lambda x: interpolate(x, (10, 14)), IMAGE, custom_translation_table=table)
    assert exported.operators == ["Neg"]


def test_what_onnx_cannot_express_is_refused_with_the_reason():
    with pytest.raises(torch.onnx.OnnxExporterError, match="neither Resize nor Gather .*float8"):
        export(lambda x: interpolate(x.to(torch.float8_e4m3fn), size=6), IMAGE)


@pytest.mark.parametrize(
    ("function", "divide"),
    [
        (interpolate, operator.floordiv),
        (interpolate, operator.truediv),
        (
            functools.partial(compat.paddle.interpolate, recompute_scale_factor=True),
            operator.floordiv,
        ),
    ],
)
def test_a_scale_that_depends_on_dynamic_lengths_is_refused(function, divide):
    def model(x, like):
        return function(x, scale_factor=divide(like.size(2), x.size(2)))

    # Older versions of torch fail on a true quotient themselves, while tracing.
    reaches_us = divide is operator.floordiv or torch.__version__ >= "2.16"
    reason = "computed from dynamic lengths" if reaches_us else None
    with pytest.raises(torch.onnx.OnnxExporterError, match=reason):
        export(model, image(7, 9), image(21, 5), dynamic=True)


@pytest.mark.parametrize("part", [lambda n: n * 0.35, lambda n: n // 4], ids=["float", "whole"])
def test_a_size_that_int_has_frozen_is_refused(part):
    def shrink(to_int):
        return lambda x: [interpolate(x, (2 * to_int(part(x.size(2))), x.size(3)))]

    example, x = image(12, 14), image(90, 9)
    with pytest.raises(torch.onnx.OnnxExporterError, match=r"Use torch\.sym_int"):
        export(shrink(int), example, dynamic=True)
    assert_same(export(shrink(int), x)(x), shrink(int)(x))
    assert_same(export(shrink(torch.sym_int), example, dynamic=True)(x), shrink(int)(x))


def test_a_size_that_is_rounded_up_by_negating_it():
    def model(x):
        return [interpolate(x, (-(-x.size(2) // 3), -(x.size(3) // -4) // 2 + 1))]

    exported = export(model, image(12, 14), dynamic=True)
    for x in (image(12, 14), image(37, 9), image(2, 16)):
        assert_same(exported(x), model(x))


def test_an_aspect_ratio_policy_on_dynamic_lengths_is_refused():
    def model(x):
        policy = {"keep_aspect_ratio_policy": "not_larger"}
        return [compat.onnx.resize(x, sizes=[5, 5], axes=[2, 3], **policy)]

    x = image(7, 9)
    assert_same(export(model, x)(x), model(x))
    with pytest.raises(torch.onnx.OnnxExporterError, match="only if they are fixed"):
        export(model, x, dynamic=True)


def test_a_recomputed_scale_may_depend_on_dynamic_lengths():
    def model(x):
        scale = torch.sym_min(63 / x.size(2), 133 / x.size(3))
        return [interpolate(x, scale_factor=scale, recompute_scale_factor=True)]

    exported = export(model, image(14, 20), dynamic=True)
    for x in (image(90, 170), image(10, 90), image(49, 10)):
        assert_same(exported(x), model(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_torchscript_exporter_works_too(tmp_path):
    import onnx

    model, path = each_method(["linear"], 4, {"scale_factor": 2}), tmp_path / "model.onnx"
    torch.onnx.export(Call(model), (IMAGE,), path, dynamo=False)
    assert_close(Exported(onnx.load(path))(IMAGE), model(IMAGE))
