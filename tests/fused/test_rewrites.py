"""Which spellings of a resize and its reader become fused ops in a compiled graph."""

import pytest
import torch
import torch.nn.functional as F
from support.compiling import Rewritten, assert_same_results
from support.tensors import random_values
from torch import nn

import interp_ext

pytestmark = pytest.mark.torch_internals

SIZE = (9, 14)
WEIGHT = torch.tensor([0.5, 1.0, 2.0, 0.1])


@pytest.fixture(autouse=True)
def patched():
    with interp_ext.patch():
        yield


def logits(*shape):
    return 8 * random_values(shape).float() - 4


def labels(*shape):
    return (4 * random_values(shape, seed=1)).long()


def up(x, size=SIZE):
    return F.interpolate(x, size, mode="bilinear")


def check(function, expected_ops, x=None, t=None, **tolerances):
    x = logits(2, 4, 5, 6).requires_grad_() if x is None else x
    t = labels(len(x), *SIZE) if t is None else t
    compiled = Rewritten(function)
    assert_same_results(compiled, function, x, t, **tolerances)
    assert compiled.ops == expected_ops


def check_all(functions, op, x=None):
    """In one graph, to save time. Each has an input of its own, so that no calls are merged."""
    check(
        lambda x, t: tuple(function(x + i / 64, t) for i, function in enumerate(functions)),
        [op] * len(functions),
        x,
    )


UPSAMPLE = nn.Upsample(SIZE, mode="bicubic", align_corners=True)
OUR_UPSAMPLE = interp_ext.Upsample(SIZE, mode="bilinear", antialias=True)
LOSS = nn.CrossEntropyLoss(WEIGHT, ignore_index=2, label_smoothing=0.1)
NLL, LOG_SOFTMAX, SOFTMAX, SIGMOID = (
    nn.NLLLoss(WEIGHT),
    nn.LogSoftmax(1),
    nn.Softmax2d(),
    nn.Sigmoid(),
)

FUSED = {
    "resizes": (
        "resize_argmax",
        lambda x, t: UPSAMPLE(x).argmax(1),
        lambda x, t: OUR_UPSAMPLE(x).argmax(1),
        lambda x, t: F.interpolate(input=x, size=t.shape[1:]).argmax(1),
        lambda x, t: F.interpolate(x, 3, mode="area").argmax(1),
        lambda x, t: F.interpolate(x, scale_factor=2.3, mode="bilinear").argmax(1),
        lambda x, t: F.interpolate(x[:, :, 0], 17, mode="linear").argmax(1),
        lambda x, t: F.interpolate(x.view(2, 4, 5, 2, 3), 7, mode="trilinear").argmax(1),
        lambda x, t: interp_ext.interpolate(x, SIZE, mode="lanczos", antialias=True).argmax(1),
        lambda x, t: interp_ext.resize(x, SIZE, dims=(-2, -1), filter="cubic").argmax(1),
    ),
    "argmax": (
        "resize_argmax",
        lambda x, t: torch.argmax(up(x), dim=-3, keepdim=True),
        lambda x, t: torch.argmax(input=up(x), axis=1),
        lambda x, t: torch.ops.aten.argmax.default(up(x), 1),
        lambda x, t: up(x).max(1)[1],
        lambda x, t: torch.max(up(x), dim=1, keepdim=True).indices,
        lambda x, t: up(x).detach().contiguous().argmax(1).to(torch.uint8),
        lambda x, t: up(x).flatten(2).argmax(1),
        lambda x, t: up(x[:1])[0].argmax(0),
        lambda x, t: up(x[:1]).squeeze().argmax(dim=0),
        lambda x, t: up(x[:1]).select(0, 0)[None, None].argmax(2),
        lambda x, t: up(x.contiguous(memory_format=torch.channels_last)).argmax(1, True),
    ),
    "max": (
        "resize_max",
        lambda x, t: up(x).max(1).values,
        lambda x, t: sum(up(x).max(-3, keepdim=True)),
        lambda x, t: up(x).detach().amax(1),
        lambda x, t: torch.amax(up(x.detach()), dim=(1,), keepdim=True),
        lambda x, t: up(x).softmax(1).argmax(1),
        lambda x, t: SOFTMAX(up(x)).max(1)[1],
        lambda x, t: F.log_softmax(up(x[:1])[0], dim=0, dtype=torch.float32).argmax(0),
    ),
    "comparisons": (
        "resize_threshold",
        lambda x, t: up(x) > 0,
        lambda x, t: 0.5 <= up(x),  # noqa: SIM300
        lambda x, t: -1 > up(x),  # noqa: SIM300
        lambda x, t: up(x).le(other=1),
        lambda x, t: torch.greater_equal(up(x), 0.25),
        lambda x, t: up(x).sigmoid() > 0.5,
        lambda x, t: torch.special.expit(up(x)).less(0.99),
        lambda x, t: SIGMOID(up(x[:, :1])).squeeze(1) >= 0.2,
    ),
    "crops": (
        "resize_threshold",
        lambda x, t: up(up(x)[..., :7, :11], (20, 17)) > 0,
        lambda x, t: up(up(x)[:, :, 1:-2, -9:][:, :, 2:], (20, 17)) > 0,
        lambda x, t: up(up(x).narrow(3, 2, 5), (4, 17)).sigmoid() > 0.3,
        lambda x, t: up(up(x), 5) > 0,
        lambda x, t: up(x).sigmoid()[:, :, 3:] > 0.5,
        lambda x, t: up(up(x[:1])[0, :, 2:, 3:8][None]) > 0,
        lambda x, t: (
            F.interpolate(F.interpolate(x, scale_factor=2.3)[..., 1:], scale_factor=1.7) > 0
        ),
    ),
    "losses": (
        "resize_cross_entropy",
        lambda x, t: F.cross_entropy(up(x), t),
        lambda x, t: F.cross_entropy(target=t, input=up(x), weight=WEIGHT, reduction="sum"),
        lambda x, t: F.cross_entropy(up(x), t, ignore_index=0, reduction="none"),
        lambda x, t: LOSS(UPSAMPLE(x), t),
        lambda x, t: NLL(LOG_SOFTMAX(up(x)), t),
        lambda x, t: F.nll_loss(up(x).log_softmax(-3), t, ignore_index=1, reduction="none"),
        lambda x, t: F.cross_entropy(up(x).flatten(2), t.flatten(1), reduction="none"),
        lambda x, t: F.cross_entropy(up(x).detach(), t),
        lambda x, t: F.cross_entropy(up(x, 16)[..., 2:11, :14], t),
        lambda x, t: F.cross_entropy(F.interpolate(x, scale_factor=(1.9, 2.4), mode="bicubic"), t),
    ),
}


@pytest.mark.parametrize("name", FUSED)
def test_these_are_fused(name):
    op, *functions = FUSED[name]
    check_all(functions, op)


def argmax(x, dim):
    return x.argmin(dim)


torch.compiler.allow_in_graph(argmax)

NOT_FUSED = {
    "other_readers": (
        lambda x, t: up(x).argmax(2),
        lambda x, t: up(x).argmax(),
        lambda x, t: up(x).max(),
        lambda x, t: up(x).max(x.mean()),
        lambda x, t: up(x).amax(1),  # Its gradient is shared between ties.
        lambda x, t: up(x).detach().amax((1, 2)),
        lambda x, t: up(x) > x.mean(),
        lambda x, t: up(x) < torch.inf,
        lambda x, t: argmax(up(x), 1),
        lambda x, t: (y := up(x)).argmax(1) + y.sum(1),
        lambda x, t: torch.argmax(up(x.detach()), 1, out=torch.empty_like(t)),
    ),
    "activations": (
        lambda x, t: up(x).sigmoid().argmax(1),
        lambda x, t: up(x).sigmoid() > 0.999,
        lambda x, t: up(x).softmax(1) > 0.5,
        lambda x, t: up(x).softmax(2).argmax(1),
        lambda x, t: up(x).softmax(1).max(1).values,
        lambda x, t: F.cross_entropy(up(x).softmax(1), t),
        lambda x, t: F.nll_loss(up(x), t),
        lambda x, t: F.nll_loss(up(x).softmax(1), t),
    ),
    "views": (
        lambda x, t: up(x)[1].argmax(0),
        lambda x, t: up(x)[:, 1:].argmax(1),
        lambda x, t: up(x)[:, [3, 2, 1, 0]].argmax(1),
        lambda x, t: up(x)[..., ::2].argmax(1),
        lambda x, t: up(x)[..., 3].argmax(1),
        lambda x, t: up(x)[..., :0].argmax(1),
        lambda x, t: up(x[:1])[0].argmax(1),
        lambda x, t: up(x).view(4, 2, *SIZE).argmax(0),
        lambda x, t: up(x).view(2, 4, 14, 9)[..., :5].argmax(1),
        lambda x, t: up(x, 4).transpose(1, 2).argmax(1),
    ),
    "dtypes_and_axes": (
        lambda x, t: up((20 * x.abs()).byte()).argmax(1),
        lambda x, t: up(x).int() > 0,
        lambda x, t: F.cross_entropy(up(x).double(), t).float(),
        lambda x, t: F.cross_entropy(up(x), F.one_hot(t, 4).permute(0, 3, 1, 2).float()),
        lambda x, t: interp_ext.resize(x, SIZE, dims=(1, 2)).argmax(1),
        lambda x, t: interp_ext.resize(x, SIZE, region=((0, 0.5), (0.2, 1))).argmax(1),
    ),
}


@pytest.mark.parametrize("name", NOT_FUSED)
def test_these_are_left_alone(name):
    check_all(NOT_FUSED[name], "resize")


def test_only_the_last_of_two_resizes_is_fused_unless_they_compose():
    def model(x, t):
        return (
            up(F.interpolate(x, 7)).argmax(1),
            up(up(x + 1, 7).sigmoid()).argmax(1),
            UPSAMPLE(UPSAMPLE(x)[..., 1:]).argmax(1),
            up(y := up(x + 2, 7)).argmax(1),
            y,
        )

    check(model, ["resize", "resize_argmax"] * 4)


def test_one_resize_may_have_several_readers_and_tell_its_shape():
    def model(x, t):
        y = up(x)
        with torch.no_grad():
            accuracy = (y.argmax(1) == t).float().mean()
        return F.cross_entropy(y, t) / y.size(1), accuracy, y > 1

    check(model, ["resize_argmax", "resize_cross_entropy", "resize_threshold"])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_16_bit_data_keeps_its_dtypes_and_its_comparisons(dtype):
    def model(x, t):
        y = F.interpolate(x, SIZE)  # Nearest, so that there is no rounding to skip.
        return F.cross_entropy(y.float(), t), y.to(torch.float32).max(1)[0], y > 0.3, y >= 0.3

    x = logits(2, 4, 5, 6).to(dtype)
    x[0, 0] = 0.3
    check(model, ["resize_cross_entropy", "resize_max", *["resize_threshold"] * 2], x)
    assert Rewritten(lambda x, t: F.cross_entropy(up(x), t))(x, labels(2, *SIZE)).dtype == dtype


def test_autocast_keeps_its_dtypes():
    def model(x, t):
        with torch.autocast("cpu", torch.bfloat16):
            y = F.interpolate(x, SIZE)
            volume = F.interpolate(x[:, :, None], (1, 3, 4), mode="area")  # This one is float32.
            return F.cross_entropy(y, t, WEIGHT), volume.max(1).values.detach()

    x = logits(2, 4, 5, 6).bfloat16().requires_grad_()
    check(model, ["resize_cross_entropy", "resize_max"], x, rtol=0.02, atol=1e-4)


def test_nan_and_infinity_give_what_they_did():
    def model(x, t):
        y = up(x)
        labels = y.argmax(1), y.softmax(1).argmax(1), y.log_softmax(1).argmax(1)
        masks = y > 0, y <= 0, y.sigmoid() < 0.5, up(y[..., 1:, :9], 20) > 0
        return *labels, *masks, y.amax(1), F.cross_entropy(y, t, reduction="none")

    x = logits(2, 4, 5, 6)
    x[0, 2, 0, 0], x[0, 3, 2, 3], x[1, 1, 0, 0] = torch.nan, torch.inf, -torch.inf
    x[1, :, 3, 4] = -torch.inf
    compiled = Rewritten(model)
    assert_same_results(compiled, model, x, labels(2, *SIZE))
    assert "resize" not in compiled.ops


def test_writes_between_the_resize_and_its_reader_are_not_missed():
    def to_the_input(x, t):
        x = x.clone()
        y = up(x)
        x[:, 0].neg_()
        return F.cross_entropy(y, t), y.argmax(1), x

    def to_the_target(x, t):
        y, t = up(x), t.clone()
        t[:, 0] = -100
        return F.cross_entropy(y, t)

    def to_the_result(x, t):
        return up(x).argmax(1).transpose_(1, 2).add_(1)

    def to_the_resized(x, t):
        y = up(x)
        y[:, 0] += 3
        return y.argmax(1)

    def to_a_view(x, t):
        y = up(x)
        y.detach().view(-1).neg_()
        return y.argmax(1)

    def to_the_shape(x, t):
        x = x.clone()
        y = up(x)
        return y.argmax(1), x.unsqueeze_(0)

    check(to_the_input, ["resize_cross_entropy", "resize_argmax"])
    check(to_the_target, ["resize_cross_entropy"])
    check(to_the_result, ["resize_argmax"])
    for model in (to_the_resized, to_a_view, to_the_shape):
        check(model, ["resize"])


def test_a_resize_under_no_grad_gets_no_gradient():
    def model(x, t):
        with torch.no_grad():
            y = up(x)
        return F.cross_entropy(y, t) + x.sum()

    check(model, ["resize_cross_entropy"])


def test_a_checkpointed_loss_is_fused():
    def model(x, t):
        loss = lambda x: F.cross_entropy(up(x), t)  # noqa: E731
        return torch.utils.checkpoint.checkpoint(loss, x, use_reentrant=False)

    check(model, ["resize_cross_entropy"])


def test_transformed_calls_are_left_alone():
    check(lambda x, t: torch.vmap(lambda x: up(x[None]).argmax(1))(x), ["resize"])


def test_calls_that_go_to_torch_are_left_alone():
    with interp_ext.patch(devices="cuda"):
        check(lambda x, t: up(x).argmax(1), [])
    interp_ext.unpatch()
    check(lambda x, t: up(x).argmax(1), [])


def test_a_frozen_graph_is_rewritten():
    with torch._inductor.config.patch(freezing=True), torch.no_grad():
        check(lambda x, t: up(x).argmax(1), ["resize_argmax"])


def test_inductors_settings_are_obeyed():
    with torch._inductor.config.patch(pattern_matcher=False):
        check(lambda x, t: up(x).argmax(1), ["resize"])
    with torch._inductor.config.patch(emulate_precision_casts=True):
        check(lambda x, t: up(x.bfloat16()).argmax(1), ["resize"])


DYNAMIC = {
    "loss": lambda x, t: LOSS(up(x, t.shape[1:]), t),
    "scaled": lambda x, t: F.interpolate(x, scale_factor=1.5, mode="bilinear").max(1),
    "argmax": lambda x, t: (y := up(x, t.shape[1:])).softmax(1).argmax(1) + y.shape[-1],
    "crop": lambda x, t: up(up(x, 32)[..., : t.size(1), 2 : t.size(2)], t.shape[1:]) > 0,
}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("name", DYNAMIC)
def test_one_graph_serves_every_size(name, layout):
    def check_size(batch, height, width, *size):
        x = logits(batch, 4, height, width).contiguous(memory_format=layout).requires_grad_()
        assert_same_results(compiled, DYNAMIC[name], x, labels(batch, *size))

    compiled = Rewritten(DYNAMIC[name], dynamic=True)
    check_size(2, 5, 6, 9, 14)
    is_interleaved_mask = name == "crop" and layout == torch.channels_last
    assert compiled.ops.count("resize") == is_interleaved_mask  # That one only changes the layout.
    assert len(compiled.ops) == 1 + is_interleaved_mask
    with torch.compiler.set_stance("fail_on_recompile"):
        check_size(3, 8, 8, 8, 8)
        check_size(7, 20, 3, 5, 30)


def test_one_graph_serves_every_threshold():
    def model(x, value):
        y = F.interpolate(x, SIZE, mode="bilinear", align_corners=True)
        return y > value, value > y

    x = logits(2, 4, 5, 6)
    x[0, 0] = torch.nan
    compiled = Rewritten(model, dynamic=True)
    assert_same_results(compiled, model, x, 0.5)
    assert compiled.ops == ["resize_threshold"] * 2
    with torch.compiler.set_stance("fail_on_recompile"):
        for value in (-1.5, 0.0, torch.inf, -torch.inf):
            assert_same_results(compiled, model, x, value)
