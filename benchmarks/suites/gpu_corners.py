"""Calls that are hard to spread over a GPU: global means, long signals, and thin or small data."""

from collections.abc import Iterator

from ..contest import Settings
from .corners import PHOTO, case
from .gpu import OnGpu

SIGNAL = (1, 1, 4_800_000)
CASES = [
    case("mean_of_3_planes", (1, 3, 2048, 2048), (1, 1), "area"),
    case("mean_of_3_uint8_planes", PHOTO, (1, 1), "area", dtype="uint8"),
    case("mean_of_a_line", SIGNAL, (1,), "area"),
    case("mean_of_7x7", (16, 512, 7, 7), (1, 1), "area"),
    case("mean_interleaved", (8, 256, 56, 56), (1, 1), "area", layout="channels_last"),
    case("long_signal_down", SIGNAL, (1_600_000,), "linear"),
    case("long_signal_down", SIGNAL, (1_600_000,), "nearest"),
    case("long_signal_down", SIGNAL, (48_000,), "area"),
    case("long_signal_up", (1, 1, 1_600_000), (4_410_000,), "linear"),
    case("wide_filter_x100", PHOTO, (1080, 19), "area"),
    case("thumbnail", PHOTO, (36, 64), "linear"),
    case("thumbnail", PHOTO, (36, 64), "linear_aa"),
    case("short_rows", (32, 512, 3, 3), (6, 6), "linear"),
    case("short_rows_tall", (4, 16, 2000, 4), (3000, 5), "linear"),
    case("small", (1, 3, 8, 8), (16, 16), "nearest"),
    case("small", (1, 3, 8, 8), (16, 16), "linear"),
    case("small", (1, 3, 64, 64), (128, 128), "bicubic"),
]


class Corner(OnGpu):
    suite = "gpu_corners"


def benchmarks(settings: Settings) -> Iterator[Corner]:
    return map(Corner, CASES)
