"""The examples of the fused operators run, and give what they say."""

import doctest

import torch
from support.pages import code_blocks

from interp_ext.fused import _functions


def test_docstring_examples():
    failed, attempted = doctest.testmod(_functions, extraglobs={"torch": torch})
    assert attempted > 0 and failed == 0


def assert_alike(after, before):
    if not torch.is_tensor(before):
        for pair in zip(after, before, strict=True):
            assert_alike(*pair)
    elif before.is_floating_point():
        torch.testing.assert_close(after, before, rtol=1e-4, atol=0)
    else:
        assert (after.shape, after.dtype) == (before.shape, before.dtype)
        assert (after != before).float().mean() < 1e-4  # Rounding decides a few.


def test_each_after_is_its_before():
    torch.manual_seed(0)
    variables, pairs = {}, 0
    for block in code_blocks("fused.md", "python"):
        exec(block, variables)
        if "after" in variables:
            assert_alike(variables.pop("after"), variables.pop("before"))
            pairs += 1
    assert pairs >= 10
