"""What ops/devices/cuda.cpp asks of CUDA's runtime. test_stand_in.py runs these on the stand-in.

A GPU is asked about only once, so each check of that has its own, from 2 on.
"""

import ctypes
import re
import warnings

import pytest
import torch
from test_cuda_device import enlarge_by_every_way_in

from interp_ext import _native, interpolate
from interp_ext._cuda.controls import H100

NO_CODE, OLD_DRIVER, OUT_OF_MEMORY = "209", "222", "2"


def noted(name, kind=ctypes.c_int):
    return kind.in_dll(ctypes.CDLL("libcuda.so.1"), f"stand_in_{name}").value


def enlarge(device, mode="bilinear"):
    return interpolate(torch.ones(1, 8, 64, 64, device=device), 256, mode=mode)


def test_launches_go_to_the_current_stream_of_the_tensors_device():
    stream = torch.cuda.Stream(1)
    with torch.cuda.stream(stream), torch.cuda.device(0):
        x = torch.ones(1, 1, 4, 4, device=1, requires_grad=True)
        output = interpolate(x, 8)
        assert (noted("last_device"), torch.cuda.current_device()) == (1, 0)
        assert noted("last_stream", ctypes.c_void_p) == stream.cuda_stream
    enlarge(0)
    assert (noted("last_device"), noted("last_stream", ctypes.c_void_p)) == (0, None)
    torch.autograd.grad(output, x, output)
    assert (noted("last_device"), noted("last_stream", ctypes.c_void_p)) == (1, stream.cuda_stream)


def test_each_gpu_is_planned_for_as_it_describes_itself():
    def plan(device):
        x = torch.empty(1, 8, 256, 256, device=device)
        calls = ({"size": 1, "mode": "area"}, {"size": 400, "mode": "bicubic", "antialias": True})
        return _native.cuda_controls.launches_of(lambda: [interpolate(x, **c) for c in calls])

    first, second = plan(0), plan(1)
    _native.use_cuda_route("fastest", H100)
    try:
        assert plan(1) == first != second
    finally:
        _native.use_cuda_route("fastest")


def test_gpus_without_code_go_to_torch_with_one_warning_that_names_the_fix(monkeypatch):
    monkeypatch.setenv("STAND_IN_LOADING_ERROR_2", NO_CODE)
    monkeypatch.setenv("STAND_IN_LOADING_ERROR_3", NO_CODE)
    monkeypatch.setenv("STAND_IN_MAJOR", "8")
    probes = noted("probes")
    ours, (warning,) = enlarge_by_every_way_in("cuda:2")
    assert ours == dict.fromkeys(ours, False)
    assert "no code for this GPU. Put 8.0 in TORCH_CUDA_ARCH_LIST, then rebuild" in warning
    assert "pip install" in warning
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not _native.has_kernels(enlarge(3))
    assert noted("probes") == probes + 2
    assert _native.cuda_controls.launches_of(lambda: enlarge(0))


def test_a_gpu_is_found_unserved_while_a_graph_is_captured(monkeypatch):
    monkeypatch.setenv("STAND_IN_LOADING_ERROR_4", OLD_DRIVER)
    x, graph = torch.zeros(1, 1, 4, 4, device=4), torch.cuda.CUDAGraph()
    capturing = torch.cuda.graph(graph, stream=torch.cuda.Stream(4))
    with torch.cuda.device(4), pytest.warns(UserWarning, match="driver is too old"), capturing:
        output = interpolate(x, 8)
    x.fill_(3)
    graph.replay()
    assert torch.equal(output.cpu(), torch.full((1, 1, 8, 8), 3.0))


def test_the_op_itself_warns_and_a_gpu_too_old_is_not_sent_to_rebuild(monkeypatch, recwarn, capfd):
    monkeypatch.setenv("STAND_IN_LOADING_ERROR_5", NO_CODE)
    monkeypatch.setenv("STAND_IN_MAJOR", "6")
    torch.ops.interp_ext.resize(torch.ones(4, device=5), [0], [8])
    # In torch 2.11, a warning from torch.ops is only printed.
    told = capfd.readouterr().err + "".join(str(warning.message) for warning in recwarn)
    assert re.search("capability 6.0.* need 7.0 or later.\n", told)


@pytest.mark.parametrize(("device", "mode"), [(6, "bilinear"), (7, "area")])
def test_another_error_is_raised_and_not_remembered(device, mode, monkeypatch):
    for _failing in ("the question about the GPU", "a launch"):
        with monkeypatch.context() as failing, pytest.raises(torch.AcceleratorError):
            failing.setenv(f"STAND_IN_LOADING_ERROR_{device}", OUT_OF_MEMORY)
            enlarge(device, mode)
        assert _native.cuda_controls.launches_of(lambda: enlarge(device, mode))
