"""When torch drops something private, one integration is lost, with one warning that names it."""

import ast
import contextlib
import functools
import importlib
import re
import sys
import warnings
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from support.processes import call_each_in_a_fork, call_in_new_process
from support.profiling import OUR_OP, kernels_run_by, ops_run_by
from torch import nn

pytestmark = pytest.mark.torch_internals

IMAGES = torch.arange(128.0).view(2, 16, 2, 2).to(memory_format=torch.channels_last)
DOUBLED = F.interpolate(IMAGES, 4)

# Each of our modules in `_integrations`, its integration, and the part of torch that loads it.
MODULES = {
    "vmap": ("vmap", "torch"),
    "dynamo": ("Dynamo", "torch._dynamo"),
    "inductor": ("Inductor", "torch._inductor.lowering"),
    "inductor_cache": ("Inductor cache", "torch._inductor.codecache"),
    "rewrites": ("graph rewrites", "torch._inductor.compile_fx"),
    "dtensor": ("DTensor", "torch.distributed.tensor"),
    "onnx": ("ONNX", "torch.onnx._internal.exporter._dispatching"),
    "checkpoint": ("checkpoint", "torch.utils.checkpoint"),
    "fx": ("torch.fx", "torch.fx"),
    "fx_quantization": ("FX quantization", "torch.ao.quantization.quantize_fx"),
}
INTEGRATIONS = [integration for integration, _ in MODULES.values()]


def import_all_that_we_integrate_with():
    for _, leader in MODULES.values():
        importlib.import_module(leader)


@contextlib.contextmanager
def losing(*integrations):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    found = [re.match("interp_ext lost its (.*?) integration", str(w.message)) for w in caught]
    assert sorted(match[1] for match in found if match) == sorted(integrations), found
    from interp_ext._losses import is_working

    assert {name for name in INTEGRATIONS if not is_working(name)} <= set(integrations)


def use_eagerly():
    from torch.utils.checkpoint import checkpoint

    import interp_ext

    with interp_ext.patch():
        assert kernels_run_by(F.interpolate, IMAGES, 4) == "ours"
        x = IMAGES.clone().requires_grad_()
        checkpoint(F.interpolate, x, 4, use_reentrant=False).sum().backward()
        assert x.grad.eq(4).all()
    layers = torch.fx.symbolic_trace(nn.Sequential(interp_ext.Upsample(4)))
    assert torch.equal(layers(IMAGES), DOUBLED)
    assert torch.equal(torch.vmap(layers)(IMAGES[None])[0], DOUBLED)
    out = torch.empty_like(DOUBLED)
    assert torch.equal(interp_ext.resize(IMAGES, (4, 4), filter="nearest", out=out), DOUBLED)


def compile_a_fusible_resize(is_fused):
    import interp_ext

    torch.compiler.reset()
    with interp_ext.patch(), torch._inductor.config.patch(fx_graph_cache=False):
        compiled = torch.compile(lambda x: F.interpolate(x, 4) + 1, fullgraph=True)
        assert torch.equal(compiled(IMAGES), DOUBLED + 1)
        assert (OUR_OP not in ops_run_by(compiled, IMAGES)) == is_fused


def resize_a_dtensor(kernels):
    import torch.distributed as dist
    from torch.distributed.tensor import DTensor, Replicate

    import interp_ext

    if not dist.is_initialized():
        importlib.import_module("torch.testing._internal.distributed.fake_pg")
        dist.init_process_group("fake", store=dist.HashStore(), world_size=1, rank=0)
    x = DTensor.from_local(IMAGES, dist.init_device_mesh("cpu", (1,)), [Replicate()])
    with interp_ext.patch():
        assert torch.equal(F.interpolate(x, 4).to_local(), DOUBLED)
        assert kernels_run_by(F.interpolate, x, 4) in kernels


def export_torchs_op_to_onnx():
    import interp_ext

    with interp_ext.patch(export=True):
        program = torch.onnx.export(nn.Upsample(4).eval(), (IMAGES,), verbose=False)
    assert torch.equal(program(IMAGES)[0], DOUBLED)


def break_every_module_before_torch_loads_it():
    for module in MODULES:
        sys.modules[f"interp_ext._integrations.{module}"] = None  # Importing it now raises.
    with losing(*INTEGRATIONS):
        import interp_ext  # noqa: F401

        torch.optim.Adam([nn.Parameter(torch.ones(1))])
        import_all_that_we_integrate_with()
        use_eagerly()
        compile_a_fusible_resize(is_fused=False)
        resize_a_dtensor(kernels=("torch", "both"))
        export_torchs_op_to_onnx()
    return True


def test_torch_and_our_kernels_work_with_every_integration_lost():
    pytest.importorskip("onnxruntime")
    assert call_in_new_process(break_every_module_before_torch_loads_it)


@contextlib.contextmanager
def without(name):
    """Hides a name in torch, for a block in which only we look for it."""
    with pytest.MonkeyPatch.context() as patcher:
        patcher.delattr(name)
        yield


def import_without(name, *integrations):
    with losing(*integrations):
        with without(name):
            import interp_ext  # noqa: F401
        use_eagerly()


def import_with_a_broken(module):
    sys.modules[f"interp_ext._integrations.{module}"] = None
    with losing(MODULES[module][0]):
        use_eagerly()


def import_without_torchscript():
    with losing():
        with pytest.MonkeyPatch.context() as patcher:
            for name in ("script", "trace", "is_tracing"):
                patcher.delattr(torch.jit, name, raising=False)
            patcher.delattr("torch._jit_internal.boolean_dispatched")
            import interp_ext  # noqa: F401
        use_eagerly()


def import_without_torchscripts_table():
    with mock.patch.object(torch.jit, "script", create=True):
        import_without("torch._jit_internal.boolean_dispatched", "TorchScript")


def import_after_the_exporter_has_moved():
    del sys.modules["torch.onnx._internal.exporter._dispatching"]
    with losing("ONNX"), mock.patch("torch.onnx._internal.exporter.__path__", []):
        import interp_ext  # noqa: F401


def lower_with_a_changed_inductor():
    from interp_ext._integrations.inductor import arithmetic

    # One name is used as the lowering runs, and the other only in the loop body that it returns.
    with losing("Inductor"):
        for name in ("OpCounterCSE", "ir"):
            with mock.patch.object(arithmetic, name, object()):
                compile_a_fusible_resize(is_fused=False)


def rewrite_with_a_changed_graph():
    from support.compiling import Rewritten

    from interp_ext import interpolate
    from interp_ext._integrations import rewrites

    # It fails once the fused op is in the graph, but before anything reads its result.
    aten = mock.Mock(["clone"], clone=torch.ops.aten.clone)
    with losing("graph rewrites"), mock.patch.object(rewrites, "aten", aten):
        compiled = Rewritten(lambda x: interpolate(x, 4).argmax(1))
        assert torch.equal(compiled(IMAGES), DOUBLED.argmax(1))
        assert compiled.ops == ["resize"]


def key_a_graph_with_a_changed_cache():
    from interp_ext._integrations import inductor_cache

    with losing("Inductor cache"), mock.patch.object(inductor_cache, "GraphModule", None):
        compiled = torch.compile(lambda x: x[0, 0] @ x[0, 1])
        assert torch.equal(compiled(IMAGES), IMAGES[0, 0] @ IMAGES[0, 1])


def shard_with_a_changed_dtensor():
    from interp_ext._integrations import dtensor

    with losing("DTensor"), mock.patch.object(dtensor, "Shard", None):
        resize_a_dtensor(kernels=("ours",))


REMOVED = {
    "torch._C._are_functorch_transforms_active": "torch.func",
    "torch._subclasses.functional_tensor.FunctionalTensor": "fused tracing",
    "torch.utils._pytree._register_namedtuple": "torch.export",
    "torch.compiler.disable": "Dynamo",
    "torch._inductor.lowering.fallback_handler": "Inductor",
    "torch._inductor.codecache.FxGraphHashDetails": "Inductor cache",
    "torch._inductor.compile_fx.pre_grad_passes": "graph rewrites",
    "torch.distributed.tensor._op_schema.RuntimeSchemaInfo": "DTensor",
    "torch.onnx._internal.exporter._dispatching.dispatch": "ONNX",
    "torch.utils.checkpoint._CheckpointFrame": "checkpoint",
    "torch.fx.Tracer.is_leaf_module": "torch.fx",
    "torch.ao.quantization.fx._lower_to_native_backend.is_copy_node": "FX quantization",
}
CASES = {name: functools.partial(import_without, name, lost) for name, lost in REMOVED.items()}
CASES |= {module: functools.partial(import_with_a_broken, module) for module in MODULES}
CASES |= {
    case.__name__: case
    for case in (
        import_without_torchscript,
        import_without_torchscripts_table,
        import_after_the_exporter_has_moved,
        lower_with_a_changed_inductor,
        rewrite_with_a_changed_graph,
        key_a_graph_with_a_changed_cache,
        shard_with_a_changed_dtensor,
    )
}


def run_cases():
    import_all_that_we_integrate_with()
    return call_each_in_a_fork(CASES)


@pytest.fixture(scope="module")
def failures():
    return call_in_new_process(run_cases, TORCHINDUCTOR_COMPILE_THREADS="1")


@pytest.mark.parametrize("name", CASES)
def test_each_is_lost_alone(name, failures):
    assert not failures[name], failures[name]


def private_names_of_torch(path):
    """Dotted names with a private part that start at torch, or at anything imported from it."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    names, roots = [], {"torch"}
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                name = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                if name.split(".")[0] == "torch":
                    names.append(name)
                    roots.add(alias.asname or alias.name)
    attributes = [ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)]
    names += [name for name in attributes if name.split(".")[0] in roots]
    return [name for name in names if re.search(r"\._(?!_\w+__\b)", name)]


def test_private_parts_of_torch_are_named_in_one_place():
    import interp_ext

    package = Path(interp_ext.__file__).parent
    users = {
        path.relative_to(package).parts[0]
        for path in package.rglob("*.py")
        if private_names_of_torch(path)
    }
    assert users == {"_integrations", "_torch_private.py"}
