"""As a decorator, `patch` is on during each call and at no other time."""

import asyncio
import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from support.profiling import kernels_run_by
from torch import nn
from torch.utils.checkpoint import checkpoint

from interp_ext import is_patched, patch, unpatch

pytestmark = pytest.mark.torch_internals

IMAGE = torch.rand(1, 3, 5, 6, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def check_that_the_patch_is_not_left_on():
    torch.compiler.reset()
    yield
    was_patched = is_patched()
    unpatch()
    assert not was_patched


def shrink(x=IMAGE):
    """Shrinks an image."""
    return F.interpolate(x, 3, mode="bilinear", antialias=True)


@patch
def depth_of_patched_calls(depth):
    below = depth_of_patched_calls(depth - 1) if depth > 1 else 0
    return below + is_patched()


@pytest.mark.parametrize(
    ("decorate", "kernels"),
    [
        (patch, "ours"),
        (lambda function: patch()(function), "ours"),
        (lambda function: patch(devices="cpu")(function), "ours"),
        (lambda function: patch(devices="cuda")(function), "torch"),
    ],
    ids=["bare", "called", "cpu", "cuda"],
)
def test_only_calls_are_patched(decorate, kernels):
    decorated = decorate(shrink)
    assert kernels_run_by(shrink) == "torch"
    assert kernels_run_by(decorated) == kernels
    assert (decorated.__name__, decorated.__doc__) == (shrink.__name__, shrink.__doc__)
    assert list(inspect.signature(decorated).parameters) == ["x"]
    compiled = torch.compile(decorated, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(IMAGE), shrink())
    assert kernels_run_by(compiled, IMAGE) == kernels


def test_one_decorator_serves_many_functions_and_leaves_other_patches_on():
    with patch():
        decorator = patch()
        first, second = decorator(lambda: is_patched()), decorator(lambda: 1 / 0)
        assert is_patched()
    assert first()
    with pytest.raises(ZeroDivisionError):
        second()


def test_recursion_and_pickling():
    assert pickle.loads(pickle.dumps(depth_of_patched_calls))(3) == 3


def test_every_kind_of_method():
    class Methods:
        @patch
        def plain(self, function, options):
            return self, function, options, is_patched()

        @patch
        @classmethod
        def of_class(cls):
            return cls, is_patched()

        @patch()
        @staticmethod
        def static():
            return is_patched()

    methods = Methods()
    assert methods.plain(function=1, options=2) == (methods, 1, 2, True)
    assert methods.of_class() == (Methods, True)
    assert methods.static()


@pytest.mark.parametrize("target", [nn.Upsample, nn.Upsample(3)], ids=["class", "model"])
def test_what_a_wrapper_could_not_stand_in_for_is_refused(target):
    for decorator in (patch, patch()):
        with pytest.raises(TypeError, match="decorate its forward"):
            decorator(target)


def test_a_call_that_ends_leaves_another_threads_patched():
    started, other_has_ended = threading.Event(), threading.Event()

    @patch
    def slow():
        started.set()
        other_has_ended.wait()
        return is_patched()

    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(slow)
        started.wait()
        patch(shrink)()
        other_has_ended.set()
    assert call.result()


def test_a_generator_is_patched_only_while_it_runs():
    closed = []

    @patch
    def conversation():
        try:
            reply = yield is_patched()
            yield reply, is_patched()
        except KeyError:
            return "caught", is_patched()
        finally:
            closed.append(is_patched())

    assert inspect.isgeneratorfunction(conversation)
    first, second = conversation(), conversation()
    assert next(first) and next(second) and not is_patched()
    assert first.send("hello") == ("hello", True)
    first.close()
    with pytest.raises(StopIteration) as stop:
        second.throw(KeyError())
    assert stop.value.value == ("caught", True)
    assert closed == [True, True]


def test_a_coroutine_is_patched_until_it_returns():
    @patch
    async def serve():
        return await asyncio.to_thread(is_patched)

    assert inspect.iscoroutinefunction(serve)
    call = serve()
    assert not is_patched()
    assert asyncio.run(call)


def test_an_async_generator_is_patched_only_while_it_runs():
    seen = []

    @patch
    async def stream():
        try:
            seen.append((yield is_patched()))
            yield is_patched()
        finally:
            seen.append(is_patched())

    async def consume():
        assert [(inside, is_patched()) async for inside in stream()] == [(True, False)] * 2
        abandoned = stream()
        await anext(abandoned)
        await abandoned.asend("hello")
        await abandoned.aclose()

    asyncio.run(consume())
    assert seen == [None, True, "hello", True]


class Decorated(nn.Module):
    @patch
    def forward(self, x):
        return shrink(x) + is_patched()


def with_a_graph_break(x):
    x = shrink(x)
    torch._dynamo.graph_break()
    return shrink(x)


def with_a_block(x):
    with patch():
        return shrink(x)


patched_shrink = patch(shrink)

COMPILED = {
    "forward": (nn.Sequential(Decorated()), True),
    "layer": (patch(nn.Sequential(nn.Upsample(7)).forward), True),
    "checkpoint": (patch(lambda x: checkpoint(shrink, x, use_reentrant=False)), True),
    "cond": (patch(lambda x: torch.cond(x.sum() > 0, shrink, shrink, (x,))), True),
    "checkpointed": (lambda x: checkpoint(patched_shrink, x, use_reentrant=False), False),
    "graph_break": (patch(with_a_graph_break), False),
    "block": (with_a_block, False),
}


@pytest.mark.filterwarnings("error:Dynamo")
@pytest.mark.parametrize("name", COMPILED)
def test_compiled_code_is_patched_too(name):
    function, fullgraph = COMPILED[name]
    compiled = torch.compile(function, backend="aot_eager", fullgraph=fullgraph)
    assert torch.equal(compiled(IMAGE), function(IMAGE))
    assert kernels_run_by(compiled, IMAGE) == "ours"


def test_the_rest_of_a_compiled_graph_is_not_patched():
    decorated = patch(shrink)
    both = torch.compile(lambda x: decorated(x) + shrink(x), backend="aot_eager", fullgraph=True)
    both(IMAGE)
    assert kernels_run_by(both, IMAGE) == "both"


def test_decorated_functions_do_not_share_a_limit_on_recompiles():
    with torch._dynamo.config.patch(recompile_limit=1):
        for function in (shrink, lambda x: x + 1):
            compiled = torch.compile(patch(function), backend="eager", fullgraph=True)
            torch.testing.assert_close(compiled(IMAGE), function(IMAGE))


@pytest.mark.parametrize(("outer", "inner"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_the_innermost_decorator_decides_in_compiled_code(outer, inner):
    nested = patch(shrink, devices=inner)
    cases = [(nested, "ours" if inner == "cpu" else "torch")]
    cases += [(lambda x: nested(x) + shrink(x), "both")]
    for function, expected in cases:
        function = patch(function, devices=outer)
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
        compiled(IMAGE)
        assert kernels_run_by(compiled, IMAGE) == kernels_run_by(function, IMAGE) == expected
