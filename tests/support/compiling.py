"""Checks of a function under `torch.compile`."""

import torch

from support.checks import assert_same_bits
from support.tensors import random_tensor, random_values


def trace(function, **options):
    """Traces forward and backward as Inductor would, without the seconds of generating code."""
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


def assert_trains_like_eager(compiled, eager, x, *arguments):
    x = x.clone().requires_grad_()  # Not a view: Dynamo would guard on the size of its base.
    actual, expected = compiled(x, *arguments), eager(x, *arguments)
    assert_same_bits(actual, expected)
    assert actual.stride() == expected.stride()
    # In the output's layout: compiled code converts to it, and the layout sets the order of sums.
    gradient = torch.empty_like(expected).copy_(random_tensor(expected.shape, seed=2))
    assert_same_bits(*(torch.autograd.grad(y, x, gradient)[0] for y in (actual, expected)))


def assert_one_graph_serves(function, first_call, *later_calls):
    compiled = trace(function, dynamic=True)
    assert_trains_like_eager(compiled, function, *first_call)
    with torch.compiler.set_stance("fail_on_recompile"):
        for arguments in later_calls:
            assert_trains_like_eager(compiled, function, *arguments)


class Rewritten:
    """A function compiled as Inductor does it, short of generating code, which takes the time.

    `ops` names our ops in its forward graphs.
    """

    def __init__(self, function, fullgraph=True, **options):
        torch.compiler.reset()
        self.ops = []
        self._compiled = torch.compile(
            function, backend=self._compile, fullgraph=fullgraph, **options
        )

    def __call__(self, *inputs):
        return self._compiled(*inputs)

    def _compile(self, model, inputs):
        # Not at the top: they take seconds to import.
        from torch._dynamo.backends.common import aot_autograd
        from torch._functorch.aot_autograd import make_boxed_func
        from torch._inductor import compile_fx, decomposition

        return aot_autograd(
            fw_compiler=lambda graph, _: make_boxed_func(self._record(graph)),
            bw_compiler=lambda graph, _: make_boxed_func(graph),
            decompositions=decomposition.select_decomp_table(),
        )(compile_fx.run_pre_grad_passes(model, inputs), inputs)

    def _record(self, model):
        # Inductor doesn't compute a tensor of which only a length is used.
        needed = {model.graph.output_node()}
        for node in reversed(model.graph.nodes):
            if node in needed and not isinstance(node.meta.get("val"), torch.SymInt):
                needed.update(node.all_input_nodes)
        names = [str(node.target).split(".") for node in model.graph.nodes if node in needed]
        self.ops += [name[1] for name in names if name[0] == "interp_ext"]
        return model


def results_and_gradient(function, x, *others):
    x = x.detach().clone().requires_grad_(x.requires_grad)
    results = function(x, *others)
    results = list(results) if isinstance(results, tuple) else [results]
    sums = [(y * random_values(y.shape).to(y)).sum() for y in results if y.requires_grad]
    return results + list(torch.autograd.grad(sums, x)) if sums else results


def assert_same_results(actual, expected, *inputs, **tolerances):
    """Of two functions, in values, dtypes and strides, and in the gradient of the first input."""
    ours, theirs = results_and_gradient(actual, *inputs), results_and_gradient(expected, *inputs)
    torch.testing.assert_close(ours, theirs, equal_nan=True, **tolerances)
    for a, b in zip(ours, theirs, strict=True):
        assert a.requires_grad == b.requires_grad
        assert a.grad_fn is None or strides(a) == strides(b)
        assert a.is_floating_point() or strides(a) == strides(b)


def strides(tensor):
    return [stride for stride, n in zip(tensor.stride(), tensor.shape, strict=True) if n > 1]
