"""The plans for four GPUs, held to the bounds that docs/cuda.md states. No kernel runs."""

import functools
import json
import math
import mmap
import random
import re
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from support import emulation
from support.cases import DTYPES, MAIN_METHODS, method_arguments

from interp_ext import interpolate

pytestmark = pytest.mark.skipif(not emulation.LIBRARY, reason="needs `make emulate`")

MOST_ELEMENTS = 2**26
PREPARING = ("survey", "tables")


class Call(NamedTuple):
    name: str
    shape: tuple
    arguments: dict
    dtype: torch.dtype = torch.float32
    layout: str = "contiguous"


class Plan(NamedTuple):
    call: Call
    backward: bool
    bytes: int  # That are read or written.
    launches: list

    @property
    def summing(self):
        """The launches that read the data."""
        return [x for x in self.launches if not x.kernel.startswith((*PREPARING, "parts", "copy"))]

    def __str__(self):
        return f"{self.call} {'backward' if self.backward else 'forward'}: {self.launches}"


def workloads():
    path = Path(__file__).parents[2] / "benchmarks/suites/workloads.json"
    return [
        Call(row["name"], row["shape"], row["kwargs"], getattr(torch, row["dtype"]), row["layout"])
        for row in json.loads(path.read_text())
    ]


def extremes():
    """Few targets, few rows, or very uneven sides."""
    area, linear = {"mode": "area"}, {"mode": "linear"}
    return [
        Call("mean", (1, 3, 2048, 2048), {"size": 1, **area}),
        Call("mean of a plane", (1, 1, 4096, 4096), {"size": 1, **area}, torch.bfloat16),
        Call(
            "mean of bytes", (1, 3, 2048, 2048), {"size": 1, **area}, torch.uint8, "channels_last"
        ),
        Call("mean of channels", (8, 256, 64, 64), {"size": 1, **area}, layout="channels_last"),
        Call("mean of small planes", (64, 2048, 7, 7), {"size": 1, **area}),
        Call("thumbnail", (1, 3, 2160, 3840), {"size": (9, 16), **area}, torch.uint8),
        Call("audio down", (1, 1, 4_800_000), {"size": 1_600_000, **linear}),
        Call("audio up", (1, 2, 1_600_000), {"size": 4_800_000, **linear}),
        Call("audio filtered", (1, 1, 4_800_000), {"size": 1_600_000, "antialias": True, **linear}),
        Call("frames", (1, 1, 4_800_000), {"size": 6_000_000, "mode": "nearest"}),
        Call("column", (1, 1, 1_000_000, 2), {"size": (1_500_000, 3), "mode": "bilinear"}),
    ]


def random_calls(count=1000):
    generator = random.Random(0)

    def up_to(most):
        return round(most ** generator.random())

    while count:
        axes = generator.choice([1, 2, 2, 2, 3])
        longest = {1: 2**22, 2: 2**12, 3: 2**8}[axes]
        shape = (up_to(64), up_to(1024), *(up_to(longest) for _ in range(axes)))
        ratio = 16 ** generator.uniform(-1, 1)
        related = generator.random() < 0.7
        size = [math.ceil(n * ratio) if related else up_to(longest) for n in shape[2:]]
        if max(math.prod(shape), math.prod([*shape[:2], *size])) <= MOST_ELEMENTS:
            arguments = {"size": size} | method_arguments(generator.choice(MAIN_METHODS), axes + 2)
            layout = generator.choice(["contiguous", "channels_last"])
            yield Call("random", shape, arguments, generator.choice(DTYPES), layout)
            count -= 1


@functools.cache
def untouched_memory():
    return torch.frombuffer(mmap.mmap(-1, 8 * MOST_ELEMENTS), dtype=torch.uint8)


def blank(shape, dtype, layout):
    values = untouched_memory().view(dtype)[: math.prod(shape)]
    if layout == "contiguous":
        return values.view(shape)
    return values.view(shape[0], *shape[2:], shape[1]).movedim(-1, 1)


def taps_per_axis(call):
    """Infinite if that depends on the sizes."""
    mode = call.arguments.get("mode", "nearest")
    if mode == "area" or call.arguments.get("antialias"):
        return math.inf
    return 4 if mode.endswith("cubic") else 2 if mode.endswith("linear") else 1


def plans_of(call):
    x = blank(call.shape, call.dtype, call.layout).requires_grad_(call.dtype.is_floating_point)
    outputs = []
    launches = emulation.launches_of(
        lambda: outputs.append(interpolate(x, **call.arguments)), dry_run=True
    )
    (output,) = outputs
    # Without antialiasing, shrinking may skip most of the input.
    most_read = output.nbytes * taps_per_axis(call) ** (x.ndim - 2)
    yield Plan(call, False, min(x.nbytes, most_read) + output.nbytes, launches)
    if x.requires_grad:
        gradient = blank(output.shape, call.dtype, call.layout)
        backward = functools.partial(torch.autograd.grad, output, x, gradient)
        launches = emulation.launches_of(backward, dry_run=True)
        yield Plan(call, True, x.nbytes + output.nbytes, launches)


@functools.cache
def plans(calls, device):
    emulation.use_route("fastest", emulation.DEVICES[device])
    return [plan for call in calls() for plan in plans_of(call)]


def share(plans, holds):
    return sum(map(holds, plans)) / len(plans)


def breaking(plans, holds):
    assert plans
    return [str(plan) for plan in plans if not holds(plan)]


@pytest.fixture(params=emulation.DEVICES)
def gpu(request):
    return request.param


@pytest.mark.parametrize("calls", [workloads, extremes, random_calls])
def test_launches(calls, gpu):
    def most(plan):
        call = plan.call
        if call.dtype == torch.uint8 and taps_per_axis(call) > 1:
            return 4 * (len(call.shape) - 2)
        if taps_per_axis(call) < math.inf and (calls is not random_calls or not plan.backward):
            return 1
        return 4 if calls is random_calls else 2

    assert breaking(plans(calls, gpu), lambda plan: len(plan.launches) <= most(plan)) == []


def test_nearly_every_plain_gradient_is_one_launch(gpu):
    plain = [x for x in plans(random_calls, gpu) if x.backward and taps_per_axis(x.call) < math.inf]
    assert share(plain, lambda plan: len(plan.launches) == 1) >= 0.97


@pytest.mark.parametrize(
    ("calls", "least_blocks", "least_threads"),
    [(workloads, 1, 128), (extremes, 1, 128), (random_calls, 1 / 3, 96)],
)
def test_share_of_the_device_in_use(calls, least_blocks, least_threads, gpu):
    count = emulation.DEVICES[gpu].multiprocessors
    large = [plan for plan in plans(calls, gpu) if plan.bytes >= 8 << 20 and plan.summing]

    def fills(blocks, threads):
        return lambda plan: any(
            x.blocks >= blocks * count and x.blocks * x.threads >= threads * count
            for x in plan.summing
        )

    assert breaking(large, fills(least_blocks, least_threads)) == []
    assert share(large, fills(1, 512)) >= 0.9


@pytest.mark.parametrize("calls", [workloads, extremes, random_calls])
def test_longest_loop(calls, gpu):
    def within(rounds):
        return lambda plan: all(launch.longest_loop <= rounds for launch in plan.launches)

    assert breaking(plans(calls, gpu), within(4096)) == []
    if calls is random_calls:
        assert share(plans(calls, gpu), within(256)) >= 0.98
    else:
        floats = [plan for plan in plans(calls, gpu) if plan.call.dtype.is_floating_point]
        assert breaking(floats, within(128)) == []


@pytest.mark.parametrize(("calls", "least_threads"), [(workloads, 256), (random_calls, 128)])
def test_shared_memory_leaves_room_for_threads(calls, least_threads, gpu):
    device = emulation.DEVICES[gpu]

    def fits(launch):
        blocks = device.shared_bytes // max(launch.shared_bytes + device.reserved_shared_bytes, 1)
        return (
            launch.shared_bytes <= device.block_shared_bytes
            and blocks * launch.threads >= least_threads
        )

    assert breaking(plans(calls, gpu), lambda plan: all(map(fits, plan.summing))) == []


def test_long_signals_and_means_of_bytes_are_not_summed_in_float64(gpu):
    def holds(plan):
        return not any(re.search("float64|untabulated", x.kernel) for x in plan.launches)

    means = [x for x in plans(random_calls, gpu) if x.call.arguments["mode"] == "area"]
    of_bytes = [plan for plan in means if plan.call.dtype == torch.uint8]
    assert breaking([*plans(workloads, gpu), *plans(extremes, gpu), *of_bytes], holds) == []
