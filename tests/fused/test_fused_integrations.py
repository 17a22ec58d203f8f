"""The fused operators in compilers, exporters and transforms, and on subclasses."""

import io
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from support.compiling import trace
from support.fused_cases import FusedCase
from support.models import Call
from support.profiling import ops_run_by
from support.tensors import random_values
from torch.export import Dim
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

from interp_ext import _native, fused

pytestmark = pytest.mark.torch_internals


def operands(shape=(2, 5, 7, 6), size=(11, 13), device="cpu", seed=0):
    case = FusedCase(shape, size, seed=seed)
    boxes = random_values((*shape[:2], 4), seed=seed) * 5 + torch.tensor([0, 0, 5, 5])
    return case.input(device).clone(), case.target(device), boxes.to(device)


OTHER_SIZES = (3, 10, 9, 8), (14, 19)


def everything(x, target, boxes):
    """A loss to which every differentiable result adds, and then the other results."""
    size = target.shape[1:]
    stats = fused.softmax_stats(x, target, squared=True)
    values, indices = fused.max(x, size, mode="bicubic", dtype=torch.int32)
    loss = fused.cross_entropy(
        x, target, x.new_ones(x.size(1)).cumsum(0).detach(), label_smoothing=0.1
    )
    loss = loss + stats.nll.mean() + stats.prob_sum.sqrt().mean() + values.mean()
    crop = 1, 2, size[0] - 3, size[1] - 2
    labels = fused.argmax(x, size, first_size=size, crop=crop, dtype=torch.uint8)
    return loss, labels, indices, stats.argmax, fused.threshold(x, size, 0.25, boxes=boxes)


def trained(function, x, *others):
    x = x.detach().requires_grad_()
    results = function(x, *others)
    return *results, torch.autograd.grad(results[0], x)[0]


def assert_trains_like_eager(function, *inputs):
    torch.testing.assert_close(trained(function, *inputs), trained(everything, *inputs))


def assert_is_fused(function, *inputs, is_fused=True):
    names = ops_run_by(trained, function, *inputs)
    assert ("interp_ext::resize" not in names) == is_fused


def test_one_compiled_graph_serves_all_sizes(device):
    compiled = trace(everything, dynamic=True)
    assert_trains_like_eager(compiled, *operands(device=device))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_trains_like_eager(compiled, *operands(*OTHER_SIZES, device))
        assert_is_fused(compiled, *operands(*OTHER_SIZES, device))


def test_inductor(device):
    def step(x, target):
        return fused.cross_entropy(2 * x, target), fused.argmax(x, target.shape[1:])

    x, target, _ = operands(device=device)
    x = x.contiguous(memory_format=torch.channels_last)
    compiled = torch.compile(step, fullgraph=True)
    torch.testing.assert_close(trained(compiled, x, target), trained(step, x, target))


def test_compiled_autograd():
    x, *others = operands()
    loss = everything(x.requires_grad_(), *others)[0]
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    torch.testing.assert_close(x.grad, trained(everything, x, *others)[-1])


@pytest.mark.parametrize("strict", [False, True])
def test_a_program_exported_for_inference_trains_at_any_size(strict):
    inputs = operands()
    shapes = tuple(dict.fromkeys(range(x.dim()), Dim.AUTO) for x in inputs)
    program = torch.export.export(Call(everything), inputs, dynamic_shapes=(shapes,), strict=strict)
    torch.export.save(program if strict else program.run_decompositions(), file := io.BytesIO())
    module = torch.export.load(file).module()
    assert_trains_like_eager(module, *operands(*OTHER_SIZES))
    assert_is_fused(module, *inputs)


def test_named_results_pass_through_compilers_exporters_and_vmap():
    x, target, _ = operands()
    program = torch.export.export(Call(fused.softmax_stats), (x, target))
    torch.export.save(program, file := io.BytesIO())
    expected = fused.softmax_stats(x, target)
    for function in (torch.export.load(file).module(), trace(fused.softmax_stats)):
        assert type(stats := function(x, target)) is fused.SoftmaxStats
        torch.testing.assert_close(stats, expected)
    batched = torch.vmap(fused.softmax_stats)(x[None], target[None])
    torch.testing.assert_close(batched.nll[0], expected.nll)
    assert type(trace(fused.max)(x, 9)) is torch.return_types.max


def test_onnx_export_at_any_size():
    from support.onnx_models import export

    inputs = operands()
    shapes = tuple(dict.fromkeys(range(x.dim()), Dim.AUTO) for x in inputs)
    exported = export(everything, *inputs, dynamic_shapes=(shapes,))
    for call in (inputs, operands(*OTHER_SIZES)):
        torch.testing.assert_close(exported(*call), list(everything(*call)))


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no TorchScript")
@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
def test_a_jit_trace_follows_new_sizes():
    assert_trains_like_eager(torch.jit.trace(everything, operands()), *operands(*OTHER_SIZES))


@pytest.mark.parametrize("batched", [(0, 0, 0), (0, None, None), (None, 0, 0)], ids=str)
@pytest.mark.filterwarnings("error")
def test_vmap_of_grad(batched):
    first, second = operands(), operands(seed=9)
    second = [a if dim is None else b for a, b, dim in zip(first, second, batched, strict=True)]
    inputs = [
        a if dim is None else torch.stack([a, b])
        for a, b, dim in zip(first, second, batched, strict=True)
    ]

    def with_results(*inputs):
        results = everything(*inputs)
        return results[0], results

    gradient, results = torch.vmap(torch.func.grad(with_results, has_aux=True), batched)(*inputs)
    for i, sample in enumerate((first, second)):
        actual = [result[i] for result in (*results, gradient)]
        torch.testing.assert_close(actual, list(trained(everything, *sample)))


def test_vmap_keeps_the_history_of_ordinary_autograd():
    x, target, _ = operands()
    batch = torch.stack([x, 2 * x]).requires_grad_()
    torch.vmap(fused.cross_entropy, (0, None))(batch, target).sum().backward()
    (expected,) = torch.autograd.grad(fused.cross_entropy(batch[1], target), batch)
    torch.testing.assert_close(batch.grad[1], expected[1])


@pytest.mark.parametrize("compiled", [False, True])
def test_a_hessian_by_forward_over_reverse(compiled):
    x, target, _ = operands((1, 3, 2, 2), (3, 5))

    def stock(x):
        return F.cross_entropy(F.interpolate(x, (3, 5), mode="bilinear"), target)

    hessian = torch.func.hessian(lambda x: fused.cross_entropy(x, target))
    actual = (trace(hessian) if compiled else hessian)(x)
    torch.testing.assert_close(actual, torch.autograd.functional.hessian(stock, x))


@pytest.mark.parametrize("has_kernels", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_autocast_changes_nothing(dtype, has_kernels, device):
    x, *others = operands(device=device)
    with mock.patch.object(_native, "has_kernels", return_value=has_kernels):
        expected = trained(everything, x.to(dtype), *others)
        with torch.autocast(device.type, torch.bfloat16):
            actual = trained(everything, x.to(dtype), *others)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_a_scaled_loss_keeps_a_float16_gradient_from_underflowing(device):
    x, target, _ = operands(device=device)
    half, weight = (x / 4).half().requires_grad_(), torch.tensor([1e-8, 1, 1, 1, 1], device=device)
    target = target.clamp(max=0)
    (2**15 * fused.cross_entropy(half, target, weight, reduction="sum")).backward()
    wide = half.detach().float().requires_grad_()
    (2**15 * fused.cross_entropy(wide, target, weight, reduction="sum")).backward()
    torch.testing.assert_close(half.grad, wide.grad.half(), rtol=1e-3, atol=1e-7)


def test_a_gpu_that_the_kernels_cannot_serve():
    inputs = operands()
    expected = trained(everything, *inputs)
    with mock.patch.object(_native, "has_kernels", return_value=False):
        assert not [
            name for name in ops_run_by(everything, *inputs) if "interp_ext::resize_" in name
        ]
        torch.testing.assert_close(trained(everything, *inputs), expected)


def test_meta_tensors():
    inputs = operands()
    results = trained(everything, *(x.to("meta") for x in inputs))
    for actual, expected in zip(results, trained(everything, *inputs), strict=True):
        assert actual.is_meta and (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


class Tagged(torch.Tensor):
    """An ordinary tensor but for its type, as torchvision's masks and MONAI's images are."""


def test_a_subclass_of_ordinary_data_keeps_its_type_and_the_kernels():
    inputs = operands()
    tagged = [x.as_subclass(Tagged) for x in inputs]
    assert {type(result) for result in everything(*tagged)} == {Tagged}
    assert_trains_like_eager(everything, *tagged)
    assert_is_fused(everything, *tagged)


def test_a_subclass_keeps_its_type_when_training_shrinks_it():
    x = operands()[0].as_subclass(Tagged).requires_grad_()
    assert {type(result) for result in fused.max(x, 2)} == {Tagged}


class Boxed(torch.Tensor):
    """Holds its data elsewhere, and knows no op but torch's and `resize`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        self = cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), dtype=inner.dtype)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args, kwargs=None):
        assert "resize_" not in op.name()
        inner_args, inner_kwargs = tree_map_only(cls, lambda x: x.inner, (args, kwargs or {}))
        results = tree_map_only(torch.Tensor, cls, op(*inner_args, **inner_kwargs))
        return return_and_correct_aliasing(op, args, kwargs or {}, results)


def test_a_wrapper_subclass_sees_only_ops_that_it_knows():
    inputs = operands()
    expected = trained(everything, *inputs)
    results = trained(everything, *map(Boxed, inputs))
    torch.testing.assert_close(tuple(result.inner for result in results), expected)
    with torch.inference_mode():
        labels = fused.argmax(Boxed(inputs[0].clone()), 9)
    assert torch.equal(labels.inner, fused.argmax(inputs[0], 9))


def test_a_wrapper_subclass_in_a_compiled_graph():
    x, target, _ = operands()

    def loss(x):
        return (fused.cross_entropy(x, target),)

    for pair, expected in zip(
        trained(trace(loss), TwoTensor(x, 2 * x)), trained(loss, 2 * x), strict=True
    ):
        torch.testing.assert_close(pair.b, expected)
