"""`resize` and the front ends compiled, exported and traced: one graph for every size."""

import io

import pytest
import torch
from support.checks import assert_same_bits, input_gradient
from support.compiling import assert_one_graph_serves, assert_trains_like_eager, trace
from support.models import Call
from support.tensors import random_tensor

from interp_ext import resize
from interp_ext.compat import ascend, caffe2, odla, onnx, paddle

CROP = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 2.0}


def grown(x):
    return [x.size(2) + 3, 2 * x.size(3)]


CALLS = {
    "resize": lambda x: resize(x, grown(x), filter="area", region=[(1.2, 0.1), None], fill=0.5),
    "resize_scale": lambda x: resize(x, scale=1.3, dims=(1, 2), filter="nearest", rounding="ceil"),
    "paddle": lambda x: paddle.interpolate(x, scale_factor=1.5, mode="bilinear", align_mode=1),
    "paddle_as_torch": lambda x: paddle.interpolate(x, None, 1.5, "bicubic", False, True, True),
    "paddle_area": lambda x: paddle.interpolate(input=x, size=[None, x.size(3) / 2], mode="area"),
    "paddle_operator": lambda x: paddle.bicubic_interp(x, size_tensor=grown(x)),
    "paddle_grad": lambda x: paddle.nearest_interp_grad(
        x[:, :, 1:], x.shape[2:], None, None, x.clone()
    ),
    "ascend": lambda x: ascend.from_nc1hwc0(
        ascend.nearest_interp(ascend.to_nc1hwc0(x), scale=2), x.size(1)
    ),
    "caffe2": lambda x: caffe2.upsample_nearest(x, 3),
    "odla": lambda x: odla.resize(
        x, odla.Interpolation.CUBIC, odla.CoordinateMode.HALF_PIXEL, 3, [*x.shape[:2], *grown(x)]
    ),
    "onnx_scales": lambda x: onnx.resize(x, scales=[1, 1, 0.7, 1.5], mode="linear", antialias=1),
    "onnx_crop": lambda x: onnx.resize(x, [0, -0.2, 0.9, 1], sizes=grown(x), axes=[2, 3], **CROP),
}


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


@pytest.mark.parametrize("name", CALLS)
def test_one_graph_serves_every_size(name, device):
    sizes = [(5, 7), (8, 6), (21, 33)]
    assert_one_graph_serves(
        CALLS[name], *[(random_tensor((2, 3, *s), device=device),) for s in sizes]
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: onnx.resize(x, scales=[1, 1, 0.7, 0.9]),
        lambda x: onnx.resize(x, sizes=[9, 9], axes=[2, 3], keep_aspect_ratio_policy="not_larger"),
    ],
    ids=["float32_product", "aspect_ratio"],
)
def test_sizes_that_need_another_graph_get_one(function, device):
    compiled = trace(function, dynamic=True)
    for size in [(7, 8), (10, 20), (30, 11)]:
        assert_trains_like_eager(compiled, function, random_tensor((2, 3, *size), device=device))


ARGUMENTS = {
    "resize": lambda x, n, s: resize(x, scale=(s, n), region=[(0, s), None], fill=s, cubic_a=-s),
    "paddle": lambda x, n, s: paddle.bilinear_interp(x, scale=[s, n], align_mode=n % 2),
    "ascend": lambda x, n, s: ascend.nearest_interp(x, scale=s),
    "caffe2": lambda x, n, s: caffe2.upsample_nearest(x, n),
    "odla": lambda x, n, s: odla.resize(x, n - 1, n, 4 * n - 1, [2, 3, 3 * n, 7]),
    "onnx": lambda x, n, s: onnx.resize(x, [0, 0, s, 1], [s, n], axes=[2, 3], **CROP),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_numbers_that_change_between_calls_are_not_frozen(name, device):
    # The second call makes them symbolic.
    compiled, x = trace(ARGUMENTS[name]), random_tensor((2, 3, 10, 5), device=device)
    for numbers in [(2, 1.5), (3, 0.7), (2, 1.3)]:
        assert_same_bits(compiled(x, *numbers), ARGUMENTS[name](x, *numbers))


def test_sizes_and_scales_may_come_from_tensors(device):
    def by_size(x, size):
        return paddle.bilinear_interp(x, out_size=size)

    def by_scale(x, scales):
        return onnx.resize(x, scales=scales)

    x = random_tensor((2, 3, 4, 5), device=device)
    assert_one_graph_serves(by_size, (x, torch.tensor([6, 7])), (x, torch.tensor([9, 2])))
    # The op takes its scales as constants, so reading them breaks the graph.
    compiled = torch.compile(by_scale, backend="aot_eager")
    for scale in (1.5, 0.7):
        assert_trains_like_eager(compiled, by_scale, x, torch.tensor([1, 1, 2, scale]))


@pytest.mark.parametrize("name", ["resize", "paddle", "caffe2", "onnx_crop"])
def test_export_keeps_sizes_dynamic(name, device):
    first, other = (random_tensor((2, 3, *size), device=device) for size in [(5, 7), (21, 8)])
    shapes = ((dict.fromkeys([2, 3], torch.export.Dim.DYNAMIC),),)
    program = torch.export.export(Call(CALLS[name]), (first.clone(),), dynamic_shapes=shapes)
    assert_same_bits(program.module()(other), CALLS[name](other))


TRACED_CALLS = CALLS | {
    "constant_size": lambda x: resize(x, (4, 9), filter="cubic"),
    # In float32, 100 * 0.29 would give 29.
    "float64_product": lambda x: resize(x, scale=(0.29, 0.7)),
    "scaled_region": lambda x: resize(x, scale=(1, 2), region=[(0.2, 0.7), None]),
    "out": lambda x: resize(x.detach(), out=x.new_zeros(2, 3, *grown(x))) * x.sum(),
    "size_in_a_tensor": lambda x: paddle.bilinear_interp(x, (x.new_ones(2) * x.size(3)).int()),
    "fractions_in_a_tensor": lambda x: paddle.interpolate(x, x.new_ones(2) * x.size(3) / 2),
    "aspect_ratio": lambda x: onnx.resize(
        x, sizes=[19, 19], axes=[2, 3], keep_aspect_ratio_policy="not_larger", mode="linear"
    ),
}


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no TorchScript")
@pytest.mark.parametrize("name", TRACED_CALLS)
def test_a_saved_jit_trace_follows_the_inputs_size(name, device):
    function, file = TRACED_CALLS[name], io.BytesIO()
    torch.jit.save(torch.jit.trace(function, random_tensor((2, 3, 5, 7), device=device)), file)
    traced = torch.jit.load(io.BytesIO(file.getvalue()))
    for size in [(5, 7), (100, 10), (10, 33)]:
        x = random_tensor((2, 3, *size), device=device)
        expected = function(x)
        assert_same_bits(traced(x), expected)
        assert_same_bits(*(input_gradient(f, x, expected) for f in (traced, function)))


def test_inductor_knows_when_a_scale_that_keeps_the_length_counts(device):
    def block(x):
        scales = [(1.05, 2.0), (1.05, 1.05)]
        return [paddle.interpolate(x, scale_factor=s, mode="bilinear") + 1 for s in scales]

    x = random_tensor((1, 16, 6, 7), layout="channels_last", device=device)
    torch.testing.assert_close(torch.compile(block, fullgraph=True)(x), block(x))


def test_inductor_writes_into_a_slice(device):
    def concatenate(small, large):
        buffer = large.new_empty(2, 6, *large.shape[2:])
        resize(small * 2, out=buffer[:, :3])
        buffer[:, 3:] = large
        return buffer

    inputs = random_tensor((2, 3, 4, 5), device=device), random_tensor((2, 3, 8, 9), device=device)
    assert_same_bits(torch.compile(concatenate, fullgraph=True)(*inputs), concatenate(*inputs))
