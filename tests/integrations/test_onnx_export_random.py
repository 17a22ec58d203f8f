"""Random calls, exported at one size and run at many others."""

import functools
import random

import pytest
import torch
from support.cases import METHODS, method_arguments
from support.onnx_models import assert_rounding_error, assert_same, export
from support.tensors import random_tensor

from interp_ext import compat, interpolate, resize
from interp_ext.resizing import COORDINATES

CALLS = 8
RUNS = 25
# For each number of resized axes.
LONGEST = {1: 2000, 2: 130, 3: 20}
# The shortest length that every scale leaves a pixel of.
SHORTEST_SCALED = 4


def draw_scales(rng, axes):
    usual = [2, 3, 0.5, 1.5, 1.25, 1, 0.6, 0.7, 0.29, 1.05]
    return [rng.choice([*usual, rng.uniform(0.26, 2.5)]) for _ in range(axes)]


def draw_interpolate(rng, axes):
    method = rng.choice([*METHODS, "nearest", "inter-area"])
    options = method_arguments(method, axes + 2) if method in METHODS else {"mode": method}
    return functools.partial(interpolate, **options), "size", "scale_factor"


def draw_resize(rng, axes):
    filter = rng.choice(["nearest", "nearest", "linear", "cubic", "lanczos", "area"])
    options = {
        "filter": filter,
        "coordinates": rng.choice([*COORDINATES][: 2 if filter == "area" else None]),
        "rounding": rng.choice(["half_up", "half_down", "floor", "ceil"]),
        "antialias": filter != "nearest" and rng.random() < 0.4,
        "border": rng.choice(["clamp", "drop"]),
    }
    if rng.random() < 0.4:
        regions = [None, (0.2, 0.75), (1.1, -0.1), (0.3, 1.4)]
        options |= {"region": [rng.choice(regions) for _ in range(axes)], "fill": 1}
    return functools.partial(resize, **options), "size", "scale"


def draw_paddle(rng, axes):
    modes = {1: ["linear"], 2: ["nearest", "bilinear", "bicubic"], 3: ["nearest", "trilinear"]}
    mode = rng.choice(modes[axes])
    corners = mode != "nearest" and rng.random() < 0.3
    options = {"mode": mode, "align_corners": corners, "align_mode": rng.randrange(2)}
    return functools.partial(compat.paddle.interpolate, **options), "size", "scale_factor"


def draw_onnx(rng, axes):
    options = {
        "axes": range(2, 2 + axes),
        "mode": rng.choice(["nearest", "linear", "cubic"]),
        "nearest_mode": rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "coordinate_transformation_mode": rng.choice([*COORDINATES]),
        "roi": [0.25] * axes + [1.2] * axes,
    }
    return functools.partial(compat.onnx.resize, **options), "sizes", "scales"


def draw_call(rng, axes, draws):
    """A function of an input and of a tensor with the target's shape."""
    function, size_name, scale_name = rng.choice(draws)(rng, axes)
    scales = draw_scales(rng, axes) if rng.random() < 0.5 else None

    def call(x, like):
        if scales is None:
            return function(x, **{size_name: list(like.shape[2:])})
        # A shorter input would be scaled to nothing.
        x = torch.nn.functional.pad(x, [0, SHORTEST_SCALED] * axes) if min(scales) < 1 else x
        return function(x, **{scale_name: scales})

    call.description = f"{function.func.__module__}, {function.keywords}, scales {scales}"
    call.copies = "nearest" in function.keywords.get("filter", function.keywords.get("mode"))
    return call


def draw_lengths(rng, axes):
    """Often the input's, or 1, since those have rules of their own."""

    def length():
        return rng.choice([1, rng.randint(2, 12), *[rng.randint(2, LONGEST[axes])] * 3])

    source = [length() for _ in range(axes)]
    return source, [rng.choice([n, length(), length()]) for n in source]


def check_random_calls(seed, axes, dtype, draws, dynamic):
    rng = random.Random(seed)
    calls = [draw_call(rng, axes, draws) for _ in range(CALLS)]

    def model(x, like):
        return [call(x, like) for call in calls]

    def inputs(source, target):
        return random_tensor((1, 1, *source), dtype).clone(), torch.zeros(1, 1, *target)

    example = ([13, 10, 11][:axes], [7, 17, 9][:axes]) if dynamic else draw_lengths(rng, axes)
    exported = export(model, *inputs(*example), dynamic=dynamic)
    for source, target in [draw_lengths(rng, axes) for _ in range(RUNS)] if dynamic else [example]:
        x, like = inputs(source, target)
        for call, actual in zip(calls, exported(x, like), strict=True):
            try:
                if call.copies or dtype == torch.uint8:
                    assert_same(actual, call(x, like))
                else:
                    assert_rounding_error(actual, call(x, like), max(source))
            except AssertionError as error:
                raise AssertionError(f"{call.description}: {source} to {target}") from error


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(("seed", "axes"), list(enumerate([2, 2, 2, 1, 1, 3])))
def test_floats(seed, axes, dynamic):
    draws = [draw_interpolate, draw_interpolate, draw_resize, draw_paddle, draw_onnx]
    check_random_calls(seed, axes, torch.float32, draws, dynamic)


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(("seed", "axes"), [(10, 2), (11, 1)])
def test_bytes_are_equal(seed, axes, dynamic):
    check_random_calls(seed, axes, torch.uint8, [draw_interpolate], dynamic)
