"""RGB photographs of 0.1 to 12 megapixels as bytes, with antialias. Use `--threads 1`."""

from collections.abc import Iterator

from ..case import Case
from ..contest import Settings

# Sizes as loaders and servers ask for them: a fixed square, a shorter side, or a limit.
RESIZES = [
    ((288, 360), (224, 224)),
    ((333, 500), (256, 384)),
    ((427, 640), (800, 1199)),
    ((640, 480), (224, 224)),
    ((768, 1024), (384, 512)),
    ((1080, 1920), (224, 398)),
    ((1080, 1920), (135, 240)),
    ((1200, 1600), (784, 1036)),
    ((1944, 2592), (336, 448)),
    ((2448, 3264), (768, 1024)),
    ((3024, 4032), (256, 341)),
    ((4000, 3000), (500, 375)),
]


def photos(channels: int, mode: str, antialias: bool) -> Iterator[Case]:
    for (height, width), size in RESIZES:
        name = f"{channels}x{height}x{width}_to_{size[0]}_{mode}{'_aa' * antialias}"
        kwargs = {"size": size, "mode": mode, "antialias": antialias}
        yield Case(name, (1, channels, height, width), kwargs, "uint8", "channels_last")


def benchmarks(settings: Settings) -> Iterator[Case]:
    for mode in ("bilinear", "bicubic"):
        yield from photos(3, mode, antialias=True)
