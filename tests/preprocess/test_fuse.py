"""A fused transform against the original: the same results, types and random draws."""

import copy
import pickle
import random
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from support.oracles import preprocess as oracle
from support.oracles.stock import HAS_LANCZOS
from support.tensors import random_tensor

from interp_ext.transforms import _draws, fuse

torchvision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
_pending = pytest.importorskip("interp_ext.transforms._pending")
v1, models, tv_tensors = torchvision.transforms, torchvision.models, torchvision.tv_tensors
InterpolationMode = v1.InterpolationMode

pytestmark = [
    pytest.mark.torch_internals,
    pytest.mark.filterwarnings("ignore:.*(Anti-alias option|ToTensor.*deprecated)"),
]

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TENSOR = random_tensor((3, 60, 80), torch.uint8)
PIL_IMAGE = oracle.as_pil(TENSOR)


def outcome(transform, inputs, seed):
    """The result or the error, and what the generators would give next."""
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    try:
        result = transform(*inputs)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        result = error
    return result, (torch.rand(1).item(), random.random())


def assert_same(actual, wanted, std=STD):
    if isinstance(wanted, Exception):
        assert isinstance(actual, type(wanted)), f"{actual!r} in place of {wanted!r}"
    elif isinstance(actual, Exception):
        raise actual
    elif isinstance(wanted, Image.Image):
        assert (actual.mode, actual.size) == (wanted.mode, wanted.size)
        assert actual.info.items() >= wanted.info.items()  # Pillow 12's padding drops it.
        assert actual.tobytes() == wanted.tobytes()
    elif isinstance(wanted, torch.Tensor):
        assert (type(actual), actual.dtype) == (type(wanted), wanted.dtype)
        oracle.assert_within_bound(actual, wanted.cpu(), std)
    elif isinstance(wanted, (tuple, dict)):
        torch.testing.assert_close(actual, wanted, rtol=0, atol=0)
    else:
        assert type(actual) is type(wanted) and np.array_equal(actual, wanted)


def check(transform, *inputs, seeds=(0,)):
    """Returns the original's last result, and how many calls of `preprocess` we made for it."""
    fused = fuse(transform)
    for seed in seeds:
        wanted, draws = outcome(transform, inputs, seed)
        with mock.patch.object(_pending, "preprocess", wraps=_pending.preprocess) as spy:
            actual, our_draws = outcome(fused, inputs, seed)
        assert_same(actual, wanted)
        assert our_draws == draws or isinstance(wanted, Exception)
    return wanted, spy.call_count


def calls_for(transform, *inputs):
    result, calls = check(transform, *inputs, seeds=range(4))
    assert not isinstance(result, Exception), result
    return calls


def v2_ending():
    return [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]


def v1_ending():
    return [v1.ToTensor(), v1.Normalize(MEAN, STD)]


def v2_training():
    return v2.Compose([v2.RandomResizedCrop(24), v2.RandomHorizontalFlip(), *v2_ending()])


RECIPES = {
    "training": lambda t: [t.RandomResizedCrop(24), t.RandomHorizontalFlip()],
    "evaluation": lambda t: [t.Resize(33, InterpolationMode.BICUBIC), t.CenterCrop(28)],
    "limited": lambda t: [t.Resize(40, max_size=45), t.RandomCrop(30), t.CenterCrop((9, 20))],
    "letterbox": lambda t: [t.CenterCrop(50), t.Resize((20, 31)), t.Pad([1, 2, 3, 4], fill=114)],
    "cifar": lambda t: [t.RandomCrop((60, 80), padding=4), t.RandomHorizontalFlip()],
    "too small": lambda t: [t.Resize(20), t.RandomCrop(25, pad_if_needed=True, fill=(1, 2, 3))],
    "nothing": lambda t: [],
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_common_recipe_is_one_call(recipe):
    assert calls_for(v1.Compose([*RECIPES[recipe](v1), *v1_ending()]), PIL_IMAGE) == 1
    transform = v2.Compose([*RECIPES[recipe](v2), *v2_ending()])
    for image in (PIL_IMAGE, TENSOR, tv_tensors.Image(TENSOR), torch.stack([TENSOR, ~TENSOR])):
        assert calls_for(transform, image) == 1
    start = [v2.ToImage(), v2.ToDtype(torch.uint8, scale=True)]
    transform = v2.Compose([*start, *RECIPES[recipe](v2), *v2_ending()[1:], v2.ToPureTensor()])
    for image in (PIL_IMAGE, np.array(PIL_IMAGE)):
        assert calls_for(transform, image) == 1


def random_step(chance, t, channels):
    def side():
        return chance.randint(4, 50)

    def size():
        return chance.choice([side(), (side(), side())])

    def filter():
        modes = [x for x in InterpolationMode if HAS_LANCZOS or x.value != "lanczos"]
        mode = chance.choice([*modes, *[InterpolationMode.BILINEAR] * 4])
        return {"interpolation": mode, "antialias": chance.choice([True, True, False, None])}

    def padding():
        return {
            "padding": chance.choice([2, [1], (1, 3), [0, 1, 2, 3], [-1, 2]]),
            "fill": chance.choice([0, 0, 114, 7.5, tuple(range(channels))]),
            "padding_mode": chance.choice(["constant"] * 5 + ["edge"]),
        }

    return chance.choice(
        [
            lambda: t.Resize(size(), **filter()),
            lambda: t.Resize(side(), max_size=55, **filter()),
            lambda: t.RandomResizedCrop(size(), scale=(0.3, 1.5), **filter()),
            lambda: t.CenterCrop(size()),
            lambda: t.RandomCrop(chance.randint(4, 12)),
            lambda: t.RandomCrop(size(), pad_if_needed=True, **padding()),
            lambda: t.Pad(**padding()),
            lambda: t.RandomHorizontalFlip(),
            lambda: t.RandomVerticalFlip(),
        ]
    )()


def random_pipeline(seed):
    chance = random.Random(seed)
    channels, t = chance.choice([3, 3, 3, 1, 4]), chance.choice([v1, v2, v2])
    tensor = random_tensor((channels, chance.randint(12, 70), chance.randint(12, 70)), torch.uint8)
    pil, array = oracle.as_pil(tensor), tensor.permute(1, 2, 0).numpy()
    pil.info["dpi"] = (72, 72)
    image, conversion = chance.choice(
        [
            (pil, t.PILToTensor()),
            (pil, v2.ToImage()),
            (pil, None),
            (tensor, None),
            (tensor, v2.ToImage()),
            (tv_tensors.Image(tensor), v2.ToPureTensor()),
            (array, v2.ToImage()),
        ]
    )
    steps = [random_step(chance, t, channels) for _ in range(chance.randint(1, 4))]
    if conversion:
        steps.insert(chance.randint(0, len(steps)), conversion)
    dtype = chance.choice([torch.float32] * 4 + [torch.float64, torch.float16, torch.uint8])
    scale = chance.choice([t.ConvertImageDtype(dtype), v2.ToDtype(dtype, scale=True)])
    ending = [t.ToTensor() if image is pil and not conversion else scale]
    ending += [t.Normalize(MEAN[:1] * channels, STD[:1]), t.RandomHorizontalFlip()]
    return t.Compose(steps + ending[: chance.choice([0, 1, 2, 2, 3])]), image


@pytest.mark.parametrize("group", range(4))
def test_random_pipelines(group):
    fused = 0
    for seed in range(150 * group, 150 * (group + 1)):
        transform, image = random_pipeline(seed)
        try:
            fused += check(transform, image, seeds=[seed])[1] > 0
        except Exception as error:
            raise AssertionError(f"seed {seed}: {type(image)} in {fuse(transform)}") from error
    assert fused > 60


@pytest.mark.parametrize(
    ("steps", "calls"),
    [
        ([v2.Resize(40), v2.Resize(20)], 2),
        ([v2.Resize(40), v2.Pad(2), v2.Resize(20)], 2),
        ([v2.Resize(40), v2.RandomHorizontalFlip(), v2.CenterCrop(9)], 2),
        ([v2.Resize(40), v2.CenterCrop(9), v2.Pad(2)], 2),
        ([v2.Resize(40), v2.Pad(2, fill=1), v2.Pad(2, fill=2)], 2),
        ([v2.Resize(40), v2.CenterCrop(50)], 2),
        ([v2.RandomHorizontalFlip(1), v2.Resize(31, InterpolationMode.NEAREST)], 1),
        ([v2.RandomResizedCrop(24), v2.RandomHorizontalFlip(), v2.RandAugment()], 2),
    ],
    ids=range(8),
)
def test_a_step_that_does_not_fit_splits_the_work(steps, calls):
    for image in (PIL_IMAGE, TENSOR):
        assert calls_for(v2.Compose(steps + v2_ending()), image) == calls


def test_a_resize_in_floating_point_is_left_to_torchvision(device):
    steps = [v1.Resize(21), v1.ConvertImageDtype(torch.float32)]
    with mock.patch.object(_pending.Pending, "resize") as resize:
        assert calls_for(v1.Compose(steps), TENSOR.to(device)) == 1
        if device.type == "cuda":
            assert calls_for(v2_training(), TENSOR.to(device)) == 1
    assert not resize.called


def test_other_inputs_run_as_they_did():
    mask = tv_tensors.Mask(TENSOR[0])
    boxes = tv_tensors.BoundingBoxes([[5, 5, 50, 40]], format="XYXY", canvas_size=(60, 80))
    for inputs in [(TENSOR / 255,), (mask,), (boxes,), (TENSOR, 3), ({"x": TENSOR, "y": mask},)]:
        assert calls_for(v2_training(), *inputs) == 0
    for mode in ("P", "RGBA", "CMYK", "1", "F"):
        assert calls_for(v1.Compose([v1.Resize(20), v1.ToTensor()]), PIL_IMAGE.convert(mode)) == 0


def test_subclasses_and_hooks_are_respected():
    class Inverting(v2.Resize):
        def forward(self, image):
            return ~super().forward(image)

    hooked = v2.Resize(20)
    hooked.register_forward_hook(lambda step, inputs, output: ~output)
    assert calls_for(Inverting(20), TENSOR) == calls_for(v2.Compose([hooked]), TENSOR) == 0


@pytest.mark.parametrize(
    "steps",
    [
        [v1.ToTensor(), v1.Normalize(MEAN, [1, 0, 1])],
        [v1.ToTensor(), v1.Normalize(MEAN[:2], STD[:2])],
        [v1.Resize(20), v1.Normalize(MEAN, STD)],
        [v1.Resize(20), v1.RandomCrop(30)],
        [v1.Resize(20, max_size=10)],
        [v1.PILToTensor(), v1.ToTensor()],
    ],
    ids=range(6),
)
def test_torchvisions_errors_stay(steps):
    assert isinstance(check(v1.Compose(steps), PIL_IMAGE)[0], Exception)


def test_statistics_in_every_form():
    grey = PIL_IMAGE.convert("L")
    for mean, std in [(0.5, 0.25), (torch.tensor(MEAN), np.array(STD)), ([[[0.5]]], [[[0.3]]])]:
        assert calls_for(v1.Compose([v1.ToTensor(), v1.Normalize(mean, std)]), PIL_IMAGE) == 1
    assert calls_for(v2.Compose(v2_ending()), grey) == 1  # Broadcast to three channels.


def test_every_level_survives_a_round_trip():
    ramp = oracle.as_pil(torch.arange(256).byte().expand(3, 2, 256))
    assert calls_for(v1.Compose([v1.ToTensor(), v1.ToPILImage()]), ramp) == 1


@pytest.mark.parametrize(
    "weights",
    [
        models.ResNet50_Weights.DEFAULT,
        models.EfficientNet_B0_Weights.DEFAULT,
        models.segmentation.FCN_ResNet50_Weights.DEFAULT,
        models.detection.FCOS_ResNet50_FPN_Weights.DEFAULT,
    ],
    ids=str,
)
def test_presets(weights):
    for image in (PIL_IMAGE, TENSOR):
        assert check(weights.transforms(), image)[1] == 1
    assert check(weights.transforms(), TENSOR / 255)[1] == 0


def test_a_steps_new_settings_take_effect():
    transform = v2_training()
    fused = fuse(transform)
    transform.transforms[0].size = (9, 10)
    assert fused(TENSOR).shape == (3, 9, 10)


def test_it_pickles_and_copies():
    fused = fuse(v2_training()).eval()
    for twin in (pickle.loads(pickle.dumps(fused)), copy.deepcopy(fused)):
        assert (repr(twin), twin.training) == (repr(fused), False)
        assert_same(outcome(twin, [TENSOR], 0)[0], outcome(fused, [TENSOR], 0)[0])
    assert fuse(fused) is fused


def test_its_repr_shows_the_runs():
    steps = [
        v1.Resize(9),
        v1.Compose([v1.CenterCrop(8), v1.Grayscale()]),
        v1.Pad(1),
        v1.Grayscale(),
    ]
    lines = [line.partition("(")[0] for line in repr(fuse(v1.Compose(steps))).splitlines()]
    assert lines == [
        "Fused",
        "    preprocess",
        "        Resize",
        "        CenterCrop",
        "    )",
        "    Grayscale",
        "    Pad",
        "    Grayscale",
        ")",
    ]


def test_only_a_transform_can_be_fused():
    with pytest.raises(TypeError, match="must be callable, but got list"):
        fuse([v2.Resize(9)])


def test_a_default_device_still_gets_the_result():
    with torch.device("meta"):
        assert fuse(v2.Compose([v2.Resize(9), v2.PILToTensor()]))(PIL_IMAGE).is_meta


def test_vmap_sees_the_original():
    transform = v2.Compose([v2.CenterCrop(9), v2.ToDtype(torch.float32, scale=True)])
    batch = torch.stack([TENSOR, ~TENSOR])
    assert torch.equal(torch.vmap(fuse(transform))(batch), transform(batch))


def test_pillow_simd_does_its_own_resizes(monkeypatch):
    monkeypatch.setattr("interp_ext.transforms._steps._IS_PILLOW_SIMD", True)
    with mock.patch.object(_pending.Pending, "resize") as resize:
        assert calls_for(v2_training(), PIL_IMAGE) == 1
    assert not resize.called


def test_an_image_whose_size_changes_as_it_is_decoded():
    class Turning(Image.Image):
        def load(self):
            self._size = PIL_IMAGE.size
            return super().load()

    image = Turning()
    vars(image).update(vars(PIL_IMAGE), _size=PIL_IMAGE.size[::-1])
    assert_same(fuse(v1.ToTensor())(image), v1.ToTensor()(PIL_IMAGE))


def test_a_compiler_sees_the_original():
    transform = torch.nn.Sequential(v1.CenterCrop(9), v1.ConvertImageDtype(torch.float32))
    compiled = torch.compile(fuse(transform), backend="eager", fullgraph=True)
    assert torch.equal(compiled(TENSOR), transform(TENSOR))


@pytest.mark.parametrize("default_dtype", [torch.float32, torch.float64], ids=str)
def test_our_draws_are_torchvisions(default_dtype):
    chance = random.Random(0)
    torch.set_default_dtype(default_dtype)
    try:
        for seed in range(500):
            shape = [round(2 ** chance.uniform(0, 13)) for _ in range(2)]
            scale = chance.choice([(0.08, 1.0), (0.9, 1.1), (1, 1)])
            ratio = chance.choice([(3 / 4, 4 / 3), (1, 1), (2, 5)])
            step, image = v2.RandomResizedCrop(8, scale, ratio), torch.empty(0, *shape)
            logs = _draws.log_ratios(ratio, default_dtype)
            ours = outcome(_draws.resized_crop_box, [*shape, scale, ratio, logs], seed)
            assert ours == outcome(v1.RandomResizedCrop.get_params, [image, scale, ratio], seed)
            box, draws = outcome(step.make_params, [[image]], seed)
            assert ours == (tuple(box.values()), draws)
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_probability_is_compared_as_torch_does():
    drawn = outcome(torch.rand, [1], 0)[0].item()
    for p in (0, 1, drawn, drawn + 1e-12, drawn + 1e-7):
        assert outcome(_draws.happens, [p], 0) == outcome(lambda p: torch.rand(1) < p, [p], 0)
