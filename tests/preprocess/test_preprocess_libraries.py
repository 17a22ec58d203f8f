"""Real photographs, through other libraries' own pipelines and through ours."""

import doctest
import random

import pytest
import skimage.data
import torch
from PIL import Image
from support.checks import assert_same_bits
from support.oracles import preprocess as oracle
from support.pages import run_examples
from test_fuse import MEAN, STD, calls_for, torchvision, v2, v2_ending, v2_training
from torch.utils.data import DataLoader

import interp_ext
from interp_ext import preprocess, preprocessing
from interp_ext.transforms import fuse

transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def photos():
    """Of 512x512, 300x451, 400x600 and 640x427 pixels."""
    data = skimage.data
    arrays = data.astronaut(), data.chelsea(), data.coffee(), data.rocket().swapaxes(0, 1)
    return [Image.fromarray(array) for array in arrays]


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_torchvision_at_random_sizes(mode, photos):
    chance = random.Random(0)
    for photo in photos * 2:
        side, canvas = chance.randint(40, 450), (chance.randint(40, 300), chance.randint(40, 300))
        resize = v2.Resize(side, v2.InterpolationMode(mode))
        theirs = v2.Compose([resize, v2.CenterCrop(canvas), *v2_ending()])
        for image in (photo, oracle.as_tensor(photo), oracle.as_tensor(photo).contiguous()):
            options = {"canvas": canvas, "offset": "center", "mode": mode}
            ours = preprocess([image], side, mean=MEAN, std=STD, **options)
            oracle.assert_within_bound(ours[0], theirs(image), STD)


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({"interpolation": "bicubic"}, 1),
        ({"crop_mode": "squash", "use_prefetcher": True}, 1),
        ({"crop_mode": "border"}, 1),
        ({"is_training": True, "interpolation": "random", "color_jitter": None}, 1),
        ({"is_training": True, "auto_augment": "rand-m9-mstd0.5"}, 2),
    ],
    ids=str,
)
def test_timm(options, calls, photos):
    transform = pytest.importorskip("timm").data.create_transform(96, **options)
    assert calls_for(transform, photos[1]) == calls


def test_a_pretrained_classifier_gives_the_same_logits(photos):
    timm = pytest.importorskip("timm")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        theirs, ours = (
            model(torch.stack([*map(x, photos[1:3])])) for x in (transform, fuse(transform))
        )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)
    cat, cup = ours.argmax(1).tolist()
    assert cat in range(281, 286) and cup in (967, 968)  # ImageNet's cats; espresso, or a cup.


@pytest.fixture(scope="module")
def page():
    return run_examples("preprocess.md")


def processed(processor, images):
    return processor(images, return_tensors="pt")["pixel_values"]


@pytest.mark.parametrize("name", ["CLIP", "ViT", "Siglip", "Detr"])
def test_the_recipes_for_transformers(name, page, photos):
    processor = getattr(transformers, f"{name}ImageProcessor")()
    images = [*photos[1:], photos[0].resize((301, 200)), photos[0].resize((100, 250))]
    images = images[::2] if name == "Detr" else images
    ours = page[name.lower()](images)
    oracle.assert_within_bound(ours, processed(processor, images), processor.image_std)


def test_the_recipe_for_qwen(page, photos):
    options = {"do_rescale": False, "do_normalize": False}
    options |= {"merge_size": 1, "patch_size": 28, "temporal_patch_size": 1}
    theirs = processed(transformers.Qwen2VLImageProcessor(**options), photos[1])
    patches = page["qwen"](photos[1])[0].unfold(1, 28, 28).unfold(2, 28, 28)
    assert_same_bits(patches.permute(1, 2, 0, 3, 4).flatten(0, 1).flatten(1), theirs.byte())


def test_the_recipe_for_a_letterbox(page, photos):
    rgb = oracle.as_tensor(photos[3].resize((203, 320)))
    bgr = rgb.flip(0).permute(1, 2, 0).numpy()
    wanted = v2.functional.resize(rgb, [640, 406], antialias=False)
    wanted = v2.functional.pad(wanted, [117, 0], fill=114)
    oracle.assert_within_bound(page["letterbox"]([bgr])[0], wanted / 255)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers(start, photos, tmp_path):
    (tmp_path / "class").mkdir()
    for i, photo in enumerate(photos):
        photo.save(tmp_path / "class" / f"{i}.jpg")

    def epoch(transform, context):
        options = {"num_workers": 1, "multiprocessing_context": context}
        generator = torch.Generator().manual_seed(0)
        loader = DataLoader(
            torchvision.datasets.ImageFolder(tmp_path, transform), 2, generator=generator, **options
        )
        return torch.cat([batch for batch, _ in loader])

    preprocess(photos, 224)  # Starts the threads that a forked worker lacks.
    oracle.assert_within_bound(epoch(fuse(v2_training()), start), epoch(v2_training(), "fork"), STD)


def test_the_examples_in_docstrings():
    for module in (preprocessing, interp_ext.transforms):
        failed, attempted = doctest.testmod(module)
        assert attempted and not failed
