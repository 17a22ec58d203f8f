"""The fused kernels' plans for four GPUs, held to the bounds that docs/cuda.md states."""

import math
import random
from dataclasses import replace

import pytest
import torch
from support import emulation

from interp_ext import fused

pytestmark = pytest.mark.skipif(not emulation.LIBRARY, reason="needs `make emulate`")
shapes = pytest.importorskip(
    "benchmarks.fused.shapes", reason="run python -m pytest in the checkout"
)

MOST_LAUNCHES = {"argmax": 2, "threshold": 3, "cross_entropy": 4, "softmax_stats": 6}


def plans_of(shape):
    """{function: its launches, with those of its gradient}. Nothing runs."""
    # With 32 bits, the functions would resize first to train through strong shrinking.
    x = torch.zeros((), dtype=torch.bfloat16).expand(shape.input)
    size, options = shape.size, shape.fused_options
    boxes = torch.zeros(*shape.input[:2], 4) if shape.boxes else None
    target = torch.empty(len(x), *size, dtype=torch.uint8)

    def stats():
        prob_sum = fused.softmax_stats(x.requires_grad_(), target, **options).prob_sum
        torch.autograd.grad(prob_sum, x, prob_sum)

    calls = {
        "argmax": lambda: fused.argmax(x, size, **options),
        "threshold": lambda: fused.threshold(x, size, boxes=boxes, **options),
    }
    if not shape.first_size:
        calls["cross_entropy"] = lambda: fused.cross_entropy(x.requires_grad_(), target, **options)
        calls["softmax_stats"] = stats
    return {name: emulation.launches_of(call, dry_run=True) for name, call in calls.items()}


def resizing(launches):
    return [launch for launch in launches if "taps" in launch.kernel]


def random_shapes(count):
    chance = random.Random(0)

    def up_to(most):
        return round(most ** chance.random())

    while count:
        axes = chance.choice([1, 2, 2, 2, 3])
        longest = {1: 2**20, 2: 2**11, 3: 2**8}[axes]
        shape = (up_to(16), up_to(300), *(up_to(longest) for _ in range(axes)))
        ratio, is_even = 16 ** chance.uniform(-1, 1), chance.random() < 0.6
        size = tuple(math.ceil(n * ratio) if is_even else up_to(longest) for n in shape[2:])
        mode = chance.choice([None, None, "nearest", "area"])
        antialias = mode is None and chance.random() < 0.3
        if max(math.prod(shape), math.prod([*shape[:2], *size])) <= 2**22:
            yield shapes.Shape("random", shape, size, mode=mode, antialias=antialias)
            count -= 1


@pytest.fixture(params=emulation.DEVICES)
def gpu(request):
    device = emulation.DEVICES[request.param]
    emulation.use_route("fastest", device)
    return device


def test_models_fill_the_device_with_one_image(gpu):
    for shape in shapes.SEGMENTATION + shapes.PADDED + shapes.MASKS:
        for name, launches in plans_of(replace(shape, input=(1, *shape.input[1:]))).items():
            assert len(launches) <= MOST_LAUNCHES[name], (shape, name)
            for launch in resizing(launches):
                assert launch.blocks >= 0.95 * gpu.multiprocessors, (shape, launch)
                assert 2 * launch.shared_bytes <= gpu.shared_bytes, (shape, launch)
                assert launch.longest_loop <= 128, (shape, launch)
                assert ("two taps" in launch.kernel) == (not shape.first_size), (shape, launch)


def test_any_call_fills_the_device_or_is_short(gpu):
    for shape in random_shapes(200):
        ratios = [out / length for out, length in zip(shape.size, shape.input[2:], strict=True)]
        is_usual = len(ratios) < 3 and min(ratios) >= 1 / 16 and max(ratios) <= 16
        chunks = math.ceil(shape.input[1] / 8)
        for name, launches in plans_of(shape).items():
            assert len(launches) <= MOST_LAUNCHES[name], (shape, name)
            for launch in resizing(launches):
                assert launch.shared_bytes <= gpu.block_shared_bytes, (shape, launch)
                if is_usual and launch.blocks < gpu.multiprocessors / 2:
                    assert launch.longest_loop <= 128 * chunks, (shape, launch)
