"""Kinds of calls that tend to stay slow when only the usual ones are tuned."""

from collections.abc import Iterator, Sequence
from functools import partial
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

    yield from rare_shapes()
    for mode in ("nearest", "linear", "bicubic_aa"):
        yield case("taller_narrower", (2, 8, 128, 1024), (1024, 128), mode)
        yield case("shorter_wider", (2, 8, 1024, 128), (128, 1024), mode)

    for mode in ("nearest", "linear"):
        for layout in ("cropped", "cropped_channels_last", "transposed"):
            yield case(layout, FEATURES, (192, 192), mode, layout=layout)
        for kind, layout in BOTH_LAYOUTS.items():
            name = f"sum_gradient_{kind}"
            yield case(name, FEATURES, (192, 192), mode, layout=layout, gradient="expanded")


def rare_shapes() -> Iterator[Case]:
    """Each has a path or a rule of its own, without which torch would be faster."""
    interleaved = partial(case, layout="channels_last")
    yield interleaved("rare_long_row", (1, 15, 1, 300_000), (1, 600_000), "nearest", dtype="uint8")
    yield interleaved(
        "rare_long_rows", (1, 7, 2, 300_000), (2, 600_000), "nearest", dtype="float16"
    )
    yield interleaved("rare_long_rows", (1, 7, 2, 30_000), (2, 400_000), "linear")
    yield interleaved("rare_three_rows", (2, 3, 3, 202), (196, 386), "linear_aa", dtype="uint8")
    yield interleaved("rare_few_pixels", (1, 512, 22, 27), (4, 10), "nearest")
    yield case("rare_column_to_row", (1, 1, 600_000, 2), (2, 600_000), "linear")
    yield case("rare_sparse", (1, 1, 480_000), (1500,), "linear")
    yield case("rare_sparse_3d", (4, 2, 59, 43, 116), (8, 6, 16), "linear", dtype="float64")
    yield case("rare_two_sources", (1, 9, 2), (2_000_000,), "linear")
    yield case("rare_three_means", (3, 3, 694, 554), (1, 3), "area")
    yield case("rare_one_pixel", (8, 512, 4, 4, 4), (1, 1, 1), "linear")
    yield case("rare_one_pixel", (8, 512, 2), (1,), "nearest")
    yield case(
        "rare_transposed",
        (4, 6, 308, 645),
        (298, 624),
        "nearest",
        dtype="float16",
        layout="transposed",
    )
