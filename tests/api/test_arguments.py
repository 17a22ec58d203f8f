"""Every way of writing a call that torch accepts, and the few more that we do."""

import inspect

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.tensors import random_tensor

from interp_ext import interpolate, patch

SPELLINGS = [
    {"size": 7},
    {"size": [7, 9]},
    {"size": torch.Size([7, 9])},
    {"size": np.int64(7)},
    {"size": (np.int32(7), np.uint8(9))},
    {"size": torch.tensor(7)},
    {"size": (torch.tensor(7), 9)},
    {"size": 7, "recompute_scale_factor": False},
    {"scale_factor": 2},
    {"scale_factor": [2, 0.7]},
    {"scale_factor": np.float32(1.5)},
    {"scale_factor": (np.float64(1.7), np.int64(3))},
    {"scale_factor": (1.5, torch.tensor(2.0))},
    {"scale_factor": 1.55, "recompute_scale_factor": False},
    {"scale_factor": 1.55, "recompute_scale_factor": True},
    {"scale_factor": torch.tensor(1.5), "recompute_scale_factor": True},
]


@pytest.mark.torch_internals
def test_the_signature_is_torchs():
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert parameters(interpolate) == parameters(F.interpolate)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic", "area"])
@pytest.mark.parametrize("arguments", SPELLINGS, ids=str)
def test_spellings_that_torch_accepts(arguments, mode, device):
    x = random_tensor((2, 3, 10, 6))
    actual = interpolate(x.to(device), mode=mode, **arguments)
    torch.testing.assert_close(actual.cpu(), F.interpolate(x, mode=mode, **arguments))


@pytest.mark.parametrize(
    ("shape", "dtype", "arguments"),
    [
        ((1, 2, 0, 3), torch.float32, {"size": 1, "mode": "area"}),
        ((1, 0, 2, 3, 3), torch.float32, {"size": 1, "mode": "area"}),
        ((1, 2, 3, 3), torch.complex64, {"size": 1, "mode": "area"}),
        ((1, 2, 3, 3), torch.float32, {"scale_factor": np.True_}),
    ],
    ids=str,
)
def test_oddities_that_torch_accepts(shape, dtype, arguments):
    x = torch.ones(shape, dtype=dtype)
    expected = F.interpolate(x, **arguments)
    with patch():
        for function in (interpolate, F.interpolate):
            torch.testing.assert_close(function(x, **arguments), expected, equal_nan=True)


@pytest.mark.parametrize("devices", [None, "cpu"])
@pytest.mark.parametrize("input", [np.ones((1, 1, 4, 4)), [[[1.0]]], None], ids=type)
def test_input_must_be_a_tensor(input, devices):
    with patch(devices=devices):
        for function in (interpolate, F.interpolate):
            with pytest.raises(TypeError, match=f"Tensor, but got {type(input).__name__}"):
                function(input, 3)


@pytest.mark.parametrize("mode", ["sharp", None, ["nearest"]], ids=str)
def test_an_unknown_mode_is_answered_with_the_known_ones(mode):
    with pytest.raises(NotImplementedError, match="mode must be one of nearest, .*tricubic"):
        interpolate(torch.ones(1, 1, 4, 4), 3, mode=mode)


@pytest.mark.parametrize("arguments", [{"align_corners": False}, {"antialias": True}], ids=str)
def test_inter_area_refuses_the_options_of_filters(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        interpolate(torch.ones(1, 1, 4, 4), 3, mode="inter-area", **arguments)


@pytest.mark.parametrize("size", [np.array([7, 9]), torch.tensor([7, 9])], ids=["array", "tensor"])
def test_size_may_be_an_array(size, device):
    x = random_tensor((2, 3, 10, 6), device=device)
    assert torch.equal(interpolate(x, size=size), interpolate(x, size=(7, 9)))


@pytest.mark.parametrize(
    ("inputs", "scale", "outputs"), [(100, 0.29, 28), (10, 0.7, 7), (3, 1 / 3, 1), (5, 1.99, 9)]
)
def test_the_output_size_is_floored_in_float64(inputs, scale, outputs, device):
    x = torch.zeros(1, 1, inputs, device=device)
    assert interpolate(x, scale_factor=scale).shape[-1] == outputs


def test_antialias_with_align_corners_keeps_torchs_convention(device):
    ramp = torch.arange(4.0, device=device).view(1, 1, 1, 4)
    output = interpolate(ramp, size=(1, 7), mode="bilinear", align_corners=True, antialias=True)
    assert output.flatten().tolist() == pytest.approx([0, 0.25, 0.75, 1.25, 1.75, 2.25, 2.75])


@pytest.mark.filterwarnings("ignore:.*quantize")
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "area"])
def test_quantized_tensors_go_to_torch(mode):
    x = torch.quantize_per_tensor(random_tensor((1, 3, 5, 6)), 1 / 255, 0, torch.quint8)
    assert torch.equal(interpolate(x, size=9, mode=mode), F.interpolate(x, size=9, mode=mode))


def test_torch_function_can_take_the_call_over():
    class Intercepting(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__, kwargs["size"], kwargs["mode"]

    x = torch.zeros(1, 1, 4).as_subclass(Intercepting)
    assert interpolate(x, 7, mode="linear") == ("interpolate", 7, "linear")


def test_the_profiler_shows_our_operator(device):
    x = random_tensor((1, 1, 4, 4), device=device)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        interpolate(x, size=7)
    assert "interp_ext::resize" in {event.name for event in profile.events()}
