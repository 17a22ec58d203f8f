"""Programs that share Inductor's disk cache. Importing this does not import interp_ext."""

import sys
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters

from support.processes import call_each_in_a_fork
from support.profiling import kernels_run_by


def compile_and_run(function):
    """Whose kernels run, and whether the code came from the cache."""
    torch.compiler.reset()
    counters.clear()
    compiled, x = torch.compile(function), torch.ones(1, 3, 8, 8)
    compiled(x)
    hits = counters["aot_autograd"]["autograd_cache_hit"], counters["inductor"]["fxgraph_cache_hit"]
    return [kernels_run_by(compiled, x), "cached" if any(hits) else "compiled"]


# Inductor leaves these to kernels, so there is no C++ to compile.
def stock(x):
    return F.interpolate(x, 5, mode="bilinear", antialias=True)


def direct(x):
    return sys.modules["interp_ext"].interpolate(x, 6, mode="bilinear", antialias=True)


def unrelated(x):
    return x[0, 0] @ x[0, 1]


def run_with_the_package(ours):
    """`ours` says where the graphs that hold our op must come from."""
    assert "interp_ext" not in sys.modules
    import interp_ext

    assert compile_and_run(stock) == ["torch", "cached"]
    assert compile_and_run(direct) == ["ours", ours]
    with interp_ext.patch(), ThreadPoolExecutor() as pool:
        assert pool.submit(compile_and_run, stock).result() == ["ours", ours]
        assert compile_and_run(unrelated) == ["none", "cached"]
        with interp_ext.patch(devices="cuda"):
            assert compile_and_run(stock)[0] == "torch"


def upgrade_and_run():
    """The working directory holds a copy of the package."""
    with open("interp_ext/_integrations/inductor/__init__.py", "a") as lowering:
        lowering.write("\n")
    run_with_the_package("compiled")


def run_in_turn():
    assert compile_and_run(stock) == ["torch", "compiled"]
    assert compile_and_run(unrelated) == ["none", "compiled"]
    return call_each_in_a_fork(
        {
            "first": lambda: run_with_the_package("compiled"),
            "again": lambda: run_with_the_package("cached"),
            "upgraded": upgrade_and_run,
        }
    )
