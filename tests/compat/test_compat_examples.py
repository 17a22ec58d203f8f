"""The examples of `resize` and the front ends run, and give what they say."""

import doctest

import pytest
import torch
from support.pages import run_examples

from interp_ext import compat, resizing

MODULES = [resizing, compat._interp, *(getattr(compat, name) for name in compat.__all__)]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module, extraglobs={"torch": torch})
    assert attempted > 0 and failed == 0


@pytest.mark.parametrize(
    ("page", "name", "shape"),
    [("resize.md", "large", (8, 256, 256)), ("porting.md", "y", (1, 3, 64, 64))],
)
def test_the_pages_examples(page, name, shape):
    assert run_examples(page)[name].shape == shape
