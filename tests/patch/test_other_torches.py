"""Before our import, `F.interpolate` may be a newer torch's, or wrapped by another library."""

import functools
import inspect
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from support.processes import call_each_in_a_fork, call_in_new_process
from support.profiling import kernels_run_by

pytestmark = pytest.mark.torch_internals

IMAGE = torch.arange(16.0).view(1, 1, 4, 4)

NEWER_TORCH = """
def interpolate(input, size=None, scale_factor=None, mode="nearest", align_corners=None,
                recompute_scale_factor=None, antialias=False{new_parameters}):
    if mode == "novel" or locals().get("gain", 1) != 1 or locals().get("padding"):
        return input.new_full((), 42)
    return todays_interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
"""


def upgrade_torch(new_parameters=""):
    F.todays_interpolate = F.interpolate
    exec(NEWER_TORCH.format(new_parameters=new_parameters), vars(F))


def a_new_mode():
    upgrade_torch()
    import interp_ext

    interp_ext.patch()
    for function in (F.interpolate, interp_ext.interpolate):
        assert function(IMAGE, 3, mode="novel") == 42
        assert function(IMAGE, mode="novel", antialias=True, align_corners=True) == 42
        assert kernels_run_by(function, IMAGE, 3) == "ours"


def new_parameters():
    upgrade_torch(", gain=1, *, padding=None")
    signature = inspect.signature(F.interpolate)
    import interp_ext

    with interp_ext.patch():
        assert inspect.signature(F.interpolate) == signature
        assert F.interpolate(IMAGE, 3, None, "nearest", None, None, False, 2) == 42
        assert F.interpolate(IMAGE, 3, padding="wrap") == 42
        for call in (
            lambda: F.interpolate(IMAGE, 3),
            lambda: F.interpolate(input=IMAGE, size=3, gain=1, padding=None),
            lambda: F.interpolate(IMAGE, 3, None, "nearest", None, None, False, 1),
        ):
            assert kernels_run_by(call) == "ours"
        with pytest.raises(TypeError, match="misspelt"):
            F.interpolate(IMAGE, 3, misspelt=1)
        with interp_ext.patch(devices="cuda"):
            assert kernels_run_by(F.interpolate, IMAGE, 3) == "torch"
    assert kernels_run_by(F.interpolate, IMAGE, 3) == "torch"


def a_partial_of_a_decorated_function():
    stock = F.interpolate
    decorated = functools.wraps(stock)(lambda *args, **kwargs: stock(*args, **kwargs))
    F.interpolate = functools.partial(decorated, mode="bilinear")
    expected = F.interpolate(IMAGE, 3)
    import interp_ext

    assert torch.equal(interp_ext.interpolate(IMAGE, 3), stock(IMAGE, 3))
    with interp_ext.patch():
        assert kernels_run_by(F.interpolate, IMAGE, 3) == "ours"
        torch.testing.assert_close(F.interpolate(IMAGE, 3), expected)


def check_a_replacement_is_left_alone(replacement):
    F.interpolate = replacement
    import interp_ext

    assert kernels_run_by(interp_ext.interpolate, IMAGE, 3) == "ours"
    with pytest.raises(RuntimeError, match="Import interp_ext first"):
        interp_ext.patch()
    assert not interp_ext.is_patched()
    interp_ext.unpatch()
    assert kernels_run_by(F.interpolate, IMAGE, 3) == "torch"


def another_function(stock=F.interpolate):
    check_a_replacement_is_left_alone(lambda *args: stock(*args))


def a_callable_object():
    check_a_replacement_is_left_alone(mock.Mock(side_effect=F.interpolate))


CASES = [
    a_new_mode,
    new_parameters,
    a_partial_of_a_decorated_function,
    another_function,
    a_callable_object,
]


def run_cases():
    return call_each_in_a_fork({case.__name__: case for case in CASES})


@pytest.fixture(scope="module")
def failures():
    return call_in_new_process(run_cases)


@pytest.mark.parametrize("name", [case.__name__ for case in CASES])
def test_importing_and_patching_work_on(name, failures):
    assert not failures[name], failures[name]
