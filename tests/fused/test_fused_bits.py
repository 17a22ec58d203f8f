"""The same bits on every run, for every thread count, and wherever the operands lie in memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.checks import assert_same_bits
from support.fused_cases import FusedCase
from support.fused_checks import all_results
from support.kernels import on_each_instruction_set, thread_count
from support.tensors import beside_unreadable_page

# Large enough for several threads, which can share them out only along different dimensions.
THREADED_CASES = [
    FusedCase((1, 19, 24, 30), (90, 125)),
    FusedCase((7, 5, 20, 20), (70, 80), "cubic", torch.bfloat16, "channels_last"),
    FusedCase((1, 9, 3000), (20_000,)),
    FusedCase((1, 6, 9, 8, 10), (33, 30, 35), dtype=torch.float64),
    FusedCase((1, 4, 300, 200), (170, 150), "linear_aa"),
]


def assert_all_same_bits(runs):
    first, *others = runs
    for other in others:
        for name, expected in first.items():
            assert_same_bits(other[name], expected)


@pytest.mark.parametrize("case", THREADED_CASES, ids=str)
def test_every_thread_count(case, device):
    x, target = case.input(device), case.target(device)

    def run(threads):
        with thread_count(threads):
            return all_results(x, target, **case.options)

    for runs in on_each_instruction_set(device, lambda: [run(n) for n in (1, 2, 5)]).values():
        assert_all_same_bits(runs)


def test_calls_from_several_threads_at_once(device):
    cases = [FusedCase((2, 7, 9, 9), (30 + i, 50 - i)) for i in range(4)] * 2
    calls = [(case.input(device), case.target(device)) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda call: all_results(*call), calls))
    for call, results in zip(calls, together, strict=True):
        assert_all_same_bits([all_results(*call), results])


@pytest.mark.parametrize("target_dtype", [torch.int64, torch.uint8], ids=str)
@pytest.mark.parametrize(
    "case",
    [
        FusedCase((1, 1, 1), (3,)),
        FusedCase((1, 3, 3, 5), (7, 19)),
        FusedCase((1, 3, 3, 5), (7, 19), dtype=torch.float16, layout="channels_last"),
        FusedCase((2, 19, 2, 9), (8, 36), "cubic", layout="channels_last"),
        FusedCase((1, 5, 7, 45), (3, 11), "linear_aa", torch.bfloat16),
        FusedCase((1, 2, 2, 3, 3), (5, 4, 9), dtype=torch.float64, layout="every_other"),
    ],
    ids=str,
)
def test_reads_stay_inside(case, target_dtype):
    """AddressSanitizer does not see gathers and masked loads. Here a stray read is a crash."""
    operands = case.input(), case.target(dtype=target_dtype, ignore_index=0)
    copies = [[beside_unreadable_page(x, side) for x in operands] for side in ("start", "end")]

    def run():
        return [all_results(*call, **case.options) for call in (operands, *copies)]

    for runs in on_each_instruction_set("cpu", run).values():
        assert_all_same_bits(runs)
