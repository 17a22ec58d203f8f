"""A batch too large for the caches is tiled and prefetched, yet gives its samples' bits."""

import pytest
import torch
from support.cases import Case
from support.checks import assert_same_bits, input_gradient, resizer
from support.kernels import on_each_instruction_set

PREFETCHED_BYTES = 24 * 2**20  # kLevel3Bytes
CASES = [
    Case((52, 7, 45, 83), (90, 166), "linear"),
    Case((52, 3, 26, 27), (203, 211), "linear"),
    Case((110, 3, 21, 25), (133, 300), "cubic", torch.bfloat16),
    Case((17, 70, 9, 10), (70, 81), "linear", layout="channels_last"),
    Case((15, 33, 81, 83), (11, 13), "linear_aa", torch.float64, "channels_last"),
    Case((40, 1, 13, 35, 41), (26, 70, 82), "linear", layout="cropped"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_batch_gives_the_bits_of_its_samples(case):
    x, gradient = case.input(), case.output_gradient()
    assert x.nbytes + gradient.nbytes > PREFETCHED_BYTES

    def both_ways(samples):
        return resizer(case)(x[samples]), input_gradient(
            resizer(case), x[samples], gradient[samples]
        )

    def compare():
        alone = zip(*(both_ways(slice(n, n + 1)) for n in range(len(x))), strict=True)
        for together, samples in zip(both_ways(slice(None)), alone, strict=True):
            assert_same_bits(together, torch.cat(samples))

    on_each_instruction_set("cpu", compare)
