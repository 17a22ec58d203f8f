"""Calls so small that only their overhead counts, also with a new size on every call."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

import interp_ext
from interp_ext import compat

from .. import check
from ..case import IMPLEMENTATIONS, Case
from ..contest import OURS, TORCH, Benchmark, Contest, Settings, patched

SIZES_PER_CYCLE = 400  # far more than a cache of plans would hold
REPEATS = 50  # so that the loop's own cost is as small a share as with changing sizes
IMAGE = (1, 3, 8, 8)
CASES = [
    Case("nearest", IMAGE, {"mode": "nearest"}),
    Case("nearest_exact", IMAGE, {"mode": "nearest-exact"}),
    Case("linear", (1, 3, 8), {"mode": "linear"}),
    Case("bilinear", IMAGE, {"mode": "bilinear"}),
    Case("trilinear", (1, 3, 4, 4, 4), {"mode": "trilinear"}),
    Case("bicubic", IMAGE, {"mode": "bicubic"}),
    Case("area", IMAGE, {"mode": "area"}),
    Case("bilinear_aa", IMAGE, {"mode": "bilinear", "antialias": True}),
    Case("bicubic_aa", IMAGE, {"mode": "bicubic", "antialias": True}),
    Case("lanczos", IMAGE, {"mode": "lanczos", "antialias": True}),
]
# torch's quickest calls: it copies or blends whole pixels, with no tables to set up.
INTERLEAVED_CASES = [
    Case(f"{mode}_channels_last", shape, {"mode": mode}, layout="channels_last")
    for mode, shape in [
        ("nearest", (1, 16, 4, 4)),
        ("bilinear", (1, 16, 4, 4)),
        ("trilinear", (1, 16, 2, 2, 2)),
    ]
]


@dataclass(frozen=True)
class Tiny:
    name: str
    case: Case
    targets: Sequence[tuple[tuple[int, ...] | None, float | None]]  # size, scale factor

    @property
    def arguments(self) -> str:
        return f"tiny -k '^{self.name}$'"

    def contests(self, settings: Settings) -> Iterator[Contest]:
        x = self.case.make_input(settings.device)
        calls = {name: partial(f, **self.case.kwargs) for name, f in IMPLEMENTATIONS.items()}
        gradients = []
        for size, scale in self.targets:
            kwargs = self.case.kwargs | {"size": size, "scale_factor": scale}
            stock = Case(self.name, x.shape, kwargs).run_torch(x)
            if settings.check:
                check.forward(calls[OURS](x, size, scale), stock, x, kwargs)
            gradients.append(torch.rand_like(stock))

        def forward(interpolate: Callable[..., Tensor], x: Tensor) -> None:
            for size, scale in self.targets:
                interpolate(x, size, scale)

        def both_ways(interpolate: Callable[..., Tensor], x: Tensor) -> None:
            for (size, scale), gradient in zip(self.targets, gradients, strict=True):
                torch.autograd.grad(interpolate(x, size, scale), x, gradient)

        leaf = x.clone().requires_grad_()
        phases = [("forward", forward, x), ("record", forward, leaf), ("fwd+bwd", both_ways, leaf)]
        for phase, loop, source in phases:
            loops = {name: partial(loop, call, source) for name, call in calls.items()}
            yield Contest(phase, {**loops}, len(self.targets))
        stock_loop = partial(forward, calls[TORCH], x)
        contenders = {TORCH: stock_loop, OURS: partial(patched, stock_loop)}
        yield Contest("patched", {**contenders}, len(self.targets))


@dataclass(frozen=True)
class OtherInterfaces:
    """The same tiny call by each other way in, against torch's nearest equivalent."""

    name = "other_interfaces"
    arguments = f"tiny -k {name}"

    def contests(self, settings: Settings) -> Iterator[Contest]:
        x, size = torch.rand(IMAGE, device=settings.device), (16, 16)
        stock, ours = (partial(f, size=size, mode="bilinear") for f in IMPLEMENTATIONS.values())
        pairs: dict[str, tuple[Callable[[Tensor], Tensor], ...]] = {
            "Upsample": (
                torch.nn.Upsample(size, mode="bilinear"),
                interp_ext.Upsample(size, mode="bilinear"),
            ),
            "resize": (stock, partial(interp_ext.resize, size=size)),
            "paddle": (stock, partial(compat.paddle.interpolate, size=size, mode="bilinear")),
            "onnx": (stock, partial(compat.onnx.resize, sizes=(*IMAGE[:2], *size), mode="linear")),
            "compiled": (torch.compile(lambda x: stock(x)), torch.compile(lambda x: ours(x))),
        }
        for phase, (theirs, mine) in pairs.items():
            torch.testing.assert_close(mine(x), theirs(x))
            yield Contest(phase, {TORCH: partial(theirs, x), OURS: partial(mine, x)})


def benchmarks(settings: Settings) -> Iterator[Benchmark]:
    yield OtherInterfaces()
    for case in CASES + INTERLEAVED_CASES:
        lengths = case.shape[2:]
        yield Tiny(case.name, case, [(tuple(2 * length for length in lengths), None)] * REPEATS)
        if case in INTERLEAVED_CASES:
            yield Tiny(f"{case.name}_scale_factor", case, [(None, 2.0)] * REPEATS)
            continue
        choices = range(3, 3 + math.ceil(SIZES_PER_CYCLE ** (1 / len(lengths))))
        sizes = itertools.product(choices, repeat=len(lengths))
        yield Tiny(f"{case.name}_new_size", case, [(size, None) for size in sizes])
