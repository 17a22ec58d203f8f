"""What users stored with an earlier release still opens, and gives the values that it gave then.

Each folder of stored/ is one format version, and is never regenerated. It holds a pickle of
two `Upsample` layers, an exported program that names both ops, and an input with their results.
format_1 was made at commit afb69e5, with torch 2.11.
"""

from pathlib import Path

import pytest
import torch

from interp_ext import Upsample

pytestmark = [
    pytest.mark.torch_internals,
    pytest.mark.parametrize("version", ["format_1"]),
]
STORED = Path(__file__).with_name("stored")


def test_pickled_layers(version):
    values = torch.load(STORED / version / "values.pt")
    with torch.serialization.safe_globals([torch.nn.Sequential, Upsample, set]):
        layers = torch.load(STORED / version / "upsample.pt")
    assert [(type(layer), layer.antialias) for layer in layers] == [
        (Upsample, False),
        (Upsample, True),
    ]
    torch.testing.assert_close(layers(values["input"]), values["upsample"])


def test_exported_program(version):
    values = torch.load(STORED / version / "values.pt")
    program = torch.export.load(STORED / version / "program.pt2")
    named = {str(node.target) for node in program.graph.nodes}
    assert {"interp_ext.resize.default", "interp_ext.resize_into.default"} <= named
    torch.testing.assert_close(list(program.module()(values["input"])), values["program"])
