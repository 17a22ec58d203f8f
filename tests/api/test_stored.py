"""What users stored with an earlier release still opens, and gives the values that it gave then.

Each folder of stored/ is one format version, made with torch 2.11, and is never regenerated. It
holds what that version added, and inputs with their results:
  format_1  a pickle of two `Upsample` layers, and a program that names `resize` and `resize_into`,
            from commit afb69e5
  format_2  a program that names the seven fused ops, from commit 2efaed4
  format_3  a program that names `preprocess` and `preprocess_into`, from commit 5e822d5
"""

from pathlib import Path

import pytest
import torch

from interp_ext import Upsample

pytestmark = pytest.mark.torch_internals
STORED = Path(__file__).with_name("stored")


def test_pickled_layers():
    values = torch.load(STORED / "format_1" / "values.pt")
    with torch.serialization.safe_globals([torch.nn.Sequential, Upsample, set]):
        layers = torch.load(STORED / "format_1" / "upsample.pt")
    assert [(type(layer), layer.antialias) for layer in layers] == [
        (Upsample, False),
        (Upsample, True),
    ]
    torch.testing.assert_close(layers(values["input"]), values["upsample"])


def test_exported_program():
    values = torch.load(STORED / "format_1" / "values.pt")
    program = torch.export.load(STORED / "format_1" / "program.pt2")
    named = {str(node.target) for node in program.graph.nodes}
    assert {"interp_ext.resize.default", "interp_ext.resize_into.default"} <= named
    torch.testing.assert_close(list(program.module()(values["input"])), values["program"])


def test_exported_fused_operators_run_and_train():
    values = torch.load(STORED / "format_2" / "values.pt")
    program = torch.export.load(STORED / "format_2" / "program.pt2")
    named = {str(node.target) for node in program.graph.nodes}
    assert len([name for name in named if name.startswith("interp_ext.resize_")]) == 7
    logits, *others = values["inputs"]
    results = program.module()(logits.requires_grad_(), *others)
    torch.testing.assert_close(list(results), values["program"])
    torch.testing.assert_close(torch.autograd.grad(results[0], logits)[0], values["gradient"])


def test_exported_preprocessing():
    values = torch.load(STORED / "format_3" / "values.pt")
    program = torch.export.load(STORED / "format_3" / "program.pt2")
    named = {str(node.target) for node in program.graph.nodes}
    assert {"interp_ext.preprocess.default", "interp_ext.preprocess_into.default"} <= named
    torch.testing.assert_close(list(program.module()(*values["inputs"])), values["program"])
