"""`torch.func`, autocast, checkpointing and unusual tensors, each beside stock torch."""

import contextlib
import functools

import pytest
import torch
import torch.nn.functional as F
from support.cases import METHODS, method_arguments
from support.oracles.stock import HAS_LANCZOS
from support.profiling import OUR_OP, kernels_run_by, ops_run_by
from support.tensors import DENSE_LAYOUTS, random_tensor
from torch import func
from torch._subclasses import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

from interp_ext import _native, interpolate, patch

pytestmark = pytest.mark.torch_internals

IMAGE = random_tensor((2, 3, 4, 5), torch.float64)
BILINEAR = {"size": (7, 3), "mode": "bilinear"}


def patched(*arguments, **options):
    with patch():
        return F.interpolate(*arguments, **options)


@pytest.fixture(params=[interpolate, patched], ids=["direct", "patched"])
def ours(request):
    return request.param


def assert_like_stock(ours, use, **options):
    """`use` takes a function of one tensor."""
    actual, expected = (
        use(functools.partial(function, **options or BILINEAR))
        for function in (ours, F.interpolate)
    )
    torch.testing.assert_close(actual, expected)


def loss(resize):
    return lambda x: resize(x).sin().sum()


def batch_of(x, dim=0):
    return torch.stack([x, x.cos(), x.flip(-1)], dim)


TRANSFORMS = {
    "vmap": lambda f, x: func.vmap(f)(batch_of(x)),
    "vmap_inner_dim": lambda f, x: func.vmap(f, in_dims=3, out_dims=1)(batch_of(x, 3)),
    "vmap_nested": lambda f, x: func.vmap(func.vmap(f))(batch_of(batch_of(x))),
    "vmap_over_another": lambda f, x: func.vmap(lambda y: f(x) * y)(x.flatten()),
    "grad": lambda f, x: func.grad(loss(f))(x),
    "per_sample_grad": lambda f, x: func.vmap(func.grad(loss(f)))(batch_of(x)),
    "grad_of_vmap": lambda f, x: func.grad(loss(func.vmap(f)))(batch_of(x)),
    "jvp": lambda f, x: func.jvp(f, (x,), (x.cos(),)),
    "jacrev": lambda f, x: func.jacrev(f)(x),
    "jacfwd": lambda f, x: func.jacfwd(f)(x),
    "hessian": lambda f, x: func.hessian(loss(f))(x),
    "functionalize": lambda f, x: func.functionalize(lambda x: f(x).add_(1))(x),
    "vectorized_jacobian": lambda f, x: torch.autograd.functional.jacobian(f, x, vectorize=True),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_function_transforms(name, ours, device):
    assert_like_stock(ours, lambda resize: TRANSFORMS[name](resize, IMAGE.to(device)))


def test_vmap_over_empty_batches(device):
    batch = batch_of(IMAGE[:0].to(device))
    assert func.vmap(interpolate)(batch, **BILINEAR).shape == (3, 0, 3, 7, 3)


@pytest.mark.filterwarnings("error")
def test_vmap_resizes_a_batch_at_once(device):
    def calls(samples):
        batch = IMAGE.to(device).expand(samples, *IMAGE.shape)
        per_sample = func.vmap(func.grad(loss(functools.partial(interpolate, size=9))))
        return ops_run_by(per_sample, batch).count(OUR_OP)

    assert calls(2) == calls(20)


@pytest.mark.parametrize("dims", [[0, 1], [-1, 0], [-2, 3], [1, 2, 0, 3]], ids=str)
def test_vmap_over_any_axes_with_a_region(dims, device):
    def resize(x):
        region = [-0.3, 0.8] * len(dims)
        return torch.ops.interp_ext.resize(x, dims, [6] * len(dims), region=region, fill=7.0)

    batch = batch_of(IMAGE.to(device), 2)
    expected = torch.stack([resize(sample) for sample in batch.unbind(2)])
    torch.testing.assert_close(func.vmap(resize, in_dims=2)(batch), expected)


def methods_that_torch_has(rank):
    for method in METHODS:
        options = method_arguments(method, rank)
        is_image_only = options.get("antialias") or "cubic" in method
        if (rank == 4 or not is_image_only) and (HAS_LANCZOS or method != "lanczos"):
            yield options


@pytest.mark.parametrize("rank", [3, 4, 5])
@pytest.mark.parametrize("device_type", ["cpu", "cuda"])
def test_autocast_gives_torchs_dtypes(device_type, rank, ours, monkeypatch):
    # Fake tensors need neither a GPU nor kernels for one, nor torch's for half-precision antialias.
    monkeypatch.setattr(_native, "has_kernels", lambda _: True)
    was_enabled = torch.is_autocast_enabled(device_type)
    torch.set_autocast_enabled(device_type, True)
    try:
        with FakeTensorMode():
            for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
                x = torch.empty((2, 3, 4, 5, 6)[:rank], dtype=dtype, device=device_type)
                for options in methods_that_torch_has(rank):
                    expected = F.interpolate(x, 3, **options).dtype
                    assert ours(x, 3, **options).dtype == expected, (dtype, options)
    finally:
        torch.set_autocast_enabled(device_type, was_enabled)


def test_training_under_autocast(ours, device):
    def gradient(resize):
        weight = torch.eye(5, device=device, requires_grad=True)
        with torch.autocast(device.type, torch.bfloat16):
            output = resize(IMAGE.to(device).float() @ weight)
        return output, torch.autograd.grad(output.sum(), weight)

    assert_like_stock(ours, gradient, scale_factor=2)


def test_inference_mode(ours, device):
    with torch.inference_mode():
        x = IMAGE.to(device) + 1
        assert_like_stock(ours, lambda resize: resize(x))
        assert ours(x, 3).is_inference()
    assert_like_stock(ours, lambda resize: resize(x))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant, ours, device):
    def gradient(resize):
        x = IMAGE.to(device).clone().requires_grad_()
        checkpoint(loss(resize), x, use_reentrant=reentrant).backward()
        return x.grad

    assert_like_stock(ours, gradient)


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
@pytest.mark.parametrize("kind", ["meta", "fake"])
def test_tensors_without_data_get_the_real_shape_and_strides(kind, layout, ours):
    real = random_tensor((2, 3, 4, 5), layout=layout)
    mode = FakeTensorMode()
    x = (real.to("meta") if kind == "meta" else mode.from_tensor(real)).requires_grad_()
    for options in methods_that_torch_has(4):
        expected = F.interpolate(real, scale_factor=1.5, **options)
        with mode if kind == "fake" else contextlib.nullcontext():
            output = ours(x, scale_factor=1.5, **options)
            assert torch.autograd.grad(output.sum(), x)[0].shape == real.shape
        assert (output.shape, output.stride()) == (expected.shape, expected.stride())
        assert (type(output), output.device) == (type(x), x.device)


def test_a_plain_subclass_keeps_its_type_and_gets_our_kernels(ours):
    class Tagged(torch.Tensor):
        pass

    x = IMAGE.as_subclass(Tagged)
    assert type(ours(x, 7)) is type(F.interpolate(x, 7)) is Tagged
    assert kernels_run_by(ours, x, 7) == "ours"
    assert_like_stock(ours, lambda resize: resize(x))


def test_a_wrapper_subclass_passes_our_op_on(ours):
    pair = TwoTensor(IMAGE, IMAGE.cos())
    assert_like_stock(ours, lambda resize: (resize(pair).a, resize(pair).b))
    assert kernels_run_by(ours, pair, 7) == "ours"


def test_an_override_that_knows_only_torchs_function_gets_torchs_call(ours):
    class Duck:
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return (args, kwargs) if function is F.interpolate else NotImplemented

    duck = Duck()
    assert ours(duck, 7, mode="linear") == F.interpolate(duck, 7, mode="linear")


def test_a_subclass_that_knows_only_torchs_ops_gets_those(ours):
    class AtenOnly(TwoTensor):
        @classmethod
        def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
            return op(args[0].a, *args[1:]) if op.namespace == "aten" else NotImplemented

    assert_like_stock(ours, lambda resize: resize(AtenOnly(IMAGE, IMAGE)))


def test_a_mode_sees_one_call_and_our_kernels_still_run(ours):
    seen = []

    class Recording(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    def call():
        with Recording():
            ours(IMAGE, 7)

    assert kernels_run_by(call) == "ours"
    assert seen == [F.interpolate if ours is patched else interpolate]
