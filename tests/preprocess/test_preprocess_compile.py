"""`preprocess` under torch.compile and torch.export."""

import pytest
import torch
from support.checks import assert_same_bits
from support.compiling import trace
from support.oracles import preprocess as oracle
from support.tensors import random_tensor

from interp_ext import preprocess

pytestmark = pytest.mark.torch_internals


def photos(*shapes, device="cpu"):
    return [random_tensor((3, *shape), torch.uint8, device=device) for shape in shapes]


def assert_one_graph_serves(function, first_call, *later_calls):
    compiled = trace(function, dynamic=True)
    assert_same_bits(compiled(*first_call), function(*first_call))
    with torch.compiler.set_stance("fail_on_recompile"):
        for arguments in later_calls:
            assert_same_bits(compiled(*arguments), function(*arguments))


def test_new_sizes_recompile_nothing(device):
    def padded(images, side):
        return preprocess(images, side, fill="mean", like="pillow", mean=(0.4, 0.5, 0.6)) + 1

    assert_one_graph_serves(
        padded,
        (photos((20, 30), (41, 17), device=device), 8),
        (photos((33, 12), (14, 14), device=device), 21),
        (photos((9, 50), (10, 40), device=device), 5),
    )


@pytest.mark.parametrize("form", [list, torch.tensor], ids=["lists", "tensors"])
def test_new_boxes_and_flips_recompile_nothing(form):
    def augmented(batch, boxes, flips):
        return preprocess(batch, (6, 8), crop=boxes, flip=flips, dtype=torch.bfloat16) * 2

    (batch,) = photos((20, 30))
    batch = torch.stack([batch, batch])
    calls = [
        ([(2, 3, 9, 11), (4, 5, 12, 7)], [True, False]),
        ([(0, 0, 20, 30), (19, 1, 1, 4)], [False, False]),
    ]
    assert_one_graph_serves(
        augmented, *((batch, form(boxes), torch.tensor(flips)) for boxes, flips in calls)
    )


def test_a_bad_box_is_refused_when_the_graph_runs():
    compiled = trace(lambda images, box: preprocess(images, 4, crop=box), dynamic=True)
    compiled(photos((20, 30)), (2, 3, 9, 11))
    with pytest.raises(ValueError, match="image 0: the crop"):
        compiled(photos((20, 30)), (2, 3, 19, 11))


def test_out_is_written():
    def into(out, images):
        return preprocess(images, 7, canvas=(6, 6), offset="center", out=out[1:])

    images, outs = photos((20, 30), (9, 8)), [torch.zeros(3, 3, 6, 6) for _ in range(2)]
    assert_same_bits(trace(into)(outs[0], images), into(outs[1], images))
    assert_same_bits(*outs)


def test_pil_images_run_outside_the_graph():
    def function(image):
        return preprocess([image], (5, 6)) + 1

    image = oracle.as_pil(*photos((20, 30)))
    assert_same_bits(torch.compile(function, backend="eager")(image), function(image))


def test_inductor_keeps_the_layout():
    def function(images):
        return preprocess(images, 7, memory_format=torch.channels_last)

    images = photos((20, 30), (9, 8))
    actual = torch.compile(function, fullgraph=True, dynamic=True)(images)
    assert_same_bits(actual, function(images))
    assert actual.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_takes_any_batch(strict):
    class Model(torch.nn.Module):
        def forward(self, batch):
            return preprocess(batch, 8, canvas=(6, 6), offset="center", mean=0.5, std=0.25)

    any_length = torch.export.Dim.DYNAMIC
    example, other = (random_tensor(x, torch.uint8) for x in [(2, 3, 20, 30), (5, 3, 31, 9)])
    shapes = ({0: any_length, 2: any_length, 3: any_length},)
    program = torch.export.export(Model(), (example,), dynamic_shapes=shapes, strict=strict)
    assert_same_bits(program.module()(other), Model()(other))
