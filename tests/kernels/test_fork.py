"""A forked child can resize and use torch's threads, whatever its parent ran before."""

import multiprocessing

import pytest
import torch
import torch.nn.functional as F
from support.processes import call_in_new_process

from interp_ext import patch, resize

pytestmark = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"
)


def work():
    """The first two calls use threads here and none in torch. Returns a digest of the results."""
    x = torch.arange(256.0 * 256).view(1, 1, 256, 256)
    results = [
        F.interpolate(x, 100, mode="area"),
        F.interpolate(x.view(1, 1, -1), 20_000, mode="linear"),
        resize(x, (300, 300), region=[(1.5, -0.5), None]),
        torch.ones(1 << 20) + 1,
    ]
    return [torch.get_num_threads(), *(result.double().sum().item() for result in results)]


def work_in_child():
    # Not in a DataLoader, whose workers are held to one thread.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(work).get(timeout=60)


def work_around_two_forks():
    torch.set_num_threads(3)
    patch()
    return [work(), work_in_child(), work(), work_in_child()]


def test_parent_and_child_both_keep_working_on_all_their_threads():
    first, *others = call_in_new_process(work_around_two_forks)
    assert first[0] == 3
    assert others == [first] * 3
