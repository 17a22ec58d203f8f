"""As `sweep`, but only calls of 0.2 to 6 million elements, where overheads hardly count."""

import random
from collections.abc import Iterator

from ..case import Case
from ..contest import Settings
from .sweep import random_case


def benchmarks(settings: Settings) -> Iterator[Case]:
    rng = random.Random(settings.seed)
    return (random_case(rng, (2e5, 6e6)) for _ in range(settings.count))
