"""`compat.onnx.resize` on integers: exact, or refused."""

import pytest
import torch
from support.backends import on_each_backend
from support.checks import assert_same_bits
from support.compiling import trace
from support.models import Call
from support.oracles.onnx_oracle import by_reference, by_runtime
from support.tensors import random_tensor

from interp_ext.compat.onnx import resize

CROP = {"coordinate_transformation_mode": "tf_crop_and_resize"}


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
    expected = by_runtime(x, inputs, attributes)
    results = on_each_backend(device, lambda: resize(x, **inputs, **attributes))
    for actual in results.values():
        assert actual.dtype == dtype
        distances = (actual.cpu().long() - expected).abs()
        assert distances.max() <= furthest
        assert (distances > 0).float().mean() <= share


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32], ids=str)
def test_antialiased_integers_are_the_exact_value_rounded(dtype, mode, device):
    x = random_tensor((20, 21), torch.int8, device=device).to(dtype)
    inputs, attributes = {"sizes": [10, 42]}, {"mode": mode, "antialias": 1}
    exact = by_reference(x.double(), inputs, attributes)
    exact = exact.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    assert (resize(x, **inputs, **attributes).cpu() - exact).abs().max() <= 0.5 + 1e-9


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32], ids=str)
def test_integers_saturate(dtype, device):
    info = torch.iinfo(dtype)
    x = torch.tensor([info.min, info.min, info.max, info.max], dtype=dtype, device=device)
    y = resize(x, [-1 / 6, 1], sizes=[8], mode="cubic", extrapolation_value=-1e30, **CROP).tolist()
    assert y[:4] == [info.min] * 4
    assert min(y[5:]) > 0.99 * info.max


@pytest.mark.parametrize(("bits", "length"), [(15, 2000), (24, 2000), (31, 2000), (40, 9)])
def test_a_whole_result_is_never_one_short(bits, length, device):
    generator = torch.Generator().manual_seed(0)
    x = 3 * torch.randint(-(2**bits // 3), 2**bits // 3, (50, length), generator=generator)
    left, right = x[:, :-1], x[:, 1:]
    thirds = torch.stack([left, (2 * left + right) // 3, (left + 2 * right) // 3], dim=2)
    rules = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    x = x.to(device)
    for y in on_each_backend(
        device, lambda: resize(x, sizes=[50, 3 * length - 2], **rules)
    ).values():
        assert_same_bits(y[:, :-1], thirds.flatten(1))


@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("value", [2**40, 77 - 2**40])
def test_the_largest_integers_that_are_filtered_stay_exact(value, mode, antialias, device):
    x = torch.full((7, 40, 41), value, device=device)
    options = {"sizes": [9, 23, 59], "mode": mode, "antialias": antialias}
    for y in on_each_backend(device, lambda: resize(x, **options)).values():
        assert y.unique().tolist() == [value]


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(
    ("value", "dtype"),
    [(2**40 + 1, torch.int64), (-(2**63), torch.int64), (2**64 - 1, torch.uint64)],
    ids=str,
)
def test_larger_integers_are_copied_or_refused(value, dtype, mode, device):
    x = torch.tensor([[0, value, 1]], dtype=dtype, device=device)
    assert resize(x, scales=[1, 2]).tolist() == [[0, 0, value, value, 1, 1]]
    for same in [{"sizes": [1, 3]}, {"scales": [1, 1.1], "roi": [0, 0, 1, 1], **CROP}]:
        assert_same_bits(resize(x, mode=mode, **same), x)
    for changed in [{"sizes": [1, 4]}, {"sizes": [1, 3], "roi": [0, 0, 1, 0.5], **CROP}]:
        with pytest.raises(ValueError, match=r"2\^40"):
            resize(x, mode=mode, **changed)


def doubled(x):
    return resize(x, scales=[2], axes=[-1], mode="linear")


@pytest.mark.parametrize(
    "transform",
    [
        lambda x: trace(doubled, dynamic=True),
        lambda x: torch.export.export(Call(doubled), (x,)).module(),
        lambda x: torch.func.vmap(doubled),
    ],
    ids=["compile", "export", "vmap"],
)
def test_larger_integers_are_refused_in_a_graph_too(transform, device):
    x = torch.tensor([[0, 8], [4, -4]], device=device)
    function = transform(x)
    assert function(x).tolist() == [[0, 2, 6, 8], [4, 2, -2, -4]]
    with pytest.raises(ValueError, match=r"2\^40"):
        function(x << 50)


def test_int64_exports_to_onnx():
    pytest.importorskip("onnxscript")
    x = torch.tensor([[0, 8], [4, -4]])
    (y,) = torch.onnx.export(Call(doubled).eval(), (x,), verbose=False)(x)
    assert_same_bits(y, doubled(x))


def test_a_compiled_copy_keeps_every_bit(device):
    x = torch.tensor([2**62 + 1, 0, 3], device=device)
    assert_same_bits(trace(lambda x: resize(x, scales=[1], mode="cubic"), dynamic=True)(x), x)


@pytest.mark.parametrize(("batch", "place"), [(0, "cpu"), (2, "meta")])
def test_integers_without_data(batch, place):
    assert doubled(torch.zeros(batch, 3, dtype=torch.int64, device=place)).shape == (batch, 6)
