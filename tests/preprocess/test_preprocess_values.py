"""The kernels of every engine, against the steps done one at a time.

`make sanitize` and `make emulate` run this file too, so it is quick.
"""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from support import emulation
from support.checks import assert_same_bits
from support.kernels import on_each_instruction_set, thread_count
from support.oracles import preprocess as oracle

from interp_ext import preprocess

DTYPES = (torch.float32, torch.uint8, torch.float16, torch.bfloat16, torch.float64)
FORMATS = (torch.contiguous_format, torch.channels_last)
FILTERS = [
    *(("torch", mode, True) for mode in oracle.PILLOW_FILTERS),
    *(("torch", mode, False) for mode in ("bilinear", "bicubic")),
    *(("pillow", mode, True) for mode in ("nearest", "bilinear", "bicubic", "lanczos")),
]
LAYOUTS = {
    "planar": lambda make, c, h, w: make(c, h, w),
    "interleaved": lambda make, c, h, w: make(h, w, c).permute(2, 0, 1),
    "padded pixels": lambda make, c, h, w: make(h, w, c + 1)[..., 1:].permute(2, 0, 1),
    "planar rows": lambda make, c, h, w: make(h, c, w).transpose(0, 1),
    "transposed": lambda make, c, h, w: make(c, w, h).transpose(1, 2),
    "every other": lambda make, c, h, w: make(c, 2 * h, 3 * w)[:, 1::2, 2::3],
    "one plane": lambda make, c, h, w: make(1, h, w).expand(c, h, w),
    "one row": lambda make, c, h, w: make(c, 1, w).expand(c, h, w),
    "one column": lambda make, c, h, w: make(c, h, 1).expand(c, h, w),
}


def noise(shape, layout="interleaved", device="cpu", seed=0):
    """Many bytes are 0 or 255, which makes filters overshoot, and pixels clear or opaque."""
    generator = torch.Generator().manual_seed(seed)

    def make(*lengths):
        return torch.randint(-64, 320, lengths, generator=generator).clamp(0, 255).byte().to(device)

    return LAYOUTS[layout](make, *shape)


def check(images, size, tensors=None, **options):
    """`tensors` are the same pixels, if the images are not tensors."""
    tensors = tensors or images
    count, device = len(images), tensors[0].device
    sizes = size if isinstance(size, list) else [size] * count
    options = {
        "crop": [(0, 0, *tensor.shape[1:]) for tensor in tensors],
        "canvas": tuple(map(max, zip(*sizes, strict=True))),
        "offset": [(0, 0)] * count,
        "flip": [False] * count,
        "fill": 0,
        "mean": 0.45,
        "std": 0.25,
        "like": "torch",
        "dtype": torch.uint8,
        "memory_format": torch.contiguous_format,
    } | options
    wanted = oracle.expected(tensors, sizes, **options)
    results = on_each_instruction_set(device, lambda: preprocess(images, sizes, **options))
    for name, actual in results.items():
        assert (actual.dtype, actual.device) == (options["dtype"], device)
        assert actual.is_contiguous(memory_format=options["memory_format"])
        oracle.assert_within_bound(actual, wanted, options["std"], name)
    return results


def random_batch(seed, device):
    chance = random.Random(seed)

    def length(longest):
        return chance.choice(
            [chance.randint(1, 6), *(chance.randint(1, longest) for _ in range(3))]
        )

    def span(side):
        size = chance.choice([side, chance.randint(1, side)])
        return chance.randint(0, side - size), size

    channels, count = chance.choice([3, 3, 3, 4, *range(1, 10)]), chance.randint(1, 3)
    canvas = length(40), length(70)
    images, sizes, crops, offsets = [], [], [], []
    for _ in range(count):
        shape = channels, length(90), length(130)
        layout = chance.choice(["planar", "interleaved", chance.choice([*LAYOUTS])])
        images.append(noise(shape, layout, device, chance.getrandbits(32)))
        (top, height), (left, width) = span(shape[1]), span(shape[2])
        crops.append((top, left, height, width))
        sides = zip((height, width), canvas, strict=True)
        sizes.append(
            tuple(chance.choice([kept, full, length(80), length(80)]) for kept, full in sides)
        )
        sides = zip(sizes[-1], canvas, strict=True)
        offsets.append(tuple(chance.choice([0, chance.randint(-own, full)]) for own, full in sides))
    like, mode, antialias = FILTERS[seed % len(FILTERS)]
    options = {
        "crop": crops,
        "canvas": canvas,
        "offset": offsets,
        "flip": [chance.random() < 0.5 for _ in images],
        "fill": chance.choice([0, 114, "mean", [chance.randrange(256) for _ in range(channels)]]),
        "mode": mode,
        "antialias": antialias,
        "like": like,
        "mean": [chance.random() for _ in range(channels)],
        "std": [chance.uniform(0.05, 1) for _ in range(channels)],
        "dtype": chance.choice([*DTYPES, torch.float32, torch.uint8]),
        "memory_format": chance.choice(FORMATS),
    }
    return images, sizes, options


@pytest.mark.parametrize("group", range(12))
def test_random_batches(group, device):
    each = 6 if emulation.LIBRARY else 22
    for seed in range(group * each, (group + 1) * each):
        images, sizes, options = random_batch(seed, device)
        check(images, sizes, **options)


@pytest.mark.parametrize("memory_format", FORMATS, ids=["planar", "interleaved"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_and_layout(dtype, memory_format, device):
    for channels, like in [(1, "torch"), (3, "torch"), (3, "pillow"), (4, "torch"), (4, "pillow")]:
        images = [noise((channels, 23, 61), layout, device) for layout in ("planar", "interleaved")]
        options = {"canvas": (12, 41), "offset": [(1, 2), (-2, 0)], "flip": [True, False]}
        options |= {"fill": 114, "like": like, "dtype": dtype, "memory_format": memory_format}
        check(images, (10, 37), **options)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((3, 1500, 5), (9, 4)),
        ((3, 9, 6000), (5, 11)),
        ((3, 9, 9000), (5, 2500)),
        ((1, 35, 9000), (3, 700)),
        ((4, 3, 4), (60, 90)),
        ((3, 1, 1), (5, 20)),
        ((2, 300, 200), (1, 1)),
        ((70, 5, 6), (4, 9)),
    ],
    ids=str,
)
def test_extreme_shapes(shape, size, device):
    for layout, like, mode in [
        ("planar", "torch", "bicubic"),
        ("interleaved", "pillow", "bilinear"),
    ]:
        check([noise(shape, layout, device)], size, like=like, mode=mode)


def test_a_row_longer_than_the_cache(device):
    image = noise((3, 2, 300_000), "every other", device)
    assert_same_bits(preprocess([image], None, dtype=torch.uint8)[0], image)


@pytest.mark.parametrize("offset", [(-5, 0), (0, -7), (6, 0), (0, 8), (2**30, -(2**30))], ids=str)
def test_an_image_off_the_canvas_leaves_only_the_fill(offset, device):
    image = noise((3, 9, 9), device=device)
    options = {"canvas": (6, 8), "fill": [1, 2, 3], "flip": [True]}
    (first, *_) = check([image], (5, 7), offset=[offset], **options).values()
    assert first.unique().tolist() == [1, 2, 3]
    check([image, image, image], (5, 7), canvas=(6, 8), offset=[offset, (1, 1), offset])


def test_a_batch_of_many_small_images(device):
    images = [noise((3, 1 + i % 7, 1 + i % 11), device=device, seed=i) for i in range(70)]
    check(images, (4, 5), dtype=torch.float32)


def test_torchs_weights_have_the_precision_of_the_whole_axis(device):
    """The largest weight is at an edge, where taps are dropped, and is not on the canvas."""
    image = noise((3, 8, 1100), device=device)
    check([image], (8, 500), canvas=(8, 60), offset=[(0, -200)])


@pytest.mark.parametrize("like", ["torch", "pillow"])
@pytest.mark.parametrize("shapes", [[(300, 400)], [(400, 500), (20, 30), (40, 50)]], ids=len)
def test_threads_change_nothing(shapes, like):
    images = [noise((3, *shape)) for shape in shapes]
    with thread_count(3):
        check(images, (90, 100), like=like, dtype=torch.float32)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("like", ["torch", "pillow"])
def test_arrays_with_negative_strides(like, channels):
    pixels = noise((channels + 1, 30, 50)).permute(1, 2, 0).numpy()
    for array in (pixels[..., :channels], pixels[..., :channels].copy()):
        views = [array[::-1], array[:, ::-1], array[..., ::-1], array[::-2, ::-3, ::-1]]
        for size in [(7, 33), (20, 9)]:
            check(views, size, [oracle.as_tensor(view) for view in views], like=like)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pil_images(channels):
    tensors = [noise((channels, *shape)) for shape in [(40, 33), (420, 4)]]
    images = [oracle.as_pil(tensor) for tensor in tensors]
    for mode in ("nearest", "bicubic"):
        check(images, (11, 19), tensors, mode=mode, like="pillow")


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_pil_images_in_several_blocks(channels):
    """As are all of over 16 MiB. Each block here has a few rows, and ends where they do."""
    tensor, usual = noise((channels, 150, 203)), Image.core.get_block_size()
    Image.core.set_block_size(4096)
    try:
        before = Image.core.get_stats()["allocated_blocks"]
        image = oracle.as_pil(tensor)
        assert Image.core.get_stats()["allocated_blocks"] > before + 5
    finally:
        Image.core.set_block_size(usual)
    crops = [(0, 0, 150, 203), (3, 190, 140, 13), (0, 5, 4, 100), (19, 0, 2, 203)]
    for like, mode in [("pillow", "bicubic"), ("pillow", "nearest"), ("torch", "bilinear")]:
        for size in [(120, 40), (20, 180)]:
            check([image] * 4, size, [tensor] * 4, crop=crops, like=like, mode=mode)


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8], ids=str)
def test_out_may_have_any_strides(dtype, device):
    images = [noise((3, 20, 30), device=device, seed=seed) for seed in range(2)]
    options = {"canvas": (9, 40), "offset": (1, 3), "fill": 7, "dtype": dtype}
    wanted = preprocess(images, (7, 35), **options)

    def write_between_guards():
        for arrange in (lambda x: x[:, :, :, 1::2], lambda x: x[:, :, :, 1:41]):
            for memory_format in FORMATS:
                whole = torch.full((2, 4, 11, 81), 99, dtype=dtype, device=device)
                whole = whole.contiguous(memory_format=memory_format)
                out = arrange(whole[:, 1:, 1:10])
                assert preprocess(images, (7, 35), out=out, **options) is out
                assert_same_bits(out, wanted)
                out.fill_(99)
                assert (whole == 99).all()

    on_each_instruction_set(device, write_between_guards)


def test_inputs_are_only_read():
    array = np.frombuffer(noise((3, 12, 20)).permute(1, 2, 0).numpy().tobytes(), np.uint8)
    array = array.reshape(12, 20, 3)
    tensor = oracle.as_tensor(array)
    assert not array.flags.writeable
    check([array], (5, 9), [tensor], flip=[True])
    assert_same_bits(oracle.as_tensor(array), tensor)
