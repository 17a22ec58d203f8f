"""The sizes of `photos` with 1 and 4 channels, and without antialias as OpenCV resizes."""

from collections.abc import Iterator

from ..case import Case
from ..contest import Settings
from .photos import photos


def benchmarks(settings: Settings) -> Iterator[Case]:
    for channels, antialias in [(1, True), (4, True), (1, False), (3, False), (4, False)]:
        yield from photos(channels, "bilinear", antialias)
