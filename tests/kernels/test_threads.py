"""Thread counts change no bit, and calls are safe from Python threads and after a fork."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.cases import LARGE_GEOMETRIES, LONG_GEOMETRIES, Case
from support.checks import assert_same_bits, input_gradient, resizer
from support.kernels import on_each_instruction_set, thread_count
from support.tensors import random_tensor

from interp_ext import interpolate

CASES = [
    Case(*geometry, method, dtype, layout)
    for geometry in (*LARGE_GEOMETRIES, LONG_GEOMETRIES[3])
    for method, dtype, layout in (
        ("linear_aa", torch.float32, "contiguous"),
        ("cubic", torch.float32, "channels_last"),
        ("linear_aa", torch.uint8, "channels_last"),
    )
] + [Case((1, 3, 400_009), (2,), "area")]


def forward_and_gradient(case, x, gradient):
    results = [resizer(case)(x)]
    if x.is_floating_point():
        results.append(input_gradient(resizer(case), x, gradient))
    return results


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_thread_count_gives_the_same_bits(case):
    x, gradient = case.input(), case.output_gradient()

    def run_with(threads):
        with thread_count(threads):
            return forward_and_gradient(case, x, gradient)

    runs = on_each_instruction_set("cpu", lambda: [run_with(threads) for threads in (1, 2, 7)])
    for serial, *parallel in runs.values():
        for results in parallel:
            for actual, expected in zip(results, serial, strict=True):
                assert_same_bits(actual, expected)


def test_python_threads_do_not_disturb_each_other(device):
    # More sizes than a cache of plans would hold, and large enough to run without the GIL.
    cases = [Case((1, 3, 90, 110), (100 + n, 160 - n), "cubic") for n in range(70)]
    x = cases[0].input(device)
    gradients = {case: case.output_gradient(device) for case in cases}

    def run(case):
        return forward_and_gradient(case, x, gradients[case])

    expected = [run(case) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        for actual, wanted in zip(pool.map(run, cases * 2), expected * 2, strict=True):
            assert all(map(torch.equal, actual, wanted))


def test_the_gil_is_released():
    x = random_tensor((1, 4, 600, 600))
    may_start, has_run = threading.Event(), threading.Event()
    bystander = threading.Thread(target=lambda: may_start.wait() and has_run.set())
    interval = sys.getswitchinterval()
    # With no forced switches, the bystander runs only if a call lets go of the GIL.
    sys.setswitchinterval(1000)
    try:
        bystander.start()
        may_start.set()
        outputs = []  # Kept, since freeing a tensor releases the GIL as well.
        while not has_run.is_set() and len(outputs) < 20_000:
            outputs.append(interpolate(x, size=10, mode="bicubic", antialias=True))
        ran_during_a_call = has_run.is_set()
    finally:
        sys.setswitchinterval(interval)
        bystander.join()
    assert ran_during_a_call


class Resized(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return resizer(CASES[index])(CASES[index].input())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_inherit_warm_threads_and_plans():
    dataset = Resized()
    with thread_count(2):
        expected = [dataset[index] for index in range(len(dataset))]
        loader = torch.utils.data.DataLoader(
            dataset, batch_size=None, num_workers=1, multiprocessing_context="fork", timeout=120
        )
        for actual, wanted in zip(loader, expected, strict=True):
            assert_same_bits(actual, wanted)


@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
@pytest.mark.parametrize("length", [33, 65, 70, 129])
def test_many_threads_do_not_cut_an_unchanged_inner_axis_wrongly(length, dtype, method):
    case = Case((1, 20, 40, length), (47, length), method, dtype)
    x = case.input().mT.contiguous().mT
    dense = x.contiguous()

    def run_with(threads):
        with thread_count(threads):
            return [resizer(case)(x), resizer(case)(dense)]

    runs = on_each_instruction_set("cpu", lambda: [run_with(threads) for threads in (1, 16)])
    for serial, parallel in runs.values():
        for actual, expected in zip(parallel, serial, strict=True):
            assert_same_bits(actual, expected)
