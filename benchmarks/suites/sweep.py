"""Random ranks, modes, ratios, dtypes, layouts, channel counts and sizes, fresh on each run."""

import math
import random
from collections.abc import Iterator
from typing import Any

from ..case import DTYPES, LAYOUTS, LINEAR_MODES, Case
from ..contest import Settings

ELEMENTS = (1e3, 8e6)  # in the larger of input and output
SCALE_FACTOR_SHARE = 0.3
CHANNELS = (1, 1, 2, 3, 3, 3, 4, 5, 6, 7, 8, 12, 16, 19, 21, 32, 48, 64, 100, 128, 256, 512)


def benchmarks(settings: Settings) -> Iterator[Case]:
    rng = random.Random(settings.seed)
    return (random_case(rng) for _ in range(settings.count))


def random_case(rng: random.Random, elements: tuple[float, float] = ELEMENTS) -> Case:
    axes = rng.choice((1, 2, 2, 2, 3))
    kwargs = _random_mode(rng, axes)
    dtype = _random_dtype(rng, kwargs)
    layout = rng.choices(list(LAYOUTS), weights=(8, 6, 2, 1, 1))[0]
    ratios = [_random_ratio(rng) for _ in range(axes)]
    if rng.random() < 0.6:
        ratios = ratios[:1] * axes
    while True:
        batch, channels = rng.choice((1, 1, 2, 4, 8)), rng.choice(CHANNELS)
        growth = math.prod(ratios)
        inputs = _log_uniform(rng, *elements) / (batch * channels * max(growth, 1))
        lengths = [math.ceil(inputs ** (1 / axes) * _log_uniform(rng, 0.5, 2)) for _ in ratios]
        size = [max(1, round(n * ratio)) for n, ratio in zip(lengths, ratios, strict=True)]
        if batch * channels * max(math.prod(lengths), math.prod(size)) <= elements[1]:
            break
    target: dict[str, Any] = {"size": size}
    if rng.random() < SCALE_FACTOR_SHARE:
        # At least one output, which a small ratio on a short axis would round away.
        scales = [float(r) if n * r >= 1 else 1.5 / n for n, r in zip(lengths, ratios, strict=True)]
        target = {"scale_factor": scales}
    name = f"{kwargs['mode']}{'_aa' * ('antialias' in kwargs)}_{axes}d_{dtype}_{layout}"
    return Case(name, [batch, channels, *lengths], target | kwargs, dtype, layout)


def _random_mode(rng: random.Random, axes: int) -> dict[str, Any]:
    filters = [LINEAR_MODES[axes], "bicubic" if axes == 2 else LINEAR_MODES[axes]]
    modes: list[dict[str, Any]] = [{"mode": m} for m in ("nearest", "nearest-exact", "area")]
    modes += [{"mode": mode, "align_corners": rng.random() < 0.3} for mode in filters]
    if axes == 2:
        modes += [{"mode": mode, "antialias": True} for mode in (*filters, "lanczos")]
    return rng.choice(modes)


def _random_dtype(rng: random.Random, kwargs: dict[str, Any]) -> str:
    """One that torch takes in this mode on the CPU, so that few draws are wasted."""
    refused = {"float16", "bfloat16"} if "antialias" in kwargs else set()
    if kwargs["mode"] in ("linear", "trilinear", "area"):
        refused.add("uint8")
    return rng.choice([dtype for dtype in ("float32", *DTYPES) if dtype not in refused])


def _random_ratio(rng: random.Random) -> float:
    common = rng.choice((1 / 4, 1 / 2, 1, 2, 2, 3, 4, 8))
    return rng.choice((common, _log_uniform(rng, 1 / 3, 3), _log_uniform(rng, 1 / 16, 16)))


def _log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
