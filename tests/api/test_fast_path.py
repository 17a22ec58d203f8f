"""Plain calls are read in C++ and all others in Python. Both must make the same call of the op."""

import itertools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from interp_ext import _native, functional

pytestmark = pytest.mark.torch_internals

MODES = [*functional._MODES, "bilinear\0", "Nearest", None]
TARGETS = [
    *((size, None) for size in (7, (7,), [7, 3], torch.Size([2, 7, 3]), 0, -1, True, 7.0, 2**70)),
    *((None, scale) for scale in (2, 0.7, [1.7], (1 / 3, 2), [2.0, 0.5, 1.25], 0.01, True)),
    *((None, scale) for scale in (0, -2.0, float("nan"), float("inf"), 1e300)),
    (7, 2.0),
    (None, None),
]


class RecordingCalls(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.call = args[1:], kwargs
        return args[0]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(4, 10), (1, 2, 10), (1, 2, 9, 10), (1, 2, 4, 9, 10)])
def test_a_plain_call_is_the_one_that_python_would_make(shape, mode):
    x, flags = torch.zeros(shape), (None, False, True, 1)
    plain_calls = 0
    with RecordingCalls() as recorder:
        for (size, scale), *options in itertools.product(TARGETS, flags, flags, flags):
            arguments = x, size, scale, mode, *options
            if _native.interpolate_if_plain(*arguments) is not None:
                plain_call = recorder.call
                functional._run_kernels(*arguments)
                assert plain_call == recorder.call, arguments[1:]
                plain_calls += 1
    takes = functional._FILTERS.get(mode, (None, None))[1] in (None, len(shape) - 2)
    assert (plain_calls > 0) == (mode in MODES[:-3] and len(shape) > 2 and takes)


@pytest.mark.parametrize("mode", ["bilinear", "area"])
def test_a_call_that_runs_out_of_memory_is_not_tried_again(mode):
    calls = []

    class OutOfMemory(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            calls.append(func)
            raise torch.OutOfMemoryError

    x = torch.zeros(1, 2, 9, 10)
    with pytest.raises(torch.OutOfMemoryError), OutOfMemory():
        functional.interpolate(x, 7, mode=mode)
    assert calls == [torch.ops.interp_ext.resize.default]
