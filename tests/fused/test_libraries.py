"""transformers' own code, unedited and with random weights, against the fused operators."""

import copy

import pytest
import torch
import torch.nn.functional as F
from support.compiling import Rewritten
from support.tensors import random_values

from interp_ext import fused, patch

transformers = pytest.importorskip("transformers")

Output = pytest.importorskip("transformers.modeling_outputs").SemanticSegmenterOutput

CLASSES = 19


@pytest.fixture(scope="module")
def segformer():
    config = transformers.SegformerConfig(
        num_encoder_blocks=2,
        depths=[1, 1],
        hidden_sizes=[8, 16],
        decoder_hidden_size=16,
        num_labels=CLASSES,
        drop_path_rate=0.0,
        classifier_dropout_prob=0.0,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return transformers.SegformerForSemanticSegmentation(config).double()


def train(model, find_loss, device):
    """In float64, since a last bit that flips a ReLU would change a gradient by much more."""
    model = copy.deepcopy(model).to(device).train()
    images = random_values((2, 3, 33, 41), torch.float64).to(device)
    labels = (CLASSES * F.avg_pool2d(images[:, 0], 5, stride=1, padding=2)).long()
    labels[:, :4] = 255
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        loss = find_loss(model, images, labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    assert losses[-1] < losses[0]
    return losses, dict(model.named_parameters())


def own_loss(model, images, labels):
    return model(images, labels=labels).loss


def test_segformer_trains_the_same_with_the_fused_loss(segformer, device):
    def fused_loss(model, images, labels):
        return fused.cross_entropy(model(images).logits, labels, ignore_index=255)

    expected = train(segformer, own_loss, device)
    torch.testing.assert_close(train(segformer, fused_loss, device), expected)


@pytest.mark.torch_internals
def test_compiled_segformer_trains_the_same_and_gets_the_fused_loss(segformer, device):
    # transformers breaks the graph in its first call, but not between the resize and the loss.
    expected, compiled = train(segformer, own_loss, device), Rewritten(own_loss, fullgraph=False)
    with patch():
        torch.testing.assert_close(train(segformer, compiled, device), expected)
    # The others are the decoder's, one for each stage.
    assert compiled.ops[-3:] == ["resize", "resize", "resize_cross_entropy"]


@pytest.fixture
def predictions(segformer, device):
    """Logits, the sizes of their images, and the labels that transformers makes of them."""
    with torch.no_grad():
        logits = segformer.eval()(random_values((2, 3, 33, 41), torch.float64)).logits.to(device)
    processor, sizes = transformers.SegformerImageProcessor(), [(50, 37), (24, 91)]

    def post_process(logits):
        return processor.post_process_semantic_segmentation(Output(logits=logits), sizes)

    expected = post_process(logits)
    assert all(labels.unique().numel() > 3 for labels in expected)
    return logits, sizes, post_process, expected


def test_argmax_is_segformers_post_processing(predictions):
    logits, sizes, _, expected = predictions
    actual = [fused.argmax(x[None], size)[0] for x, size in zip(logits, sizes, strict=True)]
    torch.testing.assert_close(actual, expected)


@pytest.mark.torch_internals
def test_compiled_post_processing_gets_argmax(predictions):
    logits, _, post_process, expected = predictions
    compiled = Rewritten(post_process)
    with patch():
        torch.testing.assert_close(compiled(logits), expected)
    assert compiled.ops == ["resize_argmax"] * 2


ORIGINAL_SIZES, UNPADDED_SIZES = [(75, 100), (90, 41)], [(48, 64), (64, 29)]


@pytest.fixture
def masks(device):
    """SAM's logits for two images, its post-processing, and what that gives."""
    processor = transformers.SamImageProcessor(pad_size={"height": 64, "width": 64})
    logits = (random_values((2, 4, 3, 16, 16), torch.float64) - 0.5).to(device)

    def post_process(logits):
        return processor.post_process_masks(logits, ORIGINAL_SIZES, UNPADDED_SIZES)

    return logits, post_process, post_process(logits)


def test_threshold_is_sams_post_processing(masks):
    logits, _, expected = masks
    actual = [
        fused.threshold(x, size, first_size=(64, 64), crop=(0, 0, *unpadded))
        for x, size, unpadded in zip(logits, ORIGINAL_SIZES, UNPADDED_SIZES, strict=True)
    ]
    torch.testing.assert_close(actual, expected)


@pytest.mark.torch_internals
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_post_processing_gets_threshold(dynamic, masks):
    logits, post_process, expected = masks
    compiled = Rewritten(post_process, dynamic=dynamic)
    with patch():
        torch.testing.assert_close(compiled(logits), expected)
    assert compiled.ops == ["resize_threshold"] * 2
