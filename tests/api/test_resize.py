"""`resize` against exact fractions, by the kernels and by ordinary torch operations."""

import enum
import itertools
import math

import numpy as np
import pytest
import torch
import torch.autograd.forward_ad as forward_ad
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from support.backends import assert_rounds, check_against, on_each_backend
from support.checks import assert_matches, assert_same_bits, input_gradient
from support.oracles import exact
from support.tensors import LAYOUTS, random_tensor

from interp_ext import compat, interpolate, resize

FILTERS = ("nearest", "linear", "cubic", "lanczos", "area")
DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.uint8)

RULES = [
    *(
        {"filter": "nearest", "coordinates": coordinates, "rounding": rounding}
        for coordinates, rounding in itertools.product(exact.COORDINATES, exact.ROUNDINGS)
    ),
    *(
        {"filter": filter, "coordinates": coordinates, "antialias": antialias, "border": border}
        for filter, coordinates in itertools.product(FILTERS[1:4], exact.COORDINATES)
        for antialias, border in itertools.product((False, True), ("clamp", "drop"))
    ),
    *(
        {"filter": "area", "coordinates": coordinates, "border": border}
        for coordinates, border in itertools.product(exact.COORDINATES[:2], ("clamp", "drop"))
    ),
    *({"filter": "cubic", "cubic_a": a} for a in (-0.5, -2.0, 0.25)),
]


def check(x, size, dims, scale=None, **options):
    target = {"scale": scale} if scale else {"size": size}
    check_against(
        lambda x: resize(x, **target, dims=dims, **options),
        lambda x: exact.resize(x, size, dims, scale, **options),
        x,
    )


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: "-".join(map(str, rule.values())))
def test_every_rule(rule, device):
    x = random_tensor((14, 6, 3), torch.float64, device=device)
    check(x, [5, 21], [0, 1], **rule)
    check(x, [1, 6], [0, 1], **rule)
    check(x, [5, 6], [0, 1], scale=[0.375, 1.125], **rule)
    check(x, [9, 8], [0, 1], region=[(0.125, 1.25), (0.75, -0.25)], fill=0.5, **rule)


@st.composite
def calls(draw):
    rank = draw(st.integers(1, 5))
    length = st.integers(1, {1: 200, 2: 50, 3: 18, 4: 7, 5: 5}[rank])
    dims = draw(st.permutations(range(rank)))[: draw(st.integers(1, rank))]
    # In 64ths, which floats hold exactly: a tie is then a tie in the fractions too.
    end = st.integers(-24, 88).map(lambda n: n / 64)
    regions = st.tuples(*[st.none() | st.tuples(end, end) for _ in dims])
    options = draw(st.sampled_from(FILTERS).flatmap(rules_with))
    options = options | {"region": draw(st.none() | regions), "fill": 1.0}
    layout = draw(st.sampled_from(LAYOUTS if rank > 2 else ("contiguous", "every_other")))
    tensor = [draw(length) for _ in range(rank)], draw(st.sampled_from(DTYPES)), layout
    return tensor, [draw(length) for _ in dims], dims, options


def rules_with(filter):
    return st.sampled_from([rule for rule in RULES if rule["filter"] == filter])


@given(call=calls())
def test_any_call(call, device):
    tensor, size, dims, options = call
    x = random_tensor(*tensor, device=device)
    assume(x.is_floating_point() or not options.get("antialias"))
    check(x, size, dims, **options)


@pytest.mark.parametrize(
    ("filter", "mode"), [("linear", "bilinear"), ("cubic", "bicubic"), ("lanczos", "lanczos")]
)
def test_antialiased_bytes_are_those_of_interpolate(filter, mode, device):
    image = random_tensor((37, 50, 3), torch.uint8, device=device)
    expected = interpolate(image.movedim(2, 0)[None], (61, 13), mode=mode, antialias=True)
    rules = {"filter": filter, "antialias": True, "cubic_a": -0.5, "border": "drop"}
    results = on_each_backend(device, lambda: resize(image, (61, 13), dims=(0, 1), **rules))
    for actual in results.values():
        assert_same_bits(actual, expected[0].movedim(0, 2))


def test_antialiased_bytes_in_a_region_are_rounded_after_each_axis(device):
    x = random_tensor((37, 50), torch.uint8, device=device)
    options = {"antialias": True, "region": [(1.25, 0.25), (-0.125, 0.75)], "fill": 7}
    expected = exact.resize(x, (11, 13), (0, 1), **options)
    for actual in on_each_backend(device, lambda: resize(x, (11, 13), **options)).values():
        assert (actual.cpu() - expected).abs().max() <= 1


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("filter", FILTERS)
def test_more_than_three_axes_are_rounded_once(filter, dtype, device):
    x = random_tensor((3, 4, 2, 5, 3, 2, 4), dtype, device=device)
    check(x, [5, 3, 3, 2, 4, 3, 3], range(7), filter=filter)


def test_area_weights_by_overlap(device):
    x = torch.tensor([0.0, 9.0, 0.0], device=device)
    assert resize(x, 2, filter="area").tolist() == [3, 3]


@pytest.mark.parametrize(
    ("ours", "torchs"),
    [
        ({}, {"mode": "bilinear"}),
        ({"coordinates": "align_corners"}, {"mode": "bilinear", "align_corners": True}),
        ({"filter": "nearest"}, {"mode": "nearest-exact"}),
        (
            {"filter": "cubic", "antialias": True, "cubic_a": -0.5, "border": "drop"},
            {"mode": "bicubic", "antialias": True},
        ),
    ],
)
def test_torchs_modes_can_be_spelled_out(ours, torchs, device):
    x = random_tensor((2, 3, 13, 9), torch.float64, device=device)
    assert_matches(resize(x, (5, 20), **ours), F.interpolate(x, (5, 20), **torchs))


@pytest.mark.parametrize(
    ("arguments", "shape"),
    [
        ({"size": (2, 3)}, (4, 2, 3)),
        ({"size": [7]}, (4, 5, 7)),
        ({"size": 7, "dims": -1}, (4, 5, 7)),
        ({"size": 7, "dims": (0, -2)}, (7, 7, 10)),
        ({"size": torch.tensor([2, 3]), "dims": (1, 0)}, (3, 2, 10)),
        ({"size": [torch.tensor(2)], "dims": 0}, (2, 5, 10)),
        ({"scale": (2,)}, (4, 5, 20)),
        ({"scale": (2, 0.75)}, (4, 10, 7)),
        ({"scale": 1.5, "dims": (0, 1)}, (6, 7, 10)),
        ({"scale": [2], "region": [(0.2, 0.7)]}, (4, 5, 10)),
    ],
    ids=str,
)
def test_output_shape(arguments, shape, device):
    assert resize(torch.zeros(4, 5, 10, device=device), **arguments).shape == shape


@pytest.mark.parametrize("number", [2, torch.tensor(2), np.int64(2), np.array(2)], ids=repr)
@pytest.mark.parametrize("name", ["size", "scale"])
def test_a_single_number_needs_dims_unless_the_input_is_1d(name, number):
    both_spellings = rf"{name}=2(\.0)?, dims=\(-2, -1\).* {name}=\(2(\.0)?, 2(\.0)?\)"
    for shape in [(1, 8), (1, 3, 8, 8)]:
        with pytest.raises(ValueError, match=both_spellings):
            resize(torch.zeros(shape), **{name: number})
    assert resize(torch.zeros(8), **{name: number}).shape == (2 if name == "size" else 16,)


@pytest.mark.parametrize(
    ("filter", "names"),
    [
        ("nearest", ["nearest-exact", "nearest_exact"]),
        ("linear", ["bilinear", "trilinear", "triangle"]),
        ("cubic", ["bicubic", "tricubic"]),
        ("lanczos", ["lanczos3"]),
    ],
)
def test_filters_have_their_other_usual_names(filter, names, device):
    x = random_tensor((2, 7, 9), device=device)
    for name in names:
        assert_same_bits(resize(x, (4, 4), filter=name), resize(x, (4, 4), filter=filter))


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        *((name, "filter='area'") for name in ("box", "inter-area", "INTER_AREA")),
        *((name, "filter='lanczos', with three lobes") for name in ("lanczos5", "INTER_LANCZOS4")),
        ("catmull-rom", "filter='cubic', cubic_a=-0.5"),
        ("Bicubic", "filter='cubic'"),
        (enum.IntEnum("Resampling", ["BILINEAR"]).BILINEAR, "filter='linear'"),
        *((name, r"\['nearest', 'linear', 'cubic', 'lanczos', 'area'\]") for name in (None, [1])),
    ],
    ids=str,
)
def test_an_unknown_filter_is_answered_with_the_right_spelling(name, spelling):
    with pytest.raises(ValueError, match=spelling):
        resize(torch.zeros(7, 9), (4, 4), filter=name)


def test_an_empty_batch(device):
    x = torch.zeros(0, 4, 5, device=device)
    assert resize(x, out=x.new_empty(0, 2, 3)).shape == resize(x, (2, 3)).shape == (0, 2, 3)
    assert input_gradient(lambda x: resize(x, (2, 3)), x, x.new_empty(0, 2, 3)).shape == x.shape


def test_a_whole_pixel_region_is_a_crop_and_backwards_a_flip(device):
    x = random_tensor((10, 20), device=device)
    cropped = resize(x, scale=(1, 1), filter="nearest", region=[(0.2, 0.7), (1, 0)])
    assert_same_bits(cropped, x[2:7].flip(1))


@pytest.mark.parametrize("coordinates", ["half_pixel", *exact.CORNERS])
def test_a_region_inside_the_input_is_never_filled(coordinates, device):
    for length, outputs, tenths in itertools.product((7, 10, 23), (2, 6, 13), range(10)):
        ones = torch.ones(length, device=device)
        for region in [(tenths / 10, 1.0), (1.0, tenths / 10), (tenths / 10, 0.0)]:
            assert resize(ones, outputs, coordinates=coordinates, region=[region]).min() > 0.99


@pytest.mark.parametrize(
    "dtype",
    [torch.bool, torch.int8, torch.uint16, torch.int64, torch.complex64, torch.float8_e5m2],
    ids=str,
)
def test_nearest_takes_any_dtype_in_a_region(dtype, device):
    x = torch.tensor([0, 1, 0, 0], device=device).to(dtype)
    expected = torch.tensor([0, 0, 1, 0, 1, 1]).to(dtype)
    results = on_each_backend(
        device, lambda: resize(x, 6, filter="nearest", region=[(1, -0.5)], fill=1)
    )
    for actual in results.values():
        assert_same_bits(actual, expected)


def test_non_finite_values_stay_in_their_place(device):
    x = torch.tensor([1.0, 1.0, 1.0, math.inf], device=device)

    def crop(x):
        return resize(x, 3, region=[(-0.5, 1.0)], fill=math.nan)

    gradient = crop(torch.ones_like(x))
    for actual in on_each_backend(device, lambda: crop(x)).values():
        assert actual[0].isnan()
        assert actual[1:].tolist() == [1, math.inf]
    for actual in on_each_backend(device, lambda: input_gradient(crop, x, gradient)).values():
        assert actual.tolist() == [0.5] * 4


def test_every_derivative_leaves_the_fill_out(device):
    def crop(x):
        return resize(x, (4, 5), filter="cubic", region=[(-0.3, 0.8), (1.2, 0.1)], fill=7.0)

    x = random_tensor((3, 4), torch.float64, device=device).requires_grad_()
    assert torch.autograd.gradcheck(crop, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(crop, x, check_fwd_over_rev=True)


def test_a_subclass_stays_one(device):
    class Image(torch.Tensor):
        pass

    image = torch.zeros(1, 3, 4, device=device).as_subclass(Image)
    assert type(resize(image, (2, 2))) is type(compat.caffe2.upsample_nearest(image)) is Image


def test_fx_records_one_call(device):
    traced = torch.fx.symbolic_trace(lambda x: resize(x, scale=(2, 1.5), filter="cubic"))
    assert [node.target for node in traced.graph.nodes if node.op == "call_function"] == [resize]
    x = random_tensor((3, 4), device=device)
    assert_same_bits(traced(x), resize(x, scale=(2, 1.5), filter="cubic"))


@pytest.mark.parametrize("key", ["MPS", "XPU", "PrivateUse1"])
def test_devices_without_kernels_have_a_route(key):
    for operator in ("interp_ext::resize", "interp_ext::resize_into"):
        assert torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator, key)


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if "expanded" not in layout])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8], ids=str)
@pytest.mark.parametrize(
    "options", [{"filter": "nearest"}, {"region": [(0.9, -0.2), (0, 1.1)]}, {}]
)
def test_out_is_written_and_nothing_around_it(options, dtype, layout, device):
    x = random_tensor((2, 5, 7, 9), dtype, device=device)

    def write():
        out = random_tensor((2, 5, 12, 21), dtype, layout, device)
        memory = torch.empty(0, dtype=dtype, device=device).set_(out.untyped_storage())
        before, original = memory.clone(), out.clone()
        assert resize(x, dims=(2, 3), out=out, **options) is out
        written = out.clone()
        out.copy_(original)
        assert_same_bits(memory, before)
        return written

    model = exact.resize(x, (12, 21), (2, 3), **options)
    for name, actual in on_each_backend(device, write).items():
        if dtype == torch.uint8:
            assert_rounds(actual, model, label=name)
        else:
            assert_matches(actual, model, label=name)


def test_out_fills_a_concatenation_buffer(device):
    parts = [random_tensor((2, 3, n, n), device=device, seed=n) for n in (3, 8, 11)]
    buffer = torch.empty(2, 9, 8, 8, device=device)
    for part, place in zip(parts, buffer.split(3, dim=1), strict=True):
        resize(part, (8, 8), out=place)
    assert_matches(buffer, torch.cat([resize(part, (8, 8)) for part in parts], dim=1))


def test_out_may_overlap_the_input(device):
    buffer = random_tensor((40, 40), device=device)
    expected = resize(buffer[:20, :20], (40, 40))
    assert_same_bits(resize(buffer[:20, :20], out=buffer), expected)


def test_out_may_be_a_lazy_conjugate(device):
    x = random_tensor((3,), torch.complex64, device=device)
    for source, out in [(x.conj(), x.new_empty(6)), (x, x.new_empty(6).conj())]:
        assert torch.equal(resize(source, filter="nearest", out=out), source.repeat_interleave(2))


def test_out_takes_no_gradient(device):
    x, out = torch.ones(3, device=device, requires_grad=True), torch.zeros(5, device=device)
    with pytest.raises(RuntimeError, match="out="):
        resize(x, out=out)
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="out="):
        resize(forward_ad.make_dual(x.detach(), x.detach()), out=out)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert resize(x, out=out.zero_()).tolist() == [1] * 5


def test_out_under_function_transforms(device):
    def padded(x):
        buffer = x.new_zeros(7, 6)
        resize(x, out=buffer[1:])
        return buffer

    batch = random_tensor((2, 3, 4), device=device)
    expected = torch.stack([padded(x) for x in batch])
    mapped = torch.func.vmap(padded)
    assert_matches(mapped(batch), expected)
    assert_matches(torch.compile(mapped, backend="aot_eager", fullgraph=True)(batch), expected)
    assert_matches(torch.func.functionalize(padded)(batch[0]), expected[0])
    for out in (batch.new_empty(2, 5, 6), batch.new_empty(2, 1, 6).double()):
        with pytest.raises(RuntimeError, match="out must"):
            torch.func.vmap(lambda x, out: resize(x, (1, 6), out=out))(batch, out)


def test_autograd_sees_that_out_was_overwritten(device):
    weight, out = torch.ones(5, device=device, requires_grad=True), torch.zeros(5, device=device)
    loss = (weight * out).sum()
    resize(torch.ones(3, device=device), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_opcheck_with_a_region(device):
    x = random_tensor((2, 4, 5), device=device)
    call, options = ([1, 2], [6, 3]), {"region": [0.0, 1.5, 1.0, 0.0], "fill": 2.0}
    operators = torch.ops.interp_ext
    for operator, tensors in [
        (operators.resize, [x.clone().requires_grad_()]),
        (operators.resize_into, [x.new_zeros(2, 6, 3), x]),
    ]:
        report = torch.library.opcheck(operator, (*tensors, *call), options)
        assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ({"input": [1.0]}, "input"),
        ({"input": torch.zeros(())}, "input"),
        ({"antialias": torch.ones(2)}, "antialias"),
        ({"input": torch.zeros(4, 5).to_sparse()}, "input"),
        ({"input": torch.zeros(4, 5, dtype=torch.int32)}, "nearest"),
        ({"size": None}, "size"),
        ({"scale": (2, 2)}, "scale"),
        *(({"size": size}, "size") for size in [(), (2, 2, 2), (0, 2), (2.0, 2), "22", (True, 2)]),
        ({"size": (2**62, 2**62)}, "size"),
        ({"size": (2**64, 2)}, "size"),
        *(({"size": None, "scale": s}, "scale") for s in [0, (0, 1), (math.nan, 1), (0.1, 1)]),
        *(({"dims": dims}, "dims") for dims in [(), (0, 0), (1, -1), (0, 2), (0.0, 1)]),
        ({"dims": (0,)}, "size"),
        *(({name: "sharp"}, name) for name in ("filter", "coordinates", "rounding", "border")),
        *(({name: "1"}, name) for name in ("antialias", "cubic_a", "fill")),
        ({"cubic_a": math.nan}, "cubic_a"),
        ({"filter": "nearest", "antialias": True}, "antialias"),
        ({"filter": "area", "coordinates": "align_corners"}, "coordinates"),
        *(({"region": r}, "region") for r in [(0, 1), [(0, 1)], [None, (0, math.inf)], 1]),
        ({"size": None, "scale": (2, 2), "region": [None, (0, math.nan)]}, "region"),
        *(
            ({"input": torch.zeros(4, 5).byte(), "region": [None, (0, 2)], "fill": fill}, "fill")
            for fill in (-1, 256, 0.5, math.nan)
        ),
        ({"out": [0]}, "out"),
        *(({"out": torch.zeros(shape)}, "out") for shape in [(2, 4), (2, 3, 1), (6,)]),
        ({"out": torch.zeros(2, 3).double()}, "out"),
        ({"out": torch.zeros(2, 3, device="meta")}, "out"),
        ({"out": torch.zeros(3).expand(2, 3)}, "out"),
    ],
)
def test_bad_arguments_are_named(arguments, word):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=word):
        resize(**{"input": torch.zeros(4, 5), "size": (2, 3)} | arguments)
