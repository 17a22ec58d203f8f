"""No read strays outside the input.

AddressSanitizer does not see gathers and masked loads. A page that cannot be read does: here a
stray read is a crash.
"""

import sys

import pytest
from support.cases import CHANNEL_CASES, SHORT_ROW_CASES, SMALL_CASES, TRANSPOSED_CASES, VIEW_CASES
from support.checks import assert_same_bits, input_gradient, resizer
from support.kernels import on_each_instruction_set
from support.tensors import beside_unreadable_page

from interp_ext import empty_cache

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


def check_stays_inside(function, tensor):
    copies = [tensor, *(beside_unreadable_page(tensor, side) for side in ("start", "end"))]

    def first_and_planned_call(copy):
        empty_cache()  # A few lines take another kernel the first time that their shape is seen.
        return [function(copy), function(copy)]

    runs = on_each_instruction_set("cpu", lambda: sum(map(first_and_planned_call, copies), []))
    for expected, *others in runs.values():
        for actual in others:
            assert_same_bits(actual, expected)


# The steps share no factor with the number of methods, so every method is met.
CASES = SMALL_CASES[::5] + VIEW_CASES[::7] + CHANNEL_CASES + SHORT_ROW_CASES + TRANSPOSED_CASES


@pytest.mark.parametrize("case", CASES, ids=str)
def test_reads_stay_inside(case):
    x = case.input()
    check_stays_inside(resizer(case), x)
    if x.is_floating_point():
        check_stays_inside(lambda g: input_gradient(resizer(case), x, g), case.output_gradient())
