"""`torch.ops.interp_ext.resize` itself: its schema, its rules and its registrations."""

import itertools

import pytest
import torch
from support.checks import check_adjoint, check_forward
from support.oracles.weights import Axis
from support.tensors import DENSE_LAYOUTS, random_tensor

import interp_ext  # noqa: F401  (Registers the operator.)

FILTERS = ("nearest_floor", "nearest_half_up", "linear", "cubic", "lanczos", "pool")
COORDINATES = ("half_pixel", "asymmetric", "align_corners", "half_pixel_corner_step")

RULES = [
    {"filter": "pool"},
    *({"filter": f, "coordinates": c} for f in FILTERS[:2] for c in COORDINATES),
    *(
        {"filter": f, "coordinates": c, "antialias": antialias, "border": border}
        for f, c in itertools.product(FILTERS[2:5], COORDINATES)
        for antialias, border in itertools.product((False, True), ("clamp", "drop"))
        # This one can put a whole window outside the input, which leaves nothing to weigh.
        if (c, antialias, border) != ("half_pixel_corner_step", False, "drop")
    ),
    *({"filter": "cubic", "cubic_a": a} for a in (-0.5, -1.0, 0.0)),
]


def check_rule(x, dims, size, scale=None, **rule):
    """The operator and its adjoint against the reference."""
    resize = torch.ops.interp_ext.resize
    lengths = [x.shape[dim] for dim in dims]
    scales = scale or [None] * len(dims)
    axes = {
        dim % x.dim(): Axis(inputs, outputs, scale=factor, **rule)
        for dim, inputs, outputs, factor in zip(dims, lengths, size, scales, strict=True)
    }
    check_forward(lambda x: resize(x, dims, size, scale, **rule), x, axes)

    shape = [axes[dim].outputs if dim in axes else n for dim, n in enumerate(x.shape)]
    gradient = random_tensor(shape, x.dtype, device=x.device, seed=2)
    check_adjoint(lambda g: resize(g, dims, lengths, scale, **rule, adjoint=True), gradient, axes)


def test_the_schema_is_stable():
    # Exported programs name the operator: new arguments go last, with defaults.
    assert str(torch.ops.interp_ext.resize.default._schema).startswith(
        "interp_ext::resize(Tensor input, int[] dims, SymInt[] size, float[]? scale=None, "
        'str filter="linear", str coordinates="half_pixel", bool antialias=False, '
        'float cubic_a=-0.75, str border="clamp", str arithmetic="exact", bool adjoint=False'
    )


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: "-".join(map(str, rule.values())))
def test_every_rule(rule, device):
    x = random_tensor((2, 3, 23, 10), torch.float64, device=device)
    check_rule(x, [2, 3], [7, 33], **rule)
    check_rule(x, [2, 3], [1, 4], **rule)


@pytest.mark.parametrize("filter", ["nearest_floor", "nearest_half_up", "linear", "cubic"])
def test_a_scale_sets_the_step(filter, device):
    x = random_tensor((2, 23, 10), device=device)
    check_rule(x, [1, 2], [8, 26], [0.37, 2.63], filter=filter)


@pytest.mark.parametrize(
    ("filter", "coordinates"), [("nearest_floor", "asymmetric"), ("nearest_half_up", "half_pixel")]
)
@pytest.mark.parametrize(("inputs", "outputs"), [(2, 82), (2, 41), (14, 49), (2, 98), (26, 11)])
def test_exact_nearest_settles_ties_as_integers_do(inputs, outputs, filter, coordinates, device):
    x = random_tensor((1, inputs), device=device)
    check_rule(x, [1], [outputs], filter=filter, coordinates=coordinates)


def test_exact_arithmetic_is_exact_for_float32_data(device):
    check_rule(random_tensor((1, 4001), device=device), [1], [7001], filter="linear")


@pytest.mark.parametrize("filter", ["nearest_half_up", "cubic", "pool"])
@pytest.mark.parametrize(
    ("shape", "dims", "size"),
    [
        ((37,), [0], [50]),
        ((13, 37), [0, 1], [20, 19]),
        ((13, 37, 3), [0, 1], [20, 19]),
        ((2, 13, 37, 3), [-3, -2], [20, 19]),
        ((2, 13, 37, 3), [2, 1], [20, 19]),
        ((2, 2, 9, 11, 16), [2, 3], [20, 7]),
        ((9, 4, 11, 5), [0, 2], [5, 23]),
        ((5, 2, 6, 3, 7, 2), [0, 2, 4], [8, 3, 9]),
        ((2, 3, 2, 2, 3, 2, 9), [1], [7]),
    ],
    ids=str,
)
def test_any_axes_of_any_rank(shape, dims, size, filter, device):
    for layout in ("contiguous", "reversed_dims"):
        check_rule(random_tensor(shape, layout=layout, device=device), dims, size, filter=filter)


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "arguments"),
    [
        (torch.float32, {"scale": [1.5, 0.6], "filter": "cubic", "arithmetic": "torch"}),
        (torch.float32, {"filter": "pool", "adjoint": True}),
        (torch.uint8, {"antialias": True, "border": "drop"}),
    ],
    ids=["scaled", "adjoint", "uint8"],
)
def test_opcheck(dtype, arguments, layout, device):
    x = random_tensor((2, 3, 4, 5), dtype, layout, device).requires_grad_(dtype.is_floating_point)
    report = torch.library.opcheck(torch.ops.interp_ext.resize, (x, [2, 3], [6, 3]), arguments)
    assert set(report.values()) == {"SUCCESS"}
