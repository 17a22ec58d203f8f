import os

import pytest
import torch
from hypothesis import settings

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.skips"]

# The same examples on every run. For a wider search: pytest --hypothesis-profile=explore
settings.register_profile("ci", max_examples=150, derandomize=True, deadline=None, database=None)
settings.register_profile(
    "explore", settings.get_profile("ci"), max_examples=5000, derandomize=False
)
settings.load_profile("ci")

# Parallel workers already fill the cores. Tests of threading set their own count.
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)


@pytest.fixture(scope="session", params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return torch.device(request.param)


def pytest_sessionstart():
    """Every machine makes the same plans, and uses all the threads that a test asks for."""
    from support.kernels import TYPICAL_MACHINE

    from interp_ext import _native

    _native.assume_machine(*TYPICAL_MACHINE)


def pytest_runtest_setup():
    """Under `make emulate`, CPU tensors go to the CUDA kernels."""
    from support import emulation  # Not before its asserts are registered for rewriting.

    if emulation.LIBRARY:
        emulation.use_route("fastest")


def pytest_runtest_logreport(report):
    """After a fault in a kernel, every later test on the GPU would fail too. So the process ends:
    a parallel worker is replaced by pytest-xdist, and any other run stops."""
    if report.when != "teardown" or not torch.cuda.is_initialized():
        return
    try:
        torch.cuda.synchronize()
    except RuntimeError as error:
        if "PYTEST_XDIST_WORKER" in os.environ:
            os._exit(1)
        pytest.exit(f"{report.nodeid} left a sticky error: {error}", returncode=1)
