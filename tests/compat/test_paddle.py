"""`compat.paddle` beside real Paddle, and where Paddle is wrong, beside the right answer."""

import importlib.util
import pickle

import pytest
import torch
from support.backends import assert_rounds, on_each_backend
from support.checks import assert_matches, assert_same_bits, input_gradient
from support.oracles import exact, paddle_oracle
from support.processes import call_in_new_process
from support.tensors import random_tensor

from interp_ext.compat import paddle

CALLS = paddle_oracle.calls()


@pytest.fixture(scope="module")
def originals():
    if importlib.util.find_spec("paddle") is None:
        pytest.skip("needs paddlepaddle")
    # Without any preloaded sanitizer, which would object to Paddle itself.
    return call_in_new_process(paddle_oracle.results, OMP_NUM_THREADS="1", LD_PRELOAD="")


def compare(name, expected, expected_gradient, device):
    function, shape, dtype, arguments = CALLS[name]
    arguments = paddle_oracle.with_tensors(arguments, torch.from_numpy)

    def ours(x):
        return getattr(paddle, function)(x, **arguments)

    x = torch.from_numpy(paddle_oracle.noise(shape, dtype, 1)).to(device)
    expected = torch.tensor(expected, dtype=torch.float64)
    for actual in on_each_backend(device, lambda: ours(x)).values():
        assert actual.dtype == x.dtype
        if "nearest" in (function.removesuffix("_interp"), arguments.get("mode")):
            assert torch.equal(actual.cpu().double(), expected)
        elif dtype == "uint8":
            # Paddle truncates a float32 sum, so it can fall one short of a whole result.
            unrounded = ours(x.float()).cpu().double()
            near_whole = (unrounded - unrounded.round()).abs() < 2**-9
            assert ((actual.cpu() - expected).abs() <= near_whole).all()
        else:
            # Paddle's weights are float32 even for float64 data.
            assert_matches(actual.float(), expected)

    # On a lone output, Paddle's linear gradient is not that of its forward.
    if expected_gradient is None or ("lone" in name and len(shape) == 3):
        return
    gradient = torch.from_numpy(paddle_oracle.noise(expected.shape, dtype, 2)).to(device)
    expected_gradient = torch.tensor(expected_gradient, dtype=torch.float64)
    for actual in on_each_backend(device, lambda: input_gradient(ours, x, gradient)).values():
        assert_matches(actual.float(), expected_gradient, expected_gradient.abs().max().item())


# One test, so that only one worker starts Paddle.
def test_values_and_gradients_are_paddles(originals, device):
    calls, spellings = originals
    assert (calls.keys(), spellings.keys()) == (CALLS.keys(), paddle_oracle.SPELLINGS.keys())
    x = torch.from_numpy(paddle_oracle.noise(paddle_oracle.SPELLINGS_SHAPE, "float32", 1))
    for name, (shape, values) in spellings.items():
        actual = paddle_oracle.SPELLINGS[name](paddle.interpolate, x.to(device))
        assert_matches(actual, torch.tensor(values).reshape(shape), label=name)

    failures = []
    for name, (output, gradient) in calls.items():
        try:
            compare(name, output, gradient, device)
        except AssertionError as error:
            failures.append(f"{name} {CALLS[name]}: {error}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize(
    ("method", "rank"),
    [("nearest", 4), ("linear", 3), ("bilinear", 4), ("trilinear", 5), ("bicubic", 4)],
)
@pytest.mark.parametrize("out_w", [1, 9])
def test_gradient_operators_are_the_transpose(method, rank, out_w, device):
    attributes = "NHWC", 3, 7, out_w, [], method, False, 0
    forward, backward = (getattr(paddle, f"{method}_interp{end}") for end in ("", "_grad"))
    x = random_tensor((2, 4, 5, 6, 3)[:rank], torch.float64, device=device)
    y = forward(x, None, None, None, *attributes)
    gradient = random_tensor(y.shape, torch.float64, device=device, seed=2)
    transposed = backward(x, None, None, None, gradient, *attributes)
    assert_matches((x * transposed).sum(), (y * gradient).sum(), y.numel())


def test_a_size_beyond_the_scale_repeats_the_edge(device):
    x = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]], device=device)
    for operator in (paddle.nearest_interp, paddle.bilinear_interp):
        y = operator(x, out_size=[2, 5], scale=[1.0, 1.0], align_corners=False)
        assert y.tolist() == [[[[1, 2, 2, 2, 2], [3, 4, 4, 4, 4]]]]


def test_uint8_linear_truncates_like_bilinear(device):
    x = torch.tensor([[[0, 103]]], dtype=torch.uint8, device=device)
    assert paddle.linear_interp(x, out_w=5).tolist() == [[[0, 25, 51, 77, 103]]]


def test_uint8_truncation_loses_nothing_of_a_whole_result(device):
    x = torch.arange(256, dtype=torch.uint8, device=device).reshape(1, 256, 1, 1).repeat(1, 1, 3, 7)
    for y in on_each_backend(
        device, lambda: paddle.interpolate(x, [11, 13], mode="bilinear")
    ).values():
        assert_rounds(y, exact.resize(x, [11, 13], [2, 3]), offset=0)


@pytest.mark.parametrize(
    "arguments",
    [
        {"mode": "area", "size": [3, 4]},
        {"scale_factor": [1.5, 0.7], "recompute_scale_factor": True},
    ],
    ids=["area", "recompute"],
)
def test_nhwc_is_honoured_where_paddle_ignores_it(arguments, device):
    x = random_tensor((2, 5, 7, 3), device=device)
    expected = paddle.interpolate(x.permute(0, 3, 1, 2), **arguments).permute(0, 2, 3, 1)
    assert_matches(paddle.interpolate(x, data_format="NHWC", **arguments), expected)


@pytest.mark.parametrize("size", [[3.5, 8.0], [torch.tensor(3.5), 8], torch.tensor([3.5, 8])])
def test_a_fractional_size_is_truncated(size):
    assert paddle.interpolate(torch.zeros(1, 2, 7, 4), size).shape == (1, 2, 3, 8)


@pytest.mark.parametrize(("scale", "size"), [(torch.tensor(2.0), (6, 8)), (0.0, (5, 7))])
def test_a_single_scale_is_for_every_dimension_or_none(scale, size):
    y = paddle.bilinear_interp(torch.zeros(1, 2, 3, 4), scale=scale, out_h=5, out_w=7)
    assert y.shape[2:] == size


def test_a_gradient_operator_has_its_name_and_pickles():
    assert repr(pickle.loads(pickle.dumps(paddle.linear_interp_grad))) == "linear_interp_grad"


def test_nearest_copies_integers_and_takes_an_empty_batch(device):
    x = random_tensor((1, 2, 3, 4), torch.int64, device=device)
    expected = x.repeat_interleave(2, 2).repeat_interleave(2, 3)
    assert_same_bits(paddle.interpolate(x, scale_factor=2), expected)
    assert paddle.interpolate(x[:0], scale_factor=2).shape == (0, 2, 6, 8)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ({"x": None}, "x"),
        *(({"mode": mode}, "mode") for mode in ("sharp", "linear", "trilinear", None)),
        ({"x": torch.zeros(1, 2, 3), "size": [4]}, "mode"),
        *(({"data_format": name}, "data_format") for name in ("NCW", "CHWN", 1)),
        *(({"size": size}, "size") for size in (None, [4], [0, 4], [0.5, 4], [None, 4])),
        ({"scale_factor": 2}, "scale_factor"),
        *(({"size": None, "scale_factor": s}, "scale_factor") for s in (0, [2, 2, 2], 0.1, "2")),
        ({"size": None, "scale_factor": 2, "mode": "area"}, "size"),
        ({"align_corners": True}, "align_corners"),
        *(({"align_mode": mode}, "align_mode") for mode in (2, None, True)),
        ({"antialias": True}, "antialias"),
        ({"recompute_scale_factor": True}, "recompute_scale_factor"),
    ],
)
def test_interpolate_names_bad_arguments(arguments, word):
    with pytest.raises((TypeError, ValueError), match=word):
        paddle.interpolate(**{"x": torch.zeros(1, 2, 3, 4), "size": [5, 6]} | arguments)


@pytest.mark.parametrize(
    ("positional", "named", "word"),
    [
        ((), {"input": torch.zeros(1, 2, 3, 4)}, "multiple values .* 'x'"),
        ((True,), {"recompute_scale_factor": True}, "multiple values"),
        ((None, True), {"antialias": True}, "multiple values"),
        ((False, "NHWC"), {}, "antialias"),
        ((None, True, "NHWC"), {}, "align_mode"),
        # Before `recompute_scale_factor` was added, the eighth argument was `name`.
        ((0, "NCHW", "resized"), {}, "recompute_scale_factor"),
    ],
)
def test_arguments_out_of_place_are_refused(positional, named, word):
    with pytest.raises((TypeError, ValueError), match=word):
        paddle.interpolate(
            torch.zeros(1, 2, 3, 4), None, 2, "bilinear", False, *positional, **named
        )


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ({"out_h": 3}, "out_w"),
        ({"scale": [2.0]}, "scale"),
        ({"scale_tensor": torch.tensor([-1.0])}, "scale_tensor"),
        ({"out_size": torch.tensor([1, 2, 3])}, "out_size"),
        ({"size_tensor": [torch.tensor([0]), torch.tensor([2])]}, "size_tensor"),
        ({"size_tensor": [torch.tensor([2, 2])]}, "size_tensor"),
        ({"scale": 2, "interp_method": "area"}, "interp_method"),
        ({"scale": 2, "output_grad": torch.zeros(1, 2, 6, 9)}, "output_grad"),
    ],
)
def test_operators_name_bad_arguments(arguments, word):
    with pytest.raises((TypeError, ValueError), match=word):
        paddle.bilinear_interp(torch.zeros(1, 2, 3, 4), **arguments)
