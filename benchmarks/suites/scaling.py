"""Time per byte and extra memory, at ten times the usual size and at extreme ratios.

torch is neither timed nor compared with.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from interp_ext import interpolate

from ..case import Case
from ..contest import LIMIT, OURS, TENFOLD, Contest, Footprint, Settings
from ..limit import read_and_write
from ..memory import extra_bytes
from .corners import case

LONGEST_FIXED_AXIS = 3  # such axes do not grow, so an extreme ratio gets more extreme
MILLION = 10**6
SQUARE = (1, 1, 1296, 1296)  # about 4096x4096 at ten times
interleaved = partial(case, layout="channels_last")
CASES = [
    case("features", (2, 64, 64, 64), (128, 128), "nearest"),
    case("logits", (1, 19, 64, 128), (256, 512), "linear"),
    interleaved("bfloat16_interleaved", (2, 64, 96, 96), (160, 160), "linear", dtype="bfloat16"),
    case("float16", (1, 3, 512, 512), (800, 800), "bicubic", dtype="float16"),
    case("photo", (1, 3, 720, 1280), (224, 398), "lanczos_aa"),
    interleaved("uint8_interleaved", (1, 3, 1080, 1920), (360, 640), "bicubic_aa", dtype="uint8"),
    interleaved("interleaved", (2, 64, 96, 96), (40, 40), "area"),
    case("signal", (1, 2, 160_000), (441_000,), "linear"),
    case("volume", (1, 4, 48, 48, 48), (80, 80, 80), "linear"),
    interleaved("volume_interleaved", (1, 8, 64, 64, 64), (40, 40, 40), "nearest-exact"),
    case("from_1", (1, 1, 1), (MILLION,), "linear"),
    case("from_2x2", (1, 1, 2, 2), SQUARE[2:], "bicubic"),
    case("to_1", (1, 1, MILLION), (1,), "area"),
    case("to_3", (1, 1, MILLION), (3,), "linear"),
    case("row_to_3", (1, 1, 1, MILLION), (1, 3), "bicubic_aa"),
    case("to_1x1", SQUARE, (1, 1), "linear_aa"),
    case("to_2x2", SQUARE, (2, 2), "area"),
    interleaved("uint8_to_2x2", (1, 3, *SQUARE[2:]), (2, 2), "lanczos_aa", dtype="uint8"),
    case("row_to_column", (1, 1, 1, 100_000), (100_000, 1), "linear"),
    case("column_to_row", (1, 1, 100_000, 1), (1, 100_000), "bicubic_aa"),
    # Fixed point must go from the last axis to the first, even where that enlarges first.
    case("uint8_column_to_row", (1, 1, 4000, 2), (2, 4000), "linear_aa", dtype="uint8"),
    case("uint8_column_to_plane", (1, 1, 100, 2, 2), (2, 200, 200), "linear_aa", dtype="uint8"),
    case("thin", (1, 3, 100_000, 2), (150_000, 3), "bicubic"),
    case("down_1000x", (1, 4, 1, 250_000), (1, 250), "lanczos_aa"),
    interleaved("down_1000x_interleaved", (1, 4, 250_000), (250,), "area"),
]


def tenfold(lengths: Sequence[int]) -> list[int]:
    growing = sum(length > LONGEST_FIXED_AXIS for length in lengths)
    return [round(n * 10 ** (1 / growing)) if n > LONGEST_FIXED_AXIS else n for n in lengths]


def measured(phase: str, lengths: str, source: Tensor, call: Callable[[], Tensor]) -> Contest:
    extra = extra_bytes(call)  # before any other call, so that it includes the plan
    written = call().nbytes
    limit = read_and_write(source.nbytes, written, source.device)
    footprint = Footprint(lengths, source.nbytes + written, extra)
    return Contest(phase, {OURS: call, LIMIT: limit}, footprint=footprint)


def both_ways(case: Case, suffix: str) -> Iterator[Contest]:
    x = case.make_input("cpu")
    lengths = " to ".join("x".join(map(str, n)) for n in (case.shape, case.kwargs["size"]))
    forward = partial(interpolate, x, **case.kwargs)
    yield measured(f"forward{suffix}", lengths, x, forward)
    if x.is_floating_point():
        x.requires_grad_()
        output = forward()
        gradient = torch.rand_like(output)
        backward = partial(torch.autograd.grad, output, x, gradient, retain_graph=True)
        yield measured(f"backward{suffix}", lengths, gradient, lambda: backward()[0])


@dataclass(frozen=True)
class Scaling:
    name: str
    usual: Case

    @property
    def arguments(self) -> str:
        return f"scaling -k '^{self.name}$'"

    def contests(self, settings: Settings) -> Iterator[Contest]:
        if settings.device != "cpu":
            raise ValueError("extra memory is only measured on the CPU")
        usual = self.usual
        shape = [*usual.shape[:2], *tenfold(usual.shape[2:])]
        kwargs = usual.kwargs | {"size": tenfold(usual.kwargs["size"])}
        yield from both_ways(usual, "")
        yield from both_ways(replace(usual, shape=shape, kwargs=kwargs), TENFOLD)


def benchmarks(settings: Settings) -> Iterator[Scaling]:
    # The first gradient imports more of torch, which would count as that call's memory.
    leaf = torch.ones(1, 1, 1, requires_grad=True)
    torch.autograd.grad(interpolate(leaf, 1), leaf, leaf)
    return (Scaling(usual.name, usual) for usual in CASES)
