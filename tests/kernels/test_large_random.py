"""Seeded random calls of thousands to millions of elements, against the reference.

At these sizes a call is cut into tiles, shared between threads, and from 24 MiB prefetched.
"""

import math
import random

import pytest
import torch
from support.cases import DTYPES, METHODS, Case
from support.checks import check_case_forward, check_case_gradient
from support.kernels import thread_count
from support.tensors import DENSE_LAYOUTS, LAYOUTS

CHANNELS = (1, 1, 2, 3, 3, 4, 7, 16, 21, 64, 150)


def log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_case(rng, elements, dtypes):
    """`elements` is roughly the size of the larger of input and output."""
    ratios = [
        rng.choice([0.25, 0.5, 2, 3, 8, log_uniform(rng, 0.5, 2), log_uniform(rng, 1 / 16, 16)])
        for _ in range(rng.choice([1, 2, 2, 2, 3]))
    ]
    if rng.random() < 0.5:
        ratios = ratios[:1] * len(ratios)
    planes = rng.choice([1, 1, 2, 5]), rng.choice(CHANNELS)
    pixels = elements / math.prod([*planes, *(max(ratio, 1) for ratio in ratios)])
    shares = [rng.uniform(0.6, 1.4) for _ in ratios]
    inputs = [math.ceil(pixels ** (share / sum(shares))) for share in shares]
    outputs = [math.ceil(length * ratio) for length, ratio in zip(inputs, ratios, strict=True)]
    layout = rng.choice([*DENSE_LAYOUTS, rng.choice(LAYOUTS)])
    method, dtype = rng.choice(list(METHODS)), rng.choice(dtypes)
    return Case((*planes, *inputs), tuple(outputs), method, dtype, layout)


def draw_calls():
    rng = random.Random(1)
    cases = [random_case(rng, log_uniform(rng, 2e3, 2e6), DTYPES) for _ in range(120)]
    cases += [random_case(rng, 7e6, [torch.float32]) for _ in range(8)]
    return [(case, rng.choice([1, 2, 3, 7])) for case in cases]


@pytest.mark.parametrize(("case", "threads"), draw_calls(), ids=str)
def test_matches_the_reference(case, threads):
    with thread_count(threads):
        check_case_forward(case, "cpu")
        if case.dtype.is_floating_point:
            check_case_gradient(case, "cpu")
