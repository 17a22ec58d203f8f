"""The forms that `preprocess` takes its images and arguments in, and its errors."""

import ctypes
import io
import sys
import threading
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from support.checks import assert_same_bits
from support.oracles import preprocess as oracle
from support.tensors import random_tensor

from interp_ext import interpolate, preprocess

IMAGE = random_tensor((3, 20, 30), torch.uint8)
PAIR = [IMAGE, IMAGE.transpose(1, 2)]
THREE = [*PAIR, IMAGE[:, :9]]


def levels(images, size, **options):
    return preprocess(images, size, dtype=torch.uint8, **options)


@pytest.mark.parametrize(
    ("mode", "antialias"),
    [("nearest", False), ("nearest-exact", False), ("bicubic", False), ("lanczos", True)],
)
def test_a_batch_has_the_bytes_of_interpolate(mode, antialias, device):
    batch = random_tensor((3, 3, 20, 30), torch.uint8, "channels_last", device)
    wanted = interpolate(batch, (9, 41), mode=mode, antialias=antialias)
    for images in (batch, list(batch), tuple(batch), batch.cpu().permute(0, 2, 3, 1).numpy()):
        assert_same_bits(levels(images, (9, 41), mode=mode, antialias=antialias).to(device), wanted)


@pytest.mark.parametrize(
    ("images", "size", "sizes"),
    [
        (PAIR, 7, [(7, 10), (10, 7)]),
        (PAIR, [7], [(7, 10), (10, 7)]),
        (PAIR, [7, 5], [(7, 5), (7, 5)]),
        (THREE, [4, 6, 3], [(4, 6), (9, 6), (3, 10)]),
        (PAIR, None, [(20, 30), (30, 20)]),
        (PAIR, torch.Size([7, 5]), [(7, 5), (7, 5)]),
        (PAIR, np.int64(7), [(7, 10), (10, 7)]),
        (PAIR, np.array([[7, 5], [3, 9]]), [(7, 5), (3, 9)]),
        (PAIR, [torch.tensor([7, 5]), (np.int32(3), 9)], [(7, 5), (3, 9)]),
    ],
)
def test_sizes(images, size, sizes):
    assert_same_bits(levels(images, size), levels(images, sizes))
    assert levels(images, size).shape[2:] == tuple(map(max, zip(*sizes, strict=True)))


def test_the_shorter_side_is_that_of_the_crop():
    assert preprocess([IMAGE], 6, crop=(0, 0, 18, 9)).shape == (1, 3, 12, 6)


@pytest.mark.parametrize("kind", ["tensors", "arrays"])
def test_values_may_be_arrays_or_tensors(kind):
    images = PAIR if kind == "tensors" else [image.permute(1, 2, 0).numpy() for image in PAIR]
    options = {
        "crop": [(1, 2, 9, 8), (0, 3, 11, 7)],
        "canvas": (6, 9),
        "offset": [(1, 1), (-1, 2)],
        "flip": [True, False],
        "fill": [1, 2, 3],
        "mean": [0.5, 0.25, 0.75],
        "std": 0.5,
    }
    wanted = preprocess(PAIR, (5, 6), **options)
    for convert in (np.array, torch.tensor):
        converted = {name: convert(value) for name, value in options.items()}
        assert_same_bits(preprocess(images, (5, 6), **converted), wanted)
        out = torch.empty_like(wanted)
        assert preprocess(images, (5, 6), out=out, **converted) is out
        assert_same_bits(out, wanted)
    shared = {"crop": (1, 2, 9, 8), "offset": (1, 1), "flip": True}
    repeated = {name: [value] * 2 for name, value in shared.items()}
    assert_same_bits(levels(images, (5, 6), **shared), levels(images, (5, 6), **repeated))


@pytest.mark.parametrize(
    ("length", "offset"), [(4, 2), (5, 1), (7, 0), (8, 0), (9, 0), (11, -2), (13, -2), (15, -4)]
)
def test_centring_rounds_down_to_pad_and_to_even_to_crop(length, offset):
    centred = levels([IMAGE], (length, length), canvas=(8, 8), offset="center")
    assert_same_bits(
        centred, levels([IMAGE], (length, length), canvas=(8, 8), offset=(offset,) * 2)
    )


def test_the_fill_is_what_a_pixel_of_its_level_becomes():
    grey, options = torch.full((3, 1, 1), 114).byte(), {"mean": [0.1, 0.4, 0.7], "std": 0.23}
    batch = preprocess([grey], None, canvas=(1, 2), fill=114, **options)
    assert_same_bits(batch[..., 0], batch[..., 1])
    assert not preprocess([grey], None, canvas=(1, 2), fill="mean", **options)[..., 1].any()
    assert levels([grey], None, canvas=(1, 2), fill="mean", mean=0.4)[0, 0].tolist() == [[114, 102]]


def test_each_kind_of_image_gets_its_own_bytes():
    pil, array = oracle.as_pil(IMAGE), IMAGE.permute(1, 2, 0).numpy()
    torchs, pillows = (oracle.resized(IMAGE, (57, 83), like=like) for like in ("torch", "pillow"))
    assert not torch.equal(torchs, pillows)
    mixed = [IMAGE, pil, array]
    assert_same_bits(levels(mixed, (57, 83)), torch.stack([torchs, pillows, torchs]))
    assert_same_bits(levels(mixed, (57, 83), like="torch"), torch.stack([torchs] * 3))
    assert_same_bits(levels(mixed, (57, 83), like="pillow"), torch.stack([pillows] * 3))
    plain = oracle.resized(IMAGE, (57, 83), antialias=False)
    assert_same_bits(levels([pil], (57, 83), antialias=False)[0], plain)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "CMYK", "YCbCr", "HSV"])
def test_pil_modes(mode):
    image = oracle.as_pil(random_tensor((Image.getmodebands(mode), 20, 30), torch.uint8), mode)
    for size in [(20, 30), (20, 9), (33, 12)]:
        wanted = oracle.as_tensor(image.resize(size[::-1], Image.Resampling.BILINEAR))
        assert_same_bits(levels([image], size)[0], wanted)


@pytest.mark.parametrize(("format", "mode"), [("JPEG", "RGB"), ("PNG", "RGBA"), ("BMP", "L")])
def test_files_that_are_only_opened(format, mode, tmp_path):
    """Pillow maps the last into memory, with its rows from the bottom up."""
    oracle.as_pil(IMAGE).convert(mode).save(path := tmp_path / "image", format)
    with Image.open(path) as ours, Image.open(path) as theirs:
        assert_same_bits(levels([ours], None)[0], oracle.as_tensor(theirs))


def test_pil_images_are_read_in_place(monkeypatch):
    grey = IMAGE[0].numpy()
    images = {"RGB": oracle.as_pil(IMAGE), "borrowed": Image.fromarray(grey)}
    monkeypatch.delattr(Image.Image, "tobytes")
    assert_same_bits(levels([images["RGB"]], None)[0], IMAGE)
    assert_same_bits(levels([images["borrowed"]], None)[0], IMAGE[:1])


def test_a_pillow_of_another_layout_is_copied():
    image = oracle.as_pil(IMAGE)
    for unknown in (object(), Image.new("L", (3, 3)).getim()):
        image.getim = lambda unknown=unknown: unknown
        assert_same_bits(levels([image], None)[0], IMAGE)


def test_a_capsule_that_does_not_own_the_pixels_is_not_followed():
    image, name, pointer = oracle.as_pil(IMAGE), b"Pillow Imaging", ctypes.c_void_p
    unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, ctypes.c_char_p, pointer)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(image.getim(), name)
    image.getim = lambda: wrap(("PyCapsule_New", ctypes.pythonapi))(address, name, None)
    with mock.patch.object(image, "tobytes", wraps=image.tobytes) as tobytes:
        assert_same_bits(levels([image], None)[0], IMAGE)
    assert tobytes.called


@pytest.mark.parametrize("format", ["PNG", "BMP"], ids=["decoded", "mapped"])
def test_an_image_may_be_closed_during_the_call(format, tmp_path):
    oracle.as_pil(IMAGE[:1]).save(path := tmp_path / "image", format)
    first, second, reusers = Image.open(path), oracle.as_pil(IMAGE[1:2]), []

    def close_first(getim=second.getim):
        first.close()
        reusers.extend(Image.new("L", first.size) for _ in range(8))
        return getim()

    second.getim = close_first
    assert_same_bits(levels([first, second], None)[:, 0], IMAGE[:2])
    assert reusers


def test_out_may_be_rows_that_a_pil_image_borrows():
    pixels = random_tensor((90, 32), torch.uint8)
    image = Image.frombuffer("L", (30, 90), pixels.numpy(), "raw", "L", 32, 1)
    wanted = levels([image], (80, 30))
    assert_same_bits(levels([image], (80, 30), out=pixels[None, None, 10:, :30]), wanted)


def test_no_reference_is_leaked():
    array, image = np.zeros((4, 4, 3), np.uint8), Image.new("RGB", (4, 4))
    before = [sys.getrefcount(x) for x in (array, image, image.im)]
    preprocess([array, image], 2)
    with pytest.raises(ValueError):
        preprocess([array, image], 0)
    assert [sys.getrefcount(x) for x in (array, image, image.im)] == before


@pytest.mark.parametrize("kind", ["tensor", "array"])
def test_the_gil_is_released(kind):
    """With a long switch interval, the other thread can run only while a call has let go."""
    image = IMAGE if kind == "tensor" else IMAGE.permute(1, 2, 0).numpy()
    go, has_run, usual = threading.Event(), [], sys.getswitchinterval()
    other = threading.Thread(target=lambda: has_run.append(go.wait()))
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(100_000):
            if has_run:
                break
            preprocess([image], 64)
        assert has_run
    finally:
        sys.setswitchinterval(usual)
        other.join()


def test_out_may_be_the_images_themselves(device):
    batch = random_tensor((2, 3, 20, 30), torch.uint8, device=device)
    wanted = batch.flip(0, 3)
    levels([batch[1], batch[0]], None, flip=True, out=batch)
    assert_same_bits(batch, wanted)


def test_autograd_sees_that_out_has_changed():
    out, weight = torch.ones(1, 3, 4, 4), torch.ones(1, requires_grad=True)
    loss = (out * weight).sum()
    preprocess([IMAGE], (4, 4), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_default_device_changes_nothing():
    with torch.device("meta"):
        results = [levels([image], 5) for image in (IMAGE, IMAGE.permute(1, 2, 0).numpy())]
    assert_same_bits(*results)


def test_meta_tensors_give_the_shape():
    batch = preprocess([image.to("meta") for image in PAIR], 7, memory_format=torch.channels_last)
    assert (batch.shape, batch.stride(1), batch.is_meta) == ((2, 3, 10, 10), 1, True)


def truncated_file():
    oracle.as_pil(IMAGE).save(file := io.BytesIO(), "PNG")
    return Image.open(io.BytesIO(file.getvalue()[:200]))


def closed_image():
    (image := Image.new("RGB", (4, 4))).close()
    return image


def closed_file():
    oracle.as_pil(IMAGE).save(file := io.BytesIO(), "PNG")
    with Image.open(file) as image:
        return image


def freed_tensor():
    (tensor := IMAGE.clone()).untyped_storage().resize_(0)
    return tensor


BAD_IMAGES = [
    (IMAGE.float(), TypeError, "must be uint8, but is Float"),
    (IMAGE[0], ValueError, r"must have the shape \(C, H, W\)"),
    (IMAGE[None], ValueError, r"must have the shape \(C, H, W\)"),
    (IMAGE[:1], ValueError, "another number of channels, 1"),
    (IMAGE[:, :0], ValueError, "is 0x30"),
    (IMAGE[:, :1, :1].expand(3, 1, 2**24 + 1), ValueError, r"from 1 to 2\^24"),
    (IMAGE[:, :1, :1].expand(3, 1, 2**19), ValueError, "too much for integer weights"),
    (np.zeros((4, 4, 3), np.uint16), TypeError, "must be uint8, but is uint16"),
    (np.zeros((4, 4, 3), np.int8), TypeError, "must be uint8, but is int8"),
    (np.zeros((4, 4, 3), "datetime64[s]"), ValueError, "can't be read"),
    (np.zeros((3, 4, 5), np.uint8), ValueError, "another number of channels, 5"),
    (np.zeros((0, 4, 3), np.uint8), ValueError, "is 0x4"),
    (b"\xff\xd8", ValueError, "has 1 dimension"),
    ("photo.jpg", TypeError, "is of type str"),
    (None, TypeError, "is of type NoneType"),
    (Image.new("RGBA", (4, 4)), ValueError, "another number of channels, 4"),
    (Image.new("RGB", (0, 4)), ValueError, "is 4x0"),
    (Image.new("P", (4, 4)), ValueError, "mode 'P', which holds indices into a palette"),
    *((Image.new(x, (4, 4)), ValueError, f"mode '{x}'") for x in ("1", "I;16", "F", "LAB")),
    (truncated_file, OSError, "can't be decoded: .*truncated"),
    (closed_image, ValueError, "can't be decoded: .*closed"),
    (closed_file, (AssertionError, ValueError), "can't be decoded: .*file.*closed"),
    (freed_tensor, ValueError, "has no memory"),
]


@pytest.mark.parametrize(("image", "error", "cause"), BAD_IMAGES, ids=[x[2] for x in BAD_IMAGES])
def test_a_bad_image_is_named_before_anything_is_written(image, error, cause):
    out = torch.full((2, 3, 4, 4), 7.0)
    with pytest.raises(error, match=f"image 1 ?.*{cause}"):
        preprocess([IMAGE, image() if callable(image) else image], (4, 4), out=out)
    assert (out == 7).all()


BAD_ARGUMENTS = [
    ({"crop": [(0, 0, 5, 5), (0, 0, 5, 21)]}, ValueError, "image 1: the crop.* its 30x20 pixels"),
    ({"crop": (-1, 0, 5, 5)}, ValueError, "image 0: the crop"),
    ({"crop": (0, 0, 0, 5)}, ValueError, "image 0: the crop"),
    ({"crop": (2**61, 0, 2**61, 5)}, ValueError, "image 0: the crop"),
    ({"crop": (0, 0, 2**64, 5)}, ValueError, "crop is far too large"),
    ({"crop": (0, 0, 5)}, TypeError, r"crop must be \(top, left, height, width\)"),
    ({"crop": (0.0, 0, 5, 5)}, TypeError, "in whole numbers"),
    ({"crop": [(0, 0, 5, 5)]}, ValueError, "crop has 1 values, but there are 2 images"),
    ({"crop": [(0, 0, 5, 5), None]}, TypeError, "image 1: its crop must be"),
    ({"size": [(4, 4), (4, 0)]}, ValueError, "image 1: its size must be from 1"),
    ({"size": -3}, ValueError, "image 0: its size must be from 1"),
    ({"size": 2**24}, ValueError, "image 0 would be"),
    ({"size": [4, 4, 4]}, ValueError, "size has 3 values, but there are 2 images"),
    ({"size": []}, ValueError, "size has 0 values"),
    ({"size": 4.0}, TypeError, "size must be"),
    ({"size": True}, TypeError, "size must be"),
    ({"canvas": (4, 0)}, ValueError, "canvas must be from 1"),
    ({"canvas": 4}, TypeError, r"canvas must be \(height, width\)"),
    ({"offset": "centre"}, TypeError, 'offset must be .* or "center"'),
    ({"offset": (0, -(2**31))}, ValueError, "image 0: its offset"),
    ({"offset": (0, -(2**63))}, ValueError, "offset is far too large"),
    ({"flip": [True] * 3}, ValueError, "flip has 3 values"),
    ({"flip": 0.5}, TypeError, "flip must be a bool"),
    ({"fill": 256}, ValueError, "fill must be a level from 0 to 255"),
    ({"fill": 0.5, "dtype": torch.uint8}, ValueError, "for uint8 a whole one"),
    ({"fill": "black"}, TypeError, "fill must be a number"),
    ({"std": [1, 0, 1]}, ValueError, "std must not be zero, but is 0 for channel 1"),
    ({"mean": [0.5, 0.5]}, ValueError, "mean has 2 values, but image 0 has 3 channels"),
    ({"mean": float("nan")}, ValueError, "mean must be finite"),
    ({"mode": "area"}, ValueError, "mode must be one of"),
    ({"mode": Image.Resampling.BICUBIC}, TypeError, "mode must be a string"),
    ({"mode": "lanczos", "antialias": False}, ValueError, "lanczos needs antialias"),
    ({"like": "opencv"}, ValueError, "like must be"),
    ({"like": "pillow", "antialias": False}, ValueError, "Pillow always antialiases"),
    ({"antialias": None}, TypeError, "antialias must be a bool"),
    ({"dtype": torch.int16}, TypeError, "dtype must be float64"),
    ({"dtype": np.float32}, TypeError, "dtype must be one of torch's"),
    ({"dtype": torch.float16}, ValueError, "out must have the dtype Half"),
    ({"memory_format": torch.preserve_format}, TypeError, "memory_format must be"),
    ({"size": (4, 5)}, RuntimeError, r"out must have the result's shape, \[2, 3, 4, 5\]"),
    ({"out": torch.empty(1).expand(2, 3, 4, 4)}, RuntimeError, "expanded"),
    ({"out": torch.empty(2, 3, 4, 4, requires_grad=True)}, RuntimeError, "requires grad"),
    ({"out": torch.empty(2, 3, 4, 4, device="meta")}, ValueError, "meta"),
    ({"out": np.empty((2, 3, 4, 4))}, TypeError, "out must be a tensor"),
]


@pytest.mark.parametrize("kind", ["tensors", "arrays"])
def test_a_bad_argument_is_named_before_anything_is_written(kind):
    images = PAIR if kind == "tensors" else [image.permute(1, 2, 0).numpy() for image in PAIR]
    out = torch.full((2, 3, 4, 4), 7.0)
    for options, error, cause in BAD_ARGUMENTS:
        with pytest.raises(error, match=cause):
            preprocess(images, **{"size": (4, 4), "out": out} | options)
        assert (out == 7).all(), options


@pytest.mark.parametrize(
    ("images", "error", "cause"),
    [
        ([], ValueError, "images is empty"),
        (IMAGE[None][:0], ValueError, "images is empty"),
        ([IMAGE[:0]], ValueError, "image 0 has no channels"),
        (IMAGE, TypeError, r"shape \(3, 20, 30\). Pass a single image as \[image\]"),
        (Image.new("RGB", (4, 4)), TypeError, r"Pass a single image as \[image\]"),
        ([IMAGE, IMAGE.to("meta")], ValueError, "image 1 is on meta, but image 0 is on cpu"),
        ([Image.new("RGB", (4, 4)), IMAGE.to("meta")], ValueError, "image 1 is on meta"),
    ],
    ids=range(7),
)
def test_a_bad_list_is_refused(images, error, cause):
    with pytest.raises(error, match=cause):
        preprocess(images, 4)


def test_an_output_too_large_to_allocate_names_the_image():
    with pytest.raises(torch.OutOfMemoryError, match="Image 1 is resized to 16000000x16000000"):
        preprocess(PAIR, [(4, 4), (16_000_000, 16_000_000)])


@pytest.mark.parametrize("shape", [(2**40, 1, 1, 1), (1, 2**40, 1, 1)], ids=["images", "channels"])
def test_an_absurd_count_is_refused_at_once(shape):
    with pytest.raises((RuntimeError, MemoryError)):
        preprocess(IMAGE[0, 0, 0].expand(shape), 4)


RECIPE = {
    "size": [4, 4],
    "shorter_side": False,
    "crop": [],
    "canvas": [],
    "offset": [],
    "center": False,
    "flip": [],
    "fill": None,
    "interpolation": "bilinear",
    "antialias": True,
    "like": None,
    "pillow_release": 0,
    "mean": [0.0],
    "std": [1.0],
    "dtype": torch.uint8,
    "memory_format": torch.contiguous_format,
}


@pytest.mark.parametrize("where", ["cpu", "meta"])
@pytest.mark.parametrize(
    "fault",
    [
        {"size": [4, 4, 4]},
        {"size": [4] * 6},
        {"crop": [0, 0, 4]},
        {"flip": [0, 1, 0]},
        {"canvas": [4]},
        {"offset": [0, 0], "center": True},
    ],
    ids=str,
)
def test_the_op_checks_its_lists(fault, where):
    with pytest.raises((ValueError, RuntimeError), match=f"{next(iter(fault))}|3 images"):
        torch.ops.interp_ext.preprocess([image.to(where) for image in PAIR], **RECIPE | fault)


@pytest.mark.parametrize(
    ("release", "shape", "size", "is_height_first"),
    [
        (1201, (404, 4), (9, 3), False),
        (1202, (404, 4), (9, 3), True),
        (1203, (400, 4), (9, 3), False),
        (1300, (30, 30), (9, 20), True),
        (1300, (30, 30), (10, 20), False),
        (1300, (30, 10), (31, 20), False),
    ],
)
def test_each_release_of_pillow_has_its_order(release, shape, size, is_height_first):
    image = random_tensor((3, *shape), torch.uint8)

    def by_way_of(between):
        return oracle.resized(oracle.resized(image, between, like="pillow"), size, like="pillow")

    orders = by_way_of((shape[0], size[1])), by_way_of((size[0], shape[1]))
    assert not torch.equal(*orders)
    recipe = RECIPE | {"size": size, "like": "pillow", "pillow_release": release}
    assert_same_bits(torch.ops.interp_ext.preprocess([image], **recipe)[0], orders[is_height_first])


def test_another_device_goes_by_way_of_the_cpu():
    """The kernel of such devices, given CPU tensors."""
    op, key = torch.ops.interp_ext.preprocess.default, torch.DispatchKey.CompositeExplicitAutograd
    assert_same_bits(op._op_dk(key, PAIR, *RECIPE.values()), levels(PAIR, (4, 4)))
    out, into = torch.zeros(2, 3, 4, 4).byte(), torch.ops.interp_ext.preprocess_into.default
    into._op_dk(key, out, PAIR, *[*RECIPE.values()][:-1])
    assert_same_bits(out, levels(PAIR, (4, 4)))
