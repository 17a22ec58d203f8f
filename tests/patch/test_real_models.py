"""Other libraries' models give the same outputs and gradients with `patch()` as without."""

import pytest
import torch
from support.profiling import OUR_OP, ops_run_by
from support.tensors import random_tensor, random_values

from interp_ext import patch


def library(name):
    try:
        return pytest.importorskip(name)
    except RuntimeError as mismatch:  # torchvision, beside another build of torch than its own.
        pytest.skip(f"{name} does not load: {mismatch}")


def deeplab():
    segmentation = library("torchvision").models.segmentation
    model = segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None, aux_loss=True)
    # With the initial statistics, activations vanish and any two results would be close.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    model(random_values((8, 3, 49, 65)))
    return model, lambda x: list(model(x).values())


def fpn():
    backbones = library("torchvision").models.detection.backbone_utils
    model = backbones.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, trainable_layers=5
    )
    return model, lambda x: list(model(x).values())


def segformer():
    transformers = library("transformers")
    config = transformers.SegformerConfig(depths=[1] * 4, decoder_hidden_size=32, num_labels=5)
    model = transformers.SegformerForSemanticSegmentation(config)

    def run(x):
        output = model(x, labels=(x[:, 0] * 5).long())
        return [output.logits, output.loss]

    return model, run


def dinov2():
    transformers = library("transformers")
    config = transformers.Dinov2Config(hidden_size=48, num_hidden_layers=2, num_attention_heads=2)
    model = transformers.Dinov2Model(config)
    return model, lambda x: [model(x).last_hidden_state]


# DINOv2 resizes in float32 whatever its own dtype is.
@pytest.mark.parametrize(
    ("build", "precision"),
    [
        (deeplab, torch.float64),
        (fpn, torch.float64),
        (segformer, torch.float64),
        (dinov2, torch.float32),
    ],
    ids=["deeplab", "fpn", "segformer", "dinov2"],
)
def test_outputs_and_gradients_are_unchanged(build, precision, device):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model, run = build()
    # In float64, since a last bit that flips a ReLU would change a gradient by much more.
    model.eval().to(device, torch.float64)
    image = random_tensor((2, 3, 49, 65), torch.float64, device=device).requires_grad_()

    def results():
        outputs = run(image)
        loss = sum(output.sin().sum() for output in outputs)
        gradients = torch.autograd.grad(loss, [image, *model.parameters()], allow_unused=True)
        return [tensor.to(precision) for tensor in (*outputs, *gradients) if tensor is not None]

    expected = results()
    with patch():
        ops = ops_run_by(run, image)
        torch.testing.assert_close(results(), expected)
    assert OUR_OP in ops
    assert not any("upsample" in name for name in ops)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("version", ["transforms", "transforms.v2"])
def test_torchvisions_resize_is_unchanged(version, interpolation, dtype):
    torchvision = library("torchvision")
    resize = library(f"torchvision.{version}").Resize(
        24, torchvision.transforms.InterpolationMode(interpolation)
    )
    image = random_tensor((3, 61, 83), dtype).requires_grad_(dtype.is_floating_point)
    # The first version filters bytes as floats, where a last bit can decide a rounding.
    tolerances = {"rtol": 0, "atol": 1} if (version, dtype) == ("transforms", torch.uint8) else {}

    def results():
        output = resize(image)
        return output, image.requires_grad and torch.autograd.grad(output.sin().sum(), image)

    expected = results()
    with patch():
        assert OUR_OP in ops_run_by(resize, image)
        torch.testing.assert_close(results(), expected, **tolerances)


def test_torchvisions_tensor_types_are_kept():
    transforms, tensors = library("torchvision.transforms.v2"), library("torchvision.tv_tensors")
    pixels = random_tensor((3, 61, 83), torch.uint8)
    sample = (tensors.Image(pixels), tensors.Mask(pixels))
    expected = transforms.Resize(24)(sample)
    with patch():
        actual = transforms.Resize(24)(sample)
    assert [type(item) for item in actual] == [tensors.Image, tensors.Mask]
    torch.testing.assert_close(actual, expected)
