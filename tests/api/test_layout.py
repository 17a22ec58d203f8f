"""Output shapes and strides are torch's, for empty tensors too."""

import pytest
import torch
import torch.nn.functional as F
from support.cases import METHODS, Case
from support.checks import check_case_gradient, resizer
from support.kernels import on_each_instruction_set, thread_count
from support.tensors import LAYOUTS, random_tensor
from torch._subclasses import FakeTensorMode

from interp_ext import interpolate

MODES_BY_RANK = {
    3: ("nearest", "nearest-exact", "area", "linear"),
    4: ("nearest", "nearest-exact", "area", "bilinear", "bicubic"),
    5: ("nearest", "nearest-exact", "area", "trilinear"),
}
SHAPES = (
    *((2, 3, 4), (1, 5, 1), (2, 3, 4, 5), (1, 5, 4, 3), (2, 1, 4, 5), (2, 5, 1, 1), (1, 3, 1, 4)),
    *((2, 3, 4, 5, 2), (1, 5, 1, 1, 1), (2, 1, 3, 4, 5)),
)


def assert_same_layout(actual, expected, label=None):
    def layout(tensor):
        # The stride of a dimension of length 1 means nothing.
        strides = [stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True) if n > 1]
        return tensor.shape, tensor.dtype, strides

    assert layout(actual) == layout(expected), label


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_strides_are_torchs(shape, layout, device):
    x = random_tensor(shape, layout=layout, device=device)
    for mode in MODES_BY_RANK[len(shape)]:
        for size in (7, 1, shape[2:]):
            expected = F.interpolate(x, size=size, mode=mode)
            assert_same_layout(interpolate(x, size=size, mode=mode), expected, (mode, size))


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8], ids=str)
@pytest.mark.parametrize(
    ("mode", "antialias"),
    [("nearest", False), ("bilinear", False), ("bilinear", True), ("bicubic", True)],
)
@pytest.mark.torch_internals
def test_decoded_images_get_torchs_strides(mode, antialias, dtype):
    # The first two look alike. torch tells them apart by the batch stride, on uint8 until 2.15.
    pixels = random_tensor((6, 7, 3), dtype)
    planes = pixels.permute(2, 0, 1)
    arguments = {"size": (4, 9), "mode": mode, "antialias": antialias}
    for x in (
        planes[None],
        pixels[None].permute(0, 3, 1, 2),
        planes[None, :2, 1:, 2:],
        planes[None].mT,
        planes.contiguous()[None],
    ):
        expected = F.interpolate(x, **arguments)
        assert_same_layout(interpolate(x, **arguments), expected)
        with FakeTensorMode() as fake:
            assert_same_layout(interpolate(fake.from_tensor(x), **arguments), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 3, 4, 5), (2, 3, 4, 5, 2)], ids=str)
def test_meta_tensors_get_the_layout_of_real_ones(shape, layout):
    x = random_tensor(shape, layout=layout)
    meta = torch.empty_strided(x.shape, x.stride(), device="meta")
    for mode in MODES_BY_RANK[len(shape)]:
        output = interpolate(meta, size=7, mode=mode)
        assert output.is_meta
        assert_same_layout(output, interpolate(x, size=7, mode=mode), mode)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("lengths", [(4,), (4, 5), (4, 5, 6)], ids=str)
def test_empty_batch(lengths, method, device):
    case = Case((0, 3, *lengths), (1.5,) * len(lengths), method)
    x = torch.empty(case.shape, device=device, requires_grad=True)
    output = resizer(case)(x)
    assert output.shape == case.output_shape
    assert torch.autograd.grad(output.sum(), x)[0].shape == case.shape
    assert resizer(case)(x.detach().to(torch.uint8)).shape == case.output_shape


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((2, 3, 4), 0),
        ((2, 3, 4, 5), (0, 2)),
        ((2, 3, 4, 5, 6), 0),
        ((2, 0, 4), 3),
        ((2, 0, 4, 5), 3),
    ],
    ids=str,
)
def test_area_accepts_the_empty_results_that_torch_does(shape, size, device):
    x = torch.zeros(shape, device=device)
    expected = F.interpolate(x, size=size, mode="area")
    assert interpolate(x, size=size, mode="area").shape == expected.shape


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize("channels", [9, 16, 37])
@pytest.mark.parametrize("length", [5, 64, 203])
def test_nearest_transposes_every_element_size(length, channels, dtype):
    x = (random_tensor((2, 70, channels)) * 250).to(dtype).mT
    expected = interpolate(x.contiguous(), length)
    for actual in on_each_instruction_set("cpu", lambda: interpolate(x, length)).values():
        assert torch.equal(actual, expected)


def test_nearest_repeats_long_interleaved_rows():
    x = random_tensor((2, 300, 5, 30), layout="channels_last")
    expected = interpolate(x.contiguous(), (11, 61))
    for actual in on_each_instruction_set("cpu", lambda: interpolate(x, (11, 61))).values():
        assert torch.equal(actual, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "cropped"])
@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ((2, 3, 90_001), (2503,)),
        ((3, 21, 61, 70), (7, 9)),
        ((2, 5, 23, 20, 41), (4, 20, 3)),
        ((1, 2, 300, 400), (1, 1)),
        ((1, 2, 30, 9, 11), (4, 9, 11)),
        ((2, 40, 19, 23), (0.9, 0.3)),
    ],
)
def test_the_sparse_gradient_of_nearest(shape, target, layout, dtype):
    for method, threads in (("nearest", 1), ("nearest_exact", 5)):
        with thread_count(threads):
            check_case_gradient(Case(shape, target, method, dtype, layout), "cpu")
