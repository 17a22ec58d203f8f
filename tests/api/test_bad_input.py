"""Bad calls raise at once, with torch's exception type where torch has one."""

import math
import random

import pytest
import torch
import torch.nn.functional as F

from interp_ext import interpolate

IMAGE = (1, 2, 4, 5)

# (input shape, keywords). Where a call has two faults, torch's order of checks sets the type.
REFUSED_BY_TORCH = [
    *((IMAGE, {"size": 3, "mode": m, "align_corners": False}) for m in ("nearest", "area")),
    (IMAGE, {"size": 3, "mode": "nearest-exact", "align_corners": True}),
    (IMAGE, {}),
    (IMAGE, {"size": 3, "scale_factor": 2}),
    (IMAGE, {"size": 3, "recompute_scale_factor": True}),
    *((IMAGE, {"size": size}) for size in ((), (3,), (3, 3, 3), (3.0, 3), (3, None), (3.0,))),
    *((IMAGE, {"size": size}) for size in (3.0, True, "3", 0, -1, (3, 0), (-2, -2))),
    *((IMAGE, {"size": size, "mode": "bilinear"}) for size in (0, (3, -1))),
    (IMAGE, {"size": -1, "mode": "area"}),
    *((IMAGE, {"scale_factor": scale}) for scale in ((2,), (2, 2, 2), "2", (2, None))),
    (IMAGE, {"scale_factor": torch.tensor([2.0, 2.0])}),
    *(
        (IMAGE, {"scale_factor": scale, "mode": mode, "recompute_scale_factor": recompute})
        for scale in (0.0, -1.0, 0.01, math.nan, math.inf, -math.inf)
        for mode, recompute in (("nearest", None), ("bicubic", None), ("bilinear", True))
    ),
    *((IMAGE, {"scale_factor": scale, "mode": "area"}) for scale in (-1.0, math.nan, math.inf)),
    (IMAGE, {"scale_factor": 1e300}),
    (IMAGE, {"size": 3, "mode": "bilinear", "align_corners": 1}),
    *((IMAGE, {"size": 3, "mode": m, "antialias": True}) for m in ("nearest", "area", "sharp")),
    *((IMAGE, {"size": 3, "mode": mode}) for mode in ("sharp", None, "linear", "trilinear")),
    *((IMAGE, {"size": 3, "mode": mode}) for mode in ("cubic", "tricubic")),
    (IMAGE, {"size": 0, "mode": "sharp"}),
    (IMAGE, {"size": (3,), "mode": "sharp"}),
    *(((1, 2, 4), {"size": 3, "mode": mode}) for mode in ("bilinear", "bicubic", "trilinear")),
    *(((1, 2, 3, 4, 5), {"size": 3, "mode": mode}) for mode in ("linear", "bilinear", "bicubic")),
    *((shape, {"size": 3}) for shape in ((), (4,), (4, 5), (1, 1, 2, 2, 2, 2))),
    ((4, 5), {"size": (3, 3)}),
    *(
        (shape, {"size": 3, "mode": mode})
        for shape in ((1, 0, 4, 5), (1, 2, 0, 5), (0, 2, 4, 0))
        for mode in ("nearest", "bilinear")
    ),
    ((1, 2, 0, 5), {"size": 3, "mode": "area"}),
    # Too many elements to count, and too many to allocate. A table this long would never finish.
    *((IMAGE, {"size": size, "mode": "bicubic"}) for size in (2**40, (2**62, 4), (1, 2**55))),
    (IMAGE, {"size": (2**55, 1)}),
    (IMAGE, {"scale_factor": 1e8, "mode": "bilinear"}),
]


@pytest.mark.parametrize(("shape", "arguments"), REFUSED_BY_TORCH, ids=str)
def test_the_exception_type_is_torchs(shape, arguments, device):
    x = torch.zeros(shape, device=device)
    with pytest.raises(Exception) as theirs:  # noqa: B017  (Its type is the expectation.)
        F.interpolate(x, **arguments)
    with pytest.raises(theirs.type) as ours:
        interpolate(x, **arguments)
    # NotImplementedError would pass for RuntimeError, its base.
    assert ours.type is theirs.type
    assert "INTERNAL ASSERT" not in str(ours.value)


@pytest.mark.parametrize("arguments", [{}, {"antialias": True, "align_corners": True}], ids=str)
def test_lanczos_needs_antialias_and_refuses_align_corners(arguments, device):
    with pytest.raises(ValueError, match="antialias|align_corners"):
        interpolate(torch.zeros(IMAGE, device=device), size=3, mode="lanczos", **arguments)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "area"])
@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int8, torch.int64, torch.complex64, torch.float8_e5m2], ids=str
)
def test_filters_refuse_other_dtypes(dtype, mode, device):
    with pytest.raises(NotImplementedError):
        interpolate(torch.zeros(IMAGE, dtype=dtype, device=device), size=3, mode=mode)


@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse, torch.Tensor.to_mkldnn])
def test_tensors_without_strides_are_refused(convert):
    if convert is torch.Tensor.to_mkldnn and not torch.backends.mkldnn.is_available():
        pytest.skip("torch was built without MKLDNN")
    with pytest.raises(RuntimeError):
        interpolate(convert(torch.ones(IMAGE)), size=3)


@pytest.mark.parametrize(
    ("size", "error"),
    [
        (torch.tensor([3, 3, 3]), ValueError),
        (torch.tensor([3.0, 3.0]), TypeError),
        (torch.tensor([[3, 3]]), TypeError),
        (torch.tensor([3, 0]), RuntimeError),
        (2**64, (TypeError, ValueError, RuntimeError, OverflowError)),
    ],
    ids=str,
)
def test_sizes_that_only_we_look_into(size, error, device):
    with pytest.raises(error):
        interpolate(torch.zeros(IMAGE, device=device), size=size)


# Each replaces part of a good call, and is followed by a word that the message must have.
BAD_OPERATOR_ARGUMENTS = [
    ({"dims": [], "size": []}, "dim"),
    ({"dims": [2, 2]}, "dim"),
    ({"dims": [3, -1]}, "dim"),
    ({"dims": [2, 4]}, "(?i)dim"),
    ({"dims": [-5, 3]}, "(?i)dim"),
    ({"size": [3]}, "size"),
    ({"size": [3, 3, 3]}, "size"),
    ({"size": [3, 0]}, "size"),
    ({"size": [-3, 3]}, "size"),
    ({"size": [2**40, 2**40]}, "(?i)overflow|size"),
    ({"size": [1, 2**55]}, "(?i)alloc|size|memory"),
    *(({"scale": s}, "scale") for s in ([2.0], [2.0] * 3, [2.0, 0.0], [-1.0, 2.0])),
    *(({"scale": [2.0, s]}, "scale") for s in (math.nan, math.inf)),
    *(({"region": r}, "region") for r in ([0.0, 1.0], [0.0, 1.0, 0.0, math.nan], [1e300] * 4)),
    ({"region": [0.0, 1e6, 0.0, 1.0], "antialias": True}, "region"),
    ({"region": [0.0, 0.5, 0.0, 1.0], "filter": "pool"}, "region"),
    ({"filter": "sharp"}, "filter"),
    ({"coordinates": ""}, "coordinates"),
    ({"border": "wrap"}, "border"),
    ({"arithmetic": "fast"}, "arithmetic"),
    *(({"filter": "cubic", "cubic_a": a}, "cubic_a") for a in (math.nan, math.inf)),
]
OPERATOR_ERRORS = (RuntimeError, ValueError, IndexError)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize(("arguments", "word"), BAD_OPERATOR_ARGUMENTS, ids=str)
def test_the_operator_checks_its_own_arguments(arguments, word, adjoint, device):
    call = {"dims": [2, 3], "size": [3, 7], "adjoint": adjoint} | arguments
    with pytest.raises(OPERATOR_ERRORS, match=word):
        torch.ops.interp_ext.resize(torch.zeros(IMAGE, device=device), **call)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)], ids=str)
def test_the_operator_refuses_an_axis_with_nothing_to_read(shape, device):
    with pytest.raises(OPERATOR_ERRORS):
        torch.ops.interp_ext.resize(torch.zeros(shape, device=device), [-1], [3])


@pytest.mark.parametrize("filter", ["nearest_floor", "linear"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.bool], ids=str)
def test_the_adjoint_refuses_integers(dtype, filter, device):
    x = torch.zeros(IMAGE, dtype=dtype, device=device)
    with pytest.raises(OPERATOR_ERRORS):
        torch.ops.interp_ext.resize(x, [3], [2], filter=filter, adjoint=True)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("arithmetic", ["torch", "exact"])
@pytest.mark.parametrize("border", ["clamp", "drop"])
@pytest.mark.parametrize("filter", ["nearest_floor", "linear", "cubic", "lanczos"])
def test_the_operator_survives_scales_at_odds_with_the_size(
    filter, border, arithmetic, adjoint, device
):
    """Positions far outside the input may be refused, but must give no garbage."""
    x = torch.ones(2, 3, 40, device=device)
    rule = {"filter": filter, "border": border, "arithmetic": arithmetic, "adjoint": adjoint}
    for scale in (5e-324, 1e-300, 1e-30, 1e-9, 0.01, 1e9, 1e300):
        for antialias in (False, True):
            try:
                output = torch.ops.interp_ext.resize(
                    x, [2], [50], [scale], antialias=antialias, **rule
                )
            except OPERATOR_ERRORS as error:
                assert "scale" in str(error)
            else:
                assert output.shape == (2, 3, 50)
                assert output.isfinite().all(), (scale, antialias)


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8], ids=str)
@pytest.mark.parametrize(
    "arithmetic", ["exact", "torch", "float32_product", "float32_step", "float32_quotient"]
)
def test_the_operator_survives_any_mix_of_extreme_rules(arithmetic, dtype, device):
    pick = random.Random(0).choice
    ends = [-(2.0**20), -200.0, -1e-300, 0.0, 1e-30, 0.5, 0.5 + 1e-15, 1.0, 3.0, 2.0**20]
    scales = [2.0**-62, 1e-9, 0.3, 1.0, 1.01, 1e9, 2.0**62]
    for _ in range(400):
        x = torch.ones(2, pick([1, 2, 9]), pick([1, 3, 40]), dtype=dtype, device=device)
        size = [pick([1, 2, 9]), pick([1, 3, 70])]
        arguments = {
            "scale": pick([None, [pick(scales), pick(scales)]]),
            "region": pick([None, [pick(ends) for _ in range(4)]]),
            "filter": pick(
                ["nearest_ceil", "nearest_half_up", "linear", "cubic", "lanczos", "area"]
            ),
            "coordinates": pick(["half_pixel_symmetric", "half_pixel_input", "corners_or_centre"]),
            "antialias": pick([False, True]),
            "cubic_a": pick([-16.0, -0.5]),
            "border": pick(["clamp", "drop"]),
            "adjoint": pick([False, dtype.is_floating_point]),
        }
        try:
            output = torch.ops.interp_ext.resize(
                x, [1, 2], size, arithmetic=arithmetic, **arguments
            )
        except OPERATOR_ERRORS as error:
            assert "scale" in str(error) or "region" in str(error)
        else:
            assert output.shape == (2, *size)
            assert output.isfinite().all(), arguments
