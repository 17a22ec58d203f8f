"""`torch.export`, `torch.fx` and TorchScript, with direct calls and under `patch()`."""

import contextlib
import io

import pytest
import torch
import torch.nn.functional as F
from support.processes import call_in_new_process
from support.profiling import kernels_run_by
from support.tensors import random_tensor
from torch import nn
from torch.export import Dim

import interp_ext
from interp_ext import interpolate, patch

pytestmark = [
    pytest.mark.torch_internals,
    pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated"),
]
needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this torch has no TorchScript"
)


class Stock(nn.Module):
    def forward(self, x, like):
        x = F.interpolate(x, scale_factor=2.0)
        return F.interpolate(x, size=like.shape[2:], mode="bilinear", align_corners=False) + like


class Direct(nn.Module):
    def forward(self, x, like):
        x = interp_ext.interpolate(x, scale_factor=2.0)
        return interpolate(x, (like.size(2), like.size(3)), None, "bilinear", False) + like


EXAMPLE = (random_tensor((2, 3, 5, 7)).clone(), random_tensor((2, 3, 9, 4)).clone())
OTHER_SIZES = (random_tensor((4, 3, 8, 3)), random_tensor((4, 3, 6, 13)))


@pytest.fixture(params=["direct", "patched"])
def capture(request):
    """Applies a capturing function to the model. Returns its result, with the patch undone."""
    patched = request.param == "patched"

    def apply(function, *arguments, **options):
        with patch() if patched else contextlib.nullcontext():
            return function(Stock() if patched else Direct(), *arguments, **options)

    apply.patched = patched
    return apply


def assert_serves_any_size(captured):
    for inputs in (EXAMPLE, OTHER_SIZES):
        torch.testing.assert_close(captured(*inputs), Stock()(*inputs))


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_with_dynamic_shapes_is_saved_and_loaded(capture, strict):
    dynamic = dict.fromkeys([0, 2, 3], Dim.DYNAMIC)
    program = capture(torch.export.export, EXAMPLE, dynamic_shapes=(dynamic,) * 2, strict=strict)
    saved = io.BytesIO()
    torch.export.save(program, saved)
    loaded = torch.export.load(io.BytesIO(saved.getvalue()))
    assert_serves_any_size(loaded.module())
    assert_serves_any_size(loaded.run_decompositions().module())
    assert kernels_run_by(loaded.module(), *EXAMPLE) == ("torch" if capture.patched else "ours")


def test_a_whole_scale_factor_is_known_to_match_a_skip_connection():
    class Join(nn.Module):
        def forward(self, x, skip):
            return interpolate(x, scale_factor=2) + skip

    length = Dim("length", min=2)
    inputs = (torch.ones(1, 1, 3), torch.ones(1, 1, 6))
    program = torch.export.export(Join(), inputs, dynamic_shapes=({2: length}, {2: 2 * length}))
    assert program.module()(torch.ones(1, 1, 5), torch.ones(1, 1, 10)).tolist() == [[[2] * 10]]


@pytest.mark.parametrize("strict", [False, True])
def test_a_lone_size_may_be_symbolic(strict):
    class Square(nn.Module):
        def forward(self, x, like):
            return interpolate(x, size=like.shape[-1])

    dynamic = (dict.fromkeys([0, 2, 3], Dim.AUTO),) * 2
    program = torch.export.export(Square(), EXAMPLE, dynamic_shapes=dynamic, strict=strict)
    assert torch.equal(program.module()(*OTHER_SIZES), Square()(*OTHER_SIZES))


@pytest.mark.parametrize("strict", [False, True])
def test_the_newest_patch_says_whether_an_export_keeps_our_op(strict):
    def exported_kernels():
        program = torch.export.export(Stock(), EXAMPLE, strict=strict)
        return {node.target.namespace for node in program.graph.nodes if is_resize(node)}

    def is_resize(node):
        return "resize" in str(node.target) or "upsample" in str(node.target)

    with patch(export=True):
        assert exported_kernels() == {"interp_ext"}
        with patch():
            assert exported_kernels() == {"aten"}
        with patch(export=True, devices="cuda"):
            assert exported_kernels() == {"aten"}
        assert exported_kernels() == {"interp_ext"}


def test_fx_records_one_node_for_each_call(capture):
    traced = capture(torch.fx.symbolic_trace)
    function = F.interpolate if capture.patched else interpolate
    assert [node.target for node in traced.graph.nodes].count(function) == 2
    assert_serves_any_size(traced)


@needs_torchscript
@pytest.mark.parametrize(
    "to_torchscript",
    [lambda model: torch.jit.script(model), lambda model: torch.jit.trace(model, EXAMPLE)],
    ids=["script", "trace"],
)
def test_torchscript_uses_torchs_kernels_and_keeps_sizes_dynamic(capture, to_torchscript):
    scripted = capture(to_torchscript)
    assert_serves_any_size(scripted)
    with patch():
        assert kernels_run_by(scripted, *EXAMPLE) == "torch"


def script_for_the_first_time_under_the_patch():
    with patch():
        assert_serves_any_size(torch.jit.script(Stock()))
    return True


@needs_torchscript
def test_torchscript_compiles_torchs_source_under_the_patch():
    # TorchScript compiles `F.interpolate` once in a process.
    assert call_in_new_process(script_for_the_first_time_under_the_patch)


@pytest.mark.parametrize(("devices", "namespace"), [(None, "interp_ext"), ("cuda", "aten")])
def test_the_onnx_exporter_gets_our_op_under_the_patch(devices, namespace, monkeypatch):
    pytest.importorskip("onnxscript")
    programs, export = [], torch.export.export

    def export_and_keep(*arguments, **options):
        program = export(*arguments, **options)
        programs.append([str(node.target) for node in program.graph.nodes])
        return program

    monkeypatch.setattr(torch.export, "export", export_and_keep)
    with patch(devices=devices):
        torch.onnx.export(nn.Upsample(7).eval(), EXAMPLE[:1], verbose=False)
    ((_, resize, _),) = programs
    assert resize.startswith(namespace)
