"""Kinds of calls that tend to stay slow when only the usual ones are tuned."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..case import LINEAR_MODES, Case
from ..contest import Settings

PHOTO, FEATURES, VOLUME = (1, 3, 1080, 1920), (2, 64, 96, 96), (1, 8, 48, 48, 48)
BOTH_LAYOUTS = {"planar": "contiguous", "interleaved": "channels_last"}


def case(name: str, shape: Sequence[int], size: Sequence[int], mode: str, **fields: Any) -> Case:
    """`mode` may end in `_aa` for antialias; "linear" stands for its form at any rank."""
    plain = mode.removesuffix("_aa")
    kwargs = {"size": size, "mode": LINEAR_MODES[len(size)] if plain == "linear" else plain}
    return Case(f"{name}_{mode}", shape, kwargs | {"antialias": plain != mode}, **fields)


def benchmarks(settings: Settings) -> Iterator[Case]:
    for kind, layout in BOTH_LAYOUTS.items():
        for mode in ("linear_aa", "bicubic_aa", "lanczos_aa"):
            yield case(f"uint8_{kind}_down", PHOTO, (360, 640), mode, dtype="uint8", layout=layout)
        yield case(f"thumbnail_{kind}", PHOTO, (36, 64), "linear", layout=layout)
        for mode in ("nearest", "linear", "bicubic_aa"):
            small = (1, 3, 300, 400)
            yield case(f"uint8_{kind}_up", small, (750, 1000), mode, dtype="uint8", layout=layout)

    for mode in ("linear_aa", "lanczos_aa", "area"):
        yield case("wide_filter_x8", PHOTO, (1080, 240), mode)
        yield case("wide_filter_x100", PHOTO, (1080, 19), mode)

    for channels in range(2, 8):
        name, shape = f"channels_{channels}", (1, channels, 400, 600)
        for mode in ("nearest", "linear"):
            yield case(name, shape, (700, 1050), mode, layout="channels_last")
        yield case(name, shape, (150, 225), "bicubic_aa", layout="channels_last")

    for mode in ("nearest", "linear"):
        yield case("short_rows_3", (32, 512, 3, 3), (6, 6), mode)
        yield case("short_rows_7", (16, 512, 7, 7), (14, 14), mode)
        yield case("short_rows_tall", (4, 16, 2000, 4), (3000, 5), mode)
        yield case("long_signal_up", (1, 1, 1_600_000), (4_410_000,), mode)
        yield case("long_signal_down", (1, 1, 4_800_000), (1_600_000,), mode)
    yield case("long_signal_down", (1, 1, 4_800_000), (48_000,), "area")
    yield case("mean_of_a_line", (1, 1, 4_800_000), (1,), "area")
    yield case("mean_of_7x7", (16, 512, 7, 7), (1, 1), "area")
    yield case("mean_interleaved", (8, 256, 56, 56), (1, 1), "area", layout="channels_last")
    for dtype in ("float32", "float64"):
        name = f"{dtype}_transposed_signal"
        yield case(name, (8, 19, 718), (1252,), "nearest", dtype=dtype, layout="transposed")

    for kind, layout in BOTH_LAYOUTS.items():
        for side in (1, 6):
            for mode in ("nearest", "linear", "bicubic"):
                shape = (2, 256, side, side)
                yield case(f"source_{side}x{side}_{kind}", shape, (60, 60), mode, layout=layout)
        for dtype in ("float16", "bfloat16", "float64"):
            for mode in ("nearest", "linear", "bicubic"):
                name = f"{dtype}_{kind}"
                yield case(name, FEATURES, (160, 160), mode, dtype=dtype, layout=layout)
        for mode in ("nearest", "linear", "area"):
            yield case(f"3d_{kind}_up", VOLUME, (80, 80, 80), mode, layout=layout)
            yield case(f"3d_{kind}_down", VOLUME, (20, 20, 20), mode, layout=layout)

    for mode in ("nearest", "linear", "bicubic_aa"):
        yield case("taller_narrower", (2, 8, 128, 1024), (1024, 128), mode)
        yield case("shorter_wider", (2, 8, 1024, 128), (128, 1024), mode)

    for mode in ("nearest", "linear"):
        for layout in ("cropped", "cropped_channels_last", "transposed"):
            yield case(layout, FEATURES, (192, 192), mode, layout=layout)
        for kind, layout in BOTH_LAYOUTS.items():
            name = f"sum_gradient_{kind}"
            yield case(name, FEATURES, (192, 192), mode, layout=layout, gradient="expanded")
