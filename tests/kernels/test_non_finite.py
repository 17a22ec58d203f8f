"""A NaN or an infinity reaches the results whose window holds it, and no others."""

import pytest
import torch
from support.cases import MAIN_METHODS, Case
from support.checks import assert_matches, input_gradient, resizer
from support.kernels import on_each_instruction_set
from support.oracles import reference
from support.tensors import DENSE_LAYOUTS

# Coprime lengths of different parity keep positions away from the edges of windows, where the
# last bit would decide what a window holds.
GEOMETRIES = (
    ((1, 2, 14, 38), (31, 101)),
    ((1, 3, 25, 67), (18, 50)),
    ((1, 17, 41, 151), (10, 22)),
    ((1, 2, 7, 1201), (7, 20)),
    ((2, 2, 8, 9, 10), (11, 4, 13)),
)
CASES = [
    Case(*geometry, method, layout=layout)
    for geometry in GEOMETRIES
    for method in MAIN_METHODS
    for layout in DENSE_LAYOUTS
]


def check_containment(function, x, axes, value, transposed):
    apply = reference.adjoint if transposed else reference.forward
    marked = torch.zeros(x.shape, dtype=torch.bool)
    marked.view(-1)[[0, x.numel() // 3, 3 * x.numel() // 4 + 2, -1]] = True
    if not transposed:
        # A strong reduction may read none of those, so add the pixel that weighs most.
        weights = reference.adjoint(torch.ones_like(apply(x, axes)), axes)
        marked.view(-1)[weights.argmax()] = True
    allowed = reference.within_reach(marked, axes, transposed)
    required = apply(marked.double(), axes).abs() > 1e-6
    assert required.any() and not allowed.all()

    expected = apply(x, axes)[~allowed]
    x.masked_fill_(marked.to(x.device), value)
    for name, actual in on_each_instruction_set(x.device, lambda: function(x).cpu()).items():
        assert_matches(actual[~allowed], expected, expected.abs().max().item(), label=name)
        assert not actual[required].isfinite().any(), name


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_forward(case, value, device):
    x = case.input(device)
    axes = reference.interpolate_axes(x, **case.arguments)
    check_containment(resizer(case), x, axes, value, transposed=False)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_gradient(case, device):
    x = case.input(device)
    check_containment(
        lambda gradient: input_gradient(resizer(case), x, gradient),
        case.output_gradient(device),
        reference.interpolate_axes(x, **case.arguments),
        torch.nan,
        transposed=True,
    )
